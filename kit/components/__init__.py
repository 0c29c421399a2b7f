"""A handler's toolbox for what it owns: apply in order, wait for health, fold it into a condition, suspend."""

from kit.components.built_in import DaemonSet, Deployment, Job, StatefulSet, scale_to_zero
from kit.components.callback_parts import Integration, Task, Workload
from kit.components.component import Component, depends_on
from kit.components.conditions import aggregate
from kit.components.context import ReconcileContext
from kit.components.data import Data, DataConsumption, DataNotExtractedError
from kit.components.entry import Entry
from kit.components.gates import BooleanGate, Gate, VersionGate, at_least, below
from kit.components.metrics import ApplyMetrics
from kit.components.mutations import Mutation
from kit.components.part import Part, Static
from kit.components.reconciler import Prerequisite
from kit.components.rollout import rollout_status
from kit.components.statuses import (
    AliveStatus,
    GraceStatus,
    GuardStatus,
    IntegrationStatus,
    Operation,
    Reason,
    Report,
    SuspensionStatus,
    TaskStatus,
)

__all__ = [
    "AliveStatus",
    "ApplyMetrics",
    "BooleanGate",
    "Component",
    "DaemonSet",
    "Data",
    "DataConsumption",
    "DataNotExtractedError",
    "Deployment",
    "Entry",
    "Gate",
    "GraceStatus",
    "GuardStatus",
    "Integration",
    "IntegrationStatus",
    "Job",
    "Mutation",
    "Operation",
    "Part",
    "Prerequisite",
    "Reason",
    "ReconcileContext",
    "Report",
    "StatefulSet",
    "Static",
    "SuspensionStatus",
    "Task",
    "TaskStatus",
    "VersionGate",
    "Workload",
    "aggregate",
    "at_least",
    "below",
    "depends_on",
    "rollout_status",
    "scale_to_zero",
]
