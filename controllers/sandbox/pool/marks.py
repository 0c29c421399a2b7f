"""The labels, annotations and finalizers of pools and their Pods. They are Agent-Sandbox's, and none may change."""

_PREFIX = "agentbox.navix.sh/"

POOL_LABEL = _PREFIX + "sandbox-pool"
PHASE_LABEL = _PREFIX + "sandbox-phase"
SANDBOX_ID = _PREFIX + "sandbox-id"  # both a label and an annotation

IDLE, STARTING, RUNNING, STOPPING, FAILED = PHASES = ("idle", "starting", "running", "stopping", "failed")

CLAIMED_AT = _PREFIX + "claimed-at"
STARTED_AT = _PREFIX + "started-at"
LAST_ACTIVE = _PREFIX + "last-active"
STARTUP_TIMEOUT = _PREFIX + "startup-timeout"
IDLE_TIMEOUT = _PREFIX + "idle-timeout"
UPDATE_STATE = _PREFIX + "inplace-update-state"
TERMINATED_AT = _PREFIX + "terminated-at"
STOP_REASON = _PREFIX + "stop-reason"
FAILURE_REASON = _PREFIX + "failure-reason"
# Everything that a claim or a release writes on a Pod, apart from the phase.
OF_A_CLAIM = (
    *(SANDBOX_ID, CLAIMED_AT, STARTED_AT, LAST_ACTIVE, STARTUP_TIMEOUT, IDLE_TIMEOUT, UPDATE_STATE),
    *(TERMINATED_AT, STOP_REASON, FAILURE_REASON),
)

LAST_CLAIM_TRIED = _PREFIX + "last-sandbox-create-time"  # an annotation of the pool, for the autoscaler

POOL_FINALIZER = _PREFIX + "finalizer"
POD_FINALIZER = _PREFIX + "sandbox-protection"  # only Agent-Sandbox adds this one
