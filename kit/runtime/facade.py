"""How the kit's packages reach the machinery behind each other's public classes.

A public class, such as `Client`, has only the members that users may rely on. It keeps everything else in its core: an
instance of a class that is not exported, whose members have plain names and are free to change. The attribute is
`_kit_core`, because users subclass these classes and `_core` is a natural name for their own `CoreV1Api`.
"""

from typing import Generic, Protocol, TypeVar, cast

T = TypeVar("T")
Core_co = TypeVar("Core_co", covariant=True)


class Facade(Protocol[Core_co]):
    @property
    def _kit_core(self) -> Core_co: ...


def core_of(facade: Facade[Core_co]) -> Core_co:
    return facade._kit_core  # noqa: SLF001 (the one way past a facade)


class CoreAttribute(Generic[T]):
    """A public attribute of a facade whose value lives in the core, under the same name. Users may set it."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, facade: Facade[object] | None, owner: type) -> T:
        return cast(T, self if facade is None else getattr(core_of(facade), self._name))

    def __set__(self, facade: Facade[object], value: T) -> None:
        setattr(core_of(facade), self._name, value)
