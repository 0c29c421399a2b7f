"""Adds what `Meta` says beside constraints to a schema: descriptions, `list_by`, `ATOMIC` and a user's own keywords."""

from kit.objects.codec import Json

LIST_TYPE = "x-kubernetes-list-type"
LIST_KEYS = "x-kubernetes-list-map-keys"
MAP_TYPE = "x-kubernetes-map-type"
RULES = "x-kubernetes-validations"

_KEYWORDS = (
    "additionalProperties allOf anyOf default description enum example exclusiveMaximum exclusiveMinimum externalDocs "
    "format items maxItems maxLength maxProperties maximum minItems minLength minProperties minimum multipleOf not "
    "nullable oneOf pattern properties required title type"
)


def with_extra_keywords(schema: Json, extra: Json, path: str) -> Json:
    extra = dict(extra)
    if examples := extra.pop("examples", None):
        extra.setdefault("example", examples[0])  # a CRD has room for one
    for name, value in extra.items():
        is_harmless = name == "uniqueItems" and not value
        if not (name in _KEYWORDS.split() or name.startswith("x-kubernetes-") or is_harmless):
            raise TypeError(f"{path}: a CRD's schema cannot have the keyword {name}")
    merged = schema | extra
    if RULES in schema and RULES in extra:
        merged[RULES] = [*schema[RULES], *extra[RULES]]
    if MAP_TYPE in extra and merged.get("type") != "object":
        raise TypeError(f"{path}: ATOMIC is for a Struct or a dict. A list is atomic unless it has list_by")
    if extra.get(LIST_TYPE) == "map":
        if merged.get("type") != "array" or "properties" not in merged["items"]:
            raise TypeError(f"{path}: list_by is for a list of Structs")
        merged["items"] = _keyed(merged["items"], merged.get(LIST_KEYS, []), path)
    elif extra.get(LIST_TYPE) == "set" and "items" in merged:
        merged["items"] = _never_null(merged["items"])
    return merged


def _keyed(item: Json, keys: list[str], path: str) -> Json:
    if not keys or len(set(keys)) < len(keys):
        raise TypeError(f"{path}: list_by needs at least one key, and each key only once")
    fields = dict(item["properties"])
    for key in keys:
        if key not in fields:
            raise TypeError(f"{path}: list_by names {key!r}, but an item's fields in JSON are {', '.join(fields)}")
        if fields[key].get("type") in ("array", "object"):
            raise TypeError(f"{path}[].{key}: a key of list_by must be a string, a number or a boolean")
        if key not in item.get("required", ()) and "default" not in fields[key]:
            raise TypeError(f"{path}[].{key}: a key of list_by must be required, or have a default other than None")
        fields[key] = _never_null(fields[key])
    return _never_null(item) | {"properties": fields}


def _never_null(schema: Json) -> Json:
    """The server refuses a CRD in which the items of a set or map list, or their keys, are nullable."""
    return {name: value for name, value in schema.items() if name != "nullable"}
