"""Renders `overrides.volumes` into a Pod template, and refuses mounts that would break the Pod or be unsafe."""

import hashlib
import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from controllers.sandbox.env.pod_fields import maps_in
from controllers.sandbox.env.validation import RenderError
from controllers.sandbox.fields import dig
from controllers.sandbox.kinds import UNENFORCEABLE_ANNOTATION, Json
from kit.objects import name_problem

_PREFIX = "abx-vol-"
_MOST_CLAIMS = 4
_CLAIM_PART_LENGTH = 43  # so that a volume's name has at most 63 characters
_RESERVED_PATHS = ("/", "/mnt")
_RESERVED_TREES = ("/proc", "/sys", "/dev", "/etc", "/var/run", "/var/lib/kubelet")
# Agent-Sandbox reads the annotation with Go's ParseBool, which accepts these spellings.
_TRUE = ("1", "t", "T", "true", "True", "TRUE")


class _Mount(NamedTuple):
    """One item of `overrides.volumes`. `field` is its path, for error messages."""

    field: str
    claim: str
    path: str
    sub_path: str
    read_only: bool

    @property
    def volume_name(self) -> str:
        mode = "ro" if self.read_only else "rw"
        digest = hashlib.sha256(f"{self.claim}|{mode}".encode()).hexdigest()[:8]
        claim = re.sub(r"[.-]+", "-", self.claim)[:_CLAIM_PART_LENGTH].removesuffix("-")
        return f"{_PREFIX}{claim}-{mode}-{digest}"


def add_volumes(pod: Json, volumes: list[Json], unenforceable_annotation: str) -> None:
    """Add the env's `overrides.volumes` to a Pod spec that has a main container. Raise `RenderError` if one is invalid.

    Volumes and mounts are sorted, so that reordering the env's list does not change the pool's hash.
    """
    mounts = [_read(f"overrides.volumes[{index}]", each) for index, each in enumerate(volumes)]
    _check_claims(mounts)
    _check_template(pod)
    _check_overlaps(mounts, pod)
    if unenforceable_annotation.strip() not in _TRUE:
        _check_read_only(mounts, pod)

    claims = {each.volume_name: _without_zeros(claimName=each.claim, readOnly=each.read_only) for each in mounts}
    pod["volumes"] = maps_in(pod, "volumes") + [
        {"name": name, "persistentVolumeClaim": claims[name]} for name in sorted(claims)
    ]
    main = pod["containers"][0]
    main["volumeMounts"] = maps_in(main, "volumeMounts") + [
        _without_zeros(name=each.volume_name, mountPath=each.path, subPath=each.sub_path, readOnly=each.read_only)
        for each in sorted(mounts, key=lambda each: each.path)
    ]


def _without_zeros(**fields: str | bool) -> Json:
    """Leave out `false` and empty strings, as Kubernetes does when it stores a Pod."""
    return {name: value for name, value in fields.items() if value}


def _read(field: str, volume: Json) -> _Mount:
    claim, path, sub_path = (volume.get(name) or "" for name in ("claimName", "mountPath", "subPath"))
    if problem := name_problem(claim):
        raise RenderError(f"{field}.claimName {problem}")
    if problem := _mount_path_problem(path):
        raise RenderError(f'{field}.mountPath "{path}" {problem}')
    if sub_path and (problem := _sub_path_problem(sub_path)):
        raise RenderError(f'{field}.subPath "{sub_path}" {problem}')
    return _Mount(field, claim, path, sub_path, read_only=volume.get("readOnly") is not False)


def _mount_path_problem(path: str) -> str | None:
    if not path.startswith("/"):
        return "must be an absolute path"
    if path != _clean(path):
        return f'must be written as "{_clean(path)}"'
    if path in _RESERVED_PATHS:
        return "is reserved; use a directory below it"
    return next((f"is in {tree}, which is reserved" for tree in _RESERVED_TREES if _is_in(path, tree)), None)


