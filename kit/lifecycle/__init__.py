"""A ready-made handler for things outside the cluster: you write create, update, verify and delete."""

from kit.lifecycle.contract import (
    ReconcileParameters,
    ResourceManager,
    ResourceSpec,
)
from kit.lifecycle.dependencies import Dependency, DependencyDefinitions
from kit.lifecycle.handler import LifecycleHandler
from kit.lifecycle.results import ApplyResponse, ApplyResult, DeleteResult, VerifyResponse, VerifyResult
from kit.lifecycle.status import LifecycleStatus, ReconcileState, ResourceDefinition, Status, as_success_accessor

__all__ = [
    "ApplyResponse",
    "ApplyResult",
    "DeleteResult",
    "Dependency",
    "DependencyDefinitions",
    "LifecycleHandler",
    "LifecycleStatus",
    "ReconcileParameters",
    "ReconcileState",
    "ResourceDefinition",
    "ResourceManager",
    "ResourceSpec",
    "Status",
    "VerifyResponse",
    "VerifyResult",
    "as_success_accessor",
]
