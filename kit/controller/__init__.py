"""A handler says how to sync one object; a kit decides when."""

from kit.controller.base import Kit
from kit.controller.handler import MESSAGE_RESOURCE_SYNCED, SUCCESS_SYNCED, ControllerHandler, Result, Watch
from kit.controller.kit import ControllerKit
from kit.controller.predicates import annotations_changed, any_of, generation_changed, labels_changed

__all__ = [
    "MESSAGE_RESOURCE_SYNCED",
    "SUCCESS_SYNCED",
    "ControllerHandler",
    "ControllerKit",
    "Kit",
    "Result",
    "Watch",
    "annotations_changed",
    "any_of",
    "generation_changed",
    "labels_changed",
]
