"""Like `kit_bare`, with the Operator's requests and on the Operator's CRD."""

import time

from benchmarks.peers.contestants import kit_bare
from benchmarks.peers.contestants.cues import Cues
from benchmarks.peers.contestants.kit_bare import MANAGER, Json

LABEL = "controller-kit/managed-by"


def bodies(parent: Json) -> tuple[Json, Json]:
    (child, status), observed = kit_bare.bodies(parent), {"observedGeneration": parent["metadata"]["generation"]}
    child["metadata"]["labels"] = {LABEL: MANAGER}
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    ready = {"type": "Ready", "status": "True", "reason": "Synced", "message": "", "lastTransitionTime": now}
    status["status"] |= observed | {"conditions": [ready | observed]}
    return child, status


if __name__ == "__main__":
    kit_bare.serve_parents(Cues(), bodies, f"{LABEL}={MANAGER}")
