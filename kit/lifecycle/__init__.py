"""A ready-made handler for things outside the cluster: you write create, update, verify and delete."""

from kit.lifecycle.contract import (
    CompletionRunner,
    DefinitionManager,
    ReconcileParameters,
    ResourceManager,
    ResourceSpec,
)
from kit.lifecycle.dependencies import NO_DEPENDENCIES, Dependency, DependencyDefinitions
from kit.lifecycle.handler import LifecycleHandler
from kit.lifecycle.permissions import ACCESS_PERMISSION_ANNOTATION, AccessPermissions
from kit.lifecycle.record import LAST_APPLIED_ANNOTATION
from kit.lifecycle.results import ApplyResponse, ApplyResult, DeleteResult, VerifyResponse, VerifyResult
from kit.lifecycle.status import LifecycleStatus, ReconcileState, ResourceDefinition, Status, as_success_accessor

__all__ = [
    "ACCESS_PERMISSION_ANNOTATION",
    "LAST_APPLIED_ANNOTATION",
    "NO_DEPENDENCIES",
    "AccessPermissions",
    "ApplyResponse",
    "ApplyResult",
    "CompletionRunner",
    "DefinitionManager",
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
