"""Kubernetes Events: what to say, how an error carries one, and a recorder that writes them in the background."""

from events.event import Event, EventfulError, has_event
from events.recorder import EventRecorder, EventSink

__all__ = ["Event", "EventRecorder", "EventSink", "EventfulError", "has_event"]
