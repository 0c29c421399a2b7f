"""Controllers without a hand-written sync: sources report changes, a function maps objects, a target writes them."""

from kit.pipeline.engine.pipeline import Pipeline
from kit.pipeline.engine.source_kit import SourceKit
from kit.pipeline.requests import Delta, DeltaType, SourceRequest
from kit.pipeline.resource import Resource
from kit.pipeline.sources.source import Source
from kit.pipeline.targets.target import Target
from kit.pipeline.targets.upsert import create_or_update
from kit.pipeline.views.view_store import ViewStore
from kit.pipeline.views.watch import ViewWatch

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
