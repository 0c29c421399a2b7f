"""What the server refuses in ConfigMaps and Secrets. No problem quotes a value."""

import base64
import json

from kit.objects import Object
from kit.testing.fake.built_ins import field_errors as check
from kit.testing.fake.built_ins.field_errors import Problems, forbidden, required, wrong

_SECRET_KEYS = {
    "kubernetes.io/tls": ("tls.crt", "tls.key"),
    "kubernetes.io/dockerconfigjson": (".dockerconfigjson",),
    "kubernetes.io/dockercfg": (".dockercfg",),
    "kubernetes.io/ssh-auth": ("ssh-privatekey",),
}
_ACCOUNT_NAME = "kubernetes.io/service-account.name"
_DATA_BYTES = 1024 * 1024


def of_data(new: Object, old: Object | None) -> Problems:
    size = 0
    for field in ("data", "binaryData"):
        is_text = (new["kind"], field) == ("ConfigMap", "data")
        for key, value in new.get(field, {}).items():
            size += len(value.encode()) if is_text else len(value.rstrip("=")) * 3 // 4
            yield from check.config_key(f"{field}[{key}]", key)
    for key in new.get("data", {}).keys() & new.get("binaryData", {}).keys():
        yield wrong(f"data[{key}]", key, "duplicate of key present in binaryData")
    if size > _DATA_BYTES:
        yield "data", f"Too long: may not be more than {_DATA_BYTES} bytes"
    if old and old.get("immutable"):
        changed = (field for field in ("immutable", "data", "binaryData") if old.get(field) != new.get(field))
        yield from (forbidden(field, "field is immutable when `immutable` is set") for field in changed)


def of_secret(new: Object, old: Object | None) -> Problems:
    yield from of_data(new, old)
    if old:
        yield from check.unchanged("", new, old, "type")
    kind, data = new["type"], new.get("data", {})
    for key in _SECRET_KEYS.get(kind, ()):
        if key not in data or (key == "ssh-privatekey" and not data[key]):
            yield required(f"data[{key}]")
        elif key.startswith(".docker") and not _is_json_object(base64.b64decode(data[key])):
            yield wrong(f"data[{key}]", "<secret contents redacted>", "must be a JSON object")
    if kind == "kubernetes.io/basic-auth" and not data.keys() & {"username", "password"}:
        yield from (required(f"data[{key}]") for key in ("username", "password"))
    if kind == "kubernetes.io/service-account-token" and not new.annotations.get(_ACCOUNT_NAME):
        yield required(f"metadata.annotations[{_ACCOUNT_NAME}]")


def _is_json_object(text: bytes) -> bool:
    try:
        return isinstance(json.loads(text), dict | None)
    except ValueError:
        return False
