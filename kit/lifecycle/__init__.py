"""A ready-made handler for things outside the cluster: you write create, update, verify and delete."""

from kit.lifecycle.contract import (
    ReconcileParameters,
    ResourceManager,
    ResourceSpec,
)
from kit.lifecycle.dependencies import Dependency, DependencyDefinitions
from kit.lifecycle.editor import LAST_APPLIED_ANNOTATION
from kit.lifecycle.handler import LifecycleHandler
from kit.lifecycle.permissions import ACCESS_PERMISSION_ANNOTATION, AccessPermissions
from kit.lifecycle.results import ApplyResponse, ApplyResult, DeleteResult, VerifyResponse, VerifyResult
from kit.lifecycle.status import LifecycleStatus, ReconcileState, ResourceDefinition, Status, as_success_accessor

__all__ = [
    "ACCESS_PERMISSION_ANNOTATION",
    "LAST_APPLIED_ANNOTATION",
    "AccessPermissions",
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
