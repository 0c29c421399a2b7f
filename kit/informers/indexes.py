"""From a value, such as an owner's UID, to the keys of the objects that have it."""

import logging
from collections.abc import Callable, Iterable

from kit.informers.record import Record
from kit.objects import Object
from kit.runtime.containment import contained

log = logging.getLogger(__name__)

IndexFunction = Callable[[Object], Iterable[str] | str | None]


# Each is built when it is first asked for, since few informers need it.
BUILT_IN: dict[str, IndexFunction] = {
    "namespace": lambda obj: obj.namespace,
    "owner": lambda obj: [reference["uid"] for reference in obj.owner_references],
}


class Index:
    """Not thread-safe."""

    def __init__(self, name: str, function: IndexFunction) -> None:
        self.function = function
        self._name = name
        self._values: dict[str, tuple[str, ...]] = {}
        self._keys: dict[str, dict[str, None]] = {}  # not sets, which the cyclic collector would have to visit

    def keys(self, value: str) -> list[str]:
        return sorted(self._keys.get(value, ()))

    def count(self, value: str) -> int:
        return len(self._keys.get(value, ()))

    def put(self, key: str, record: Record | None) -> None:
        for value in self._values.pop(key, ()):
            del self._keys[value][key]
            if not self._keys[value]:
                del self._keys[value]
        if record is not None and (values := self._values_of(record)):
            self._values[key] = values
            for value in values:
                self._keys.setdefault(value, {})[key] = None

    def _values_of(self, record: Record) -> tuple[str, ...]:
        try:
            found = self.function(record.decode())
            return (found,) if isinstance(found, str) else tuple(set(found or ()))
        except BaseException as raised:
            message = "%s is left out of the index %r, whose function failed on it"
            log.error(message, record.key, self._name, exc_info=contained(raised))
            return ()
