"""Which objects an informer holds, and in what form."""

import functools
import logging
from collections.abc import Callable, Mapping
from typing import Any

from kit.informers.record import Record
from kit.objects import FieldSelector, Kind, LabelSelector, Object
from kit.objects.codec import TooDeepError, decode, packed
from kit.objects.encoded import Encoded
from kit.objects.object import Applied, identity_of
from kit.objects.selectors import Selector
from kit.runtime.containment import contained

log = logging.getLogger(__name__)

Transform = Callable[[Object], Mapping[str, Any]]


class Selection:
    def __init__(
        self,
        kind: Kind,
        namespace: str,
        label_selector: Selector,
        field_selector: Selector,
        metadata_only: bool,
        transform: Transform | None,
    ) -> None:
        self.kind = kind
        self._namespace = namespace
        self._labels = LabelSelector(label_selector)
        self._fields = FieldSelector(field_selector)
        self._metadata_only = metadata_only
        self._transform = transform
        self.whole = not metadata_only and transform is None
        self._texts = str(self._labels), str(self._fields)
        self.scope = (kind.api_version, kind.name, namespace, *self._texts)
        self.identity = (self.scope, metadata_only, transform)
        # Objects that one controller wrote tend to have the same entries: keep one copy.
        self._shared: Callable[[tuple[Applied, ...]], tuple[Applied, ...]] = functools.lru_cache(256)(lambda each: each)

    @property
    def options(self) -> dict[str, Any]:
        """As `Client.list` and `Client.watch` take them."""
        return {
            "namespace": self._namespace,
            "label_selector": self._texts[0],
            "field_selector": self._texts[1],
            "metadata_only": self._metadata_only,
        }

    def covers_namespace(self, namespace: str) -> bool:
        return not self._namespace or namespace in ("", self._namespace)

    def matches(self, obj: Object) -> bool:
        return self.covers_namespace(obj.namespace) and self._labels.matches(obj.labels) and self._fields.matches(obj)

    def record(self, obj: Encoded) -> Record | None:
        """`None`, with a log line, if it cannot be cached."""
        try:
            data = obj.trimmed(self.kind, metadata_only=self._metadata_only)
            if self._transform is not None:
                data = _transformed(data, self._transform)
            return Record(obj.key, obj.uid, obj.version, data, self._shared(obj.applied()) if self.whole else None)
        except (RecursionError, TooDeepError):
            log.error("%s %s is ignored, since its fields are nested too deeply to be read", self.kind.name, obj.key)
        except BaseException as raised:
            message = "%s %s is ignored, since the informer's transform failed on it"
            log.error(message, self.kind.name, obj.key, exc_info=contained(raised))
        return None


def _transformed(data: bytes, transform: Transform) -> bytes:
    """Whatever the transform drops, the object can still be named, owned and written to."""
    obj = Object(decode(data))
    kind, identity = obj.kind, identity_of(obj)
    result = Object(transform(obj), apiVersion=kind.api_version, kind=kind.name)
    result["metadata"] = result.metadata | identity
    return packed(result)
