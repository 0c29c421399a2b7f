"""client-go's controller machinery for Python. These are the names of everyday use; each subpackage has more."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kit.client import Client
    from kit.controller import ControllerHandler, ControllerKit, Result, Watch
    from kit.informers import InformerFactory
    from kit.manager import Manager, manager_options
    from kit.objects import Kind, Object
    from kit.operator import AdmissionContext, Context, CustomResource, Operator
    from kit.runtime import PermanentError, TransientError

__all__ = [
    "AdmissionContext",
    "Client",
    "Context",
    "ControllerHandler",
    "ControllerKit",
    "CustomResource",
    "InformerFactory",
    "Kind",
    "Manager",
    "Object",
    "Operator",
    "PermanentError",
    "Result",
    "TransientError",
    "Watch",
    "manager_options",
]

# Lowest layer first, so that asking for `Kind` imports no client.
_PACKAGES = ("runtime", "objects", "client", "informers", "controller", "manager", "operator")


def __getattr__(name: str) -> Any:
    if name in __all__:
        for package in _PACKAGES:
            module = import_module(f"kit.{package}")
            if name in module.__all__:
                return getattr(module, name)
    raise AttributeError(f"module 'kit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
