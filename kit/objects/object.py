"""The one object type, the kind that it belongs to, and the key that names it."""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, TypeVar

import msgspec

from events import Event, EventfulError
from kit.objects.codec import Json, convert, deep_copy
from kit.objects.default_factories import warn_of_varying_defaults
from kit.objects.micro_times import normalise_micro_times
from kit.objects.official_models import type_fields_of
from kit.objects.unconverted import why_unconverted
from kit.runtime import PermanentError

T = TypeVar("T")

_NONE: Mapping[str, Any] = MappingProxyType({})  # read-only, since a write to it would be lost
_API_VERSION = re.compile(r"(?:[a-z0-9][a-z0-9.-]*/)?[a-z][a-z0-9-]*")


@dataclass(frozen=True)
class Kind:
    """`Kind("apps/v1", "Deployment")`. Its plural and scope come from discovery."""

    api_version: str
    name: str

    def __post_init__(self) -> None:
        if not _API_VERSION.fullmatch(self.api_version) or not self.name:
            raise ValueError(
                f"a Kind takes an apiVersion and a name, as in Kind('apps/v1', 'Deployment'), "
                f"not {self.api_version!r} and {self.name!r}"
            )

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def version(self) -> str:
        return self.api_version.rpartition("/")[2]

    def new(self, name: str, *, namespace: str | None = None, **fields: Any) -> "Object":
        """An object of this kind, with `fields` such as `spec` at its top level."""
        identity = {"name": name, "namespace": namespace} if namespace else {"name": name}
        metadata = identity | fields.pop("metadata", {})
        return Object(apiVersion=self.api_version, kind=self.name, metadata=metadata, **fields)

    def __str__(self) -> str:
        return f"{self.name} ({self.api_version})"


SECRET = Kind("v1", "Secret")

_checked_kind = functools.lru_cache(maxsize=256)(Kind)


class Applied(msgspec.Struct, frozen=True, gc=False):
    """One `Apply` entry of `managedFields`, with its `fieldsV1` as JSON."""

    manager: str
    subresource: str
    fields: bytes
    api_version: str = ""  # the version whose fields those are


class Object(dict[str, Any]):
    """A dict as the API server sent it. A property reads as empty where its field is absent.

    Printing a Secret does not show its data.
    """

    # The `Apply` entries, where `managedFields` is not in the dict. `None` means that they are not known.
    _applied: tuple[Applied, ...] | None = None
    # Whether it is only metadata, or what a transform kept. Written back whole, it would erase the rest.
    _partial = False

    @property
    def kind(self) -> Kind:
        try:
            return _checked_kind(self["apiVersion"], self["kind"])
        except (KeyError, TypeError, ValueError):
            found = f"{self.get('apiVersion')!r} and {self.get('kind')!r}"
            raise PermanentError(f"object {self.key!r} needs an apiVersion and a kind, but has {found}") from None

    @property
    def metadata(self) -> Json:
        return self.get("metadata") or {}

    @property
    def name(self) -> str:
        return (self.get("metadata") or _NONE).get("name") or ""

    @property
    def namespace(self) -> str:
        """Empty for a cluster-scoped object."""
        return (self.get("metadata") or _NONE).get("namespace") or ""

    @property
    def key(self) -> str:
        """`namespace/name`, or `name`."""
        metadata = self.get("metadata") or _NONE
        namespace, name = metadata.get("namespace"), metadata.get("name") or ""
        return f"{namespace}/{name}" if namespace else name  # `join_key`, spelt out because a sync asks so often

    @property
    def uid(self) -> str:
        return (self.get("metadata") or _NONE).get("uid") or ""

    @property
    def resource_version(self) -> str:
        return (self.get("metadata") or _NONE).get("resourceVersion") or ""

    @property
    def generation(self) -> int:
        return (self.get("metadata") or _NONE).get("generation") or 0

    @property
    def labels(self) -> Mapping[str, str]:
        return (self.get("metadata") or _NONE).get("labels") or _NONE

    @property
    def annotations(self) -> Mapping[str, str]:
        return (self.get("metadata") or _NONE).get("annotations") or _NONE

    @property
    def owner_references(self) -> list[Json]:
        return (self.get("metadata") or _NONE).get("ownerReferences") or []

    @property
    def deleting(self) -> bool:
        """Whether it has a `deletionTimestamp`."""
        return bool((self.get("metadata") or _NONE).get("deletionTimestamp"))

    def spec_as(self, spec_type: type[T]) -> T:
        """The spec as a Struct, a dataclass or a pydantic model.

        If it does not fit, or could not be converted from another version, the error is permanent and has an
        `InvalidSpec` Event.
        """
        spec = self.get("spec", {})
        if message := why_unconverted(self.annotations, "spec"):
            raise EventfulError(f"{self}: {message}", Event("Warning", "InvalidSpec", message))
        try:
            typed = convert(spec, spec_type)
        except msgspec.ValidationError as error:
            message = problem_in("spec", error)
            raise EventfulError(f"{self}: {message}", Event("Warning", "InvalidSpec", message)) from None
        warn_of_varying_defaults(spec_type, spec)
        return typed

    def copy(self) -> "Object":
        """A deep copy."""
        return self._like(deep_copy(self))

    def __or__(self, other: Any) -> "Object":  # type: ignore[override]
        return self._like({**self, **other})

    def _like(self, content: Json) -> "Object":
        obj = Object(content)
        obj._applied, obj._partial = self._applied, self._partial
        return obj

    def __str__(self) -> str:
        return f"{self.get('kind', 'object')} {self.key}"

    def __repr__(self) -> str:
        if (self.get("apiVersion"), self.get("kind")) == (SECRET.api_version, SECRET.name):
            return f"<{self}, content withheld>"
        return super().__repr__()