def _sub_path_problem(path: str) -> str | None:
    if path.startswith("/") or ".." in path.split("/"):
        return 'must be a relative path with no ".."'
    return None if path == posixpath.normpath(path) else f'must be written as "{posixpath.normpath(path)}"'


def _check_claims(mounts: list[_Mount]) -> None:
    modes: dict[str, bool] = {}
    for mount in mounts:
        if modes.setdefault(mount.claim, mount.read_only) != mount.read_only:
            raise RenderError(f'{mount.field}: the claim "{mount.claim}" cannot be both read-only and writable')
    if len(modes) > _MOST_CLAIMS:
        raise RenderError(f"overrides.volumes names {len(modes)} claims, and the limit is {_MOST_CLAIMS}")


def _check_template(pod: Json) -> None:
    refusal = "overrides.volumes cannot be used with this template, because"
    for volume in maps_in(pod, "volumes"):
        if str(volume.get("name")).startswith(_PREFIX):
            raise RenderError(f'{refusal} its volume "{volume["name"]}" has the reserved prefix {_PREFIX}')
    for title, container in _containers(pod):
        if any("recursiveReadOnly" in each for each in maps_in(container, "volumeMounts")):
            raise RenderError(f"{refusal} its {title} sets recursiveReadOnly")


def _check_overlaps(mounts: list[_Mount], pod: Json) -> None:
    taken = [
        (_clean(str(each["mountPath"])), f"the template's {title}")
        for title, container in _containers(pod)
        for each in maps_in(container, "volumeMounts")
        if each.get("mountPath")
    ]
    for mount in mounts:
        for path, owner in taken:
            if _is_in(mount.path, path) or _is_in(path, mount.path):
                raise RenderError(f'{mount.field}.mountPath "{mount.path}" overlaps "{path}", which {owner} mounts')
        taken.append((mount.path, mount.field))


def _check_read_only(mounts: list[_Mount], pod: Json) -> None:
    mount = next((each for each in mounts if each.read_only), None)
    if mount and (cause := next(_ways_to_remount(pod), None)):
        raise RenderError(
            f"{mount.field} is read-only, but a sandbox could make it writable, because the template's {cause}. "
            f'Set readOnly to false, or annotate the template with {UNENFORCEABLE_ANNOTATION}: "true"'
        )


def _ways_to_remount(pod: Json) -> Iterator[str]:
    yield from (f"Pod has {name}" for name in ("hostPID", "hostIPC") if pod.get(name))
    yield from (f'volume "{each.get("name")}" is a hostPath' for each in maps_in(pod, "volumes") if "hostPath" in each)
    for title, container in _containers(pod):
        if any(each.get("mountPropagation") == "Bidirectional" for each in maps_in(container, "volumeMounts")):
            yield f"{title} has a mount with Bidirectional propagation"
        if dig(container, "securityContext", "privileged"):
            yield f"{title} is privileged"
        if dig(container, "securityContext", "procMount") == "Unmasked":
            yield f"{title} has an Unmasked procMount"
        added = dig(container, "securityContext", "capabilities", "add")
        for capability in added if isinstance(added, list) else ():
            # The API server does not check the spelling of a capability, so other spellings count too.
            if str(capability).upper().removeprefix("CAP_") in ("SYS_ADMIN", "ALL"):
                yield f"{title} adds the capability {capability}"


def _containers(pod: Json) -> Iterator[tuple[str, Json]]:
    """Yield each container and init container, after the words that name it in an error message."""
    for field, noun in (("containers", "container"), ("initContainers", "init container")):
        yield from ((f'{noun} "{each.get("name")}"', each) for each in maps_in(pod, field))


def _clean(path: str) -> str:
    """Return the absolute path without `.`, `..`, repeated slashes and a final slash."""
    return posixpath.normpath(f"/{path.lstrip('/')}")


def _is_in(path: str, tree: str) -> bool:
    return path == tree or path.startswith(f"{tree.rstrip('/')}/")
