"""Controllers without a hand-written sync: sources report changes, a function maps objects, a target writes them."""

from kit.pipeline.pipeline import Pipeline
from kit.pipeline.requests import Delta, DeltaType, SourceRequest
from kit.pipeline.resource import Resource
from kit.pipeline.source import Source
from kit.pipeline.source_kit import SourceKit
from kit.pipeline.target import Target
from kit.pipeline.upsert import create_or_update
from kit.pipeline.view_watch import ViewWatch
from kit.pipeline.views import ViewStore

__all__ = [
    "Delta",
    "DeltaType",
    "Pipeline",
    "Resource",
    "Source",
    "SourceKit",
    "SourceRequest",
    "Target",
    "ViewStore",
    "ViewWatch",
    "create_or_update",
]
