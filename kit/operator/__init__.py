"""A controller as one function. Its watches, pruning, status, finalizers and RBAC follow from what it declares."""

from kit.operator.admission_context import AdmissionContext
from kit.operator.context import Context
from kit.operator.custom_resource import CustomResource
from kit.operator.entries import Owns, Reads
from kit.operator.program import ControllerFunction, Operator
from kit.operator.version import Version

__all__ = [
    "AdmissionContext",
    "Context",
    "ControllerFunction",
    "CustomResource",
    "Operator",
    "Owns",
    "Reads",
    "Version",
]
