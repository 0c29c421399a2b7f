"""A value that one resource takes from the cluster and a later one uses."""

from typing import Any, Generic, NamedTuple, TypeVar, overload

from kit.runtime import PermanentError

T = TypeVar("T")
D = TypeVar("D")


class DataNotExtractedError(PermanentError):
    """`require` was called on a cell that is not set."""


class Data(Generic[T]):
    """A cell of one component. `""` and `None` are values like any other. Its `repr` never shows the value."""

    def __init__(self, name: str) -> None:
        if not (isinstance(name, str) and name.strip()):
            raise ValueError(f"a data cell needs a name, not {name!r}")
        self.name = name
        self._held: list[T] = []

    @property
    def is_set(self) -> bool:
        return bool(self._held)

    @overload
    def get(self) -> T | None: ...

    @overload
    def get(self, default: D) -> T | D: ...

    def get(self, default: Any = None) -> Any:
        return self._held[0] if self._held else default

    def require(self) -> T:
        if not self._held:
            raise DataNotExtractedError(f'the data "{self.name}" has not been extracted')
        return self._held[0]

    def set(self, value: T) -> None:
        self._held = [value]

    def clear(self) -> None:
        self._held = []

    def __repr__(self) -> str:
        return f'<Data "{self.name}", {"set" if self._held else "not set"}>'


class DataConsumption(NamedTuple):
    """A cell that a resource reads. `optional` is true for `optional_data`, and false for `data_guard`."""

    cell: Data[Any]
    optional: bool