# These three are the only access to what an `Object` knows beside its content. As methods, they would be public.
def with_provenance(content: Json, applied: tuple[Applied, ...] | None, *, partial: bool) -> Object:
    obj = Object(content)
    obj._applied, obj._partial = applied, partial  # noqa: SLF001
    return obj


def applied_beside(obj: Object) -> tuple[Applied, ...] | None:
    return obj._applied  # noqa: SLF001


def is_partial(obj: object) -> bool:
    return isinstance(obj, Object) and obj._partial  # noqa: SLF001


def as_object(value: Any) -> Object:
    """A private copy of a mapping, a Struct or a model. A model of the official client gets its apiVersion and kind."""
    plain = deep_copy(value)
    if not isinstance(plain, dict):
        raise TypeError(f"expected a Kubernetes object, not a {type(value).__name__}")
    obj = Object(plain if isinstance(value, dict) else type_fields_of(type(value)) | plain)
    normalise_micro_times(obj)
    return obj


def problem_in(field: str, error: msgspec.ValidationError) -> str:
    """As in `spec.replicas: Expected int`, for an error in converting that top-level field."""
    cause, _, path = str(error).partition(" - at `$")
    return f"{field}{path.rstrip('`')}: {cause}"


def content_of(obj: Json) -> Json:
    """The top-level fields apart from its kind and metadata. They are shared, not copied."""
    return {name: value for name, value in obj.items() if name not in ("apiVersion", "kind", "metadata")}


def require_in_place(returned: object, obj: Object, who: str) -> None:
    """For a function that was to edit `obj`. Its author would otherwise wonder why the edit is never written."""
    if returned is not obj and isinstance(returned, Mapping) and {"kind", "metadata"} <= returned.keys():
        raise PermanentError(f"{who} returned a new object, but must edit the one that it is given")


def finalizers_of(obj: Object) -> list[str]:
    return obj.metadata.get("finalizers") or []


def identity_of(obj: Mapping[str, Any]) -> Json:
    """The fields of `metadata` that say which object this is, and which state of it."""
    metadata = obj.get("metadata") or {}
    return {name: metadata[name] for name in ("name", "namespace", "uid", "resourceVersion") if name in metadata}


def qualified_name(kind: Kind) -> str:
    """`Pod` or `Deployment.apps`. It is part of what pipelines and components store."""
    return f"{kind.name}.{kind.group}".removesuffix(".")


def join_key(namespace: str | None, name: str) -> str:
    return f"{namespace}/{name}" if namespace else name


def split_key(key: str) -> tuple[str, str]:
    namespace, slash, name = key.partition("/")
    return (namespace, name) if slash else ("", key)
