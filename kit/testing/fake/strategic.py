"""Strategic merge patches: merge patches in which some lists merge item by item, and `$` keys give directions."""

from typing import Any

from kit.objects.codec import Json
from kit.objects.crd.structural import ANYTHING, Schema
from kit.testing.fake.refusals import RefusedError, bad_request

_PATCH, _RETAIN = "$patch", "$retainKeys"
_ORDER, _DELETE = "$setElementOrder/", "$deleteFromPrimitiveList/"


def strategically_patched(live: Json, patch: Json, schema: Schema) -> Json:
    """Neither `live` nor `patch` is changed."""
    if _PATCH in patch:
        if patch[_PATCH] not in ("replace", "delete"):
            raise _failure(f"unknown patch type: {patch[_PATCH]}")
        return {name: value for name, value in patch.items() if name != _PATCH} if patch[_PATCH] == "replace" else {}
    fields = {name: value for name, value in patch.items() if not name.startswith((_RETAIN, _ORDER, _DELETE))}
    result = _retained(live, fields, patch[_RETAIN]) if _RETAIN in patch else dict(live)
    for name, value in fields.items():
        field, old = schema.field(name) or ANYTHING, result.get(name)
        strategy = field.source.get("patchStrategy", "")
        if isinstance(value, dict) and isinstance(old, dict):
            result[name] = value if strategy == "replace" else strategically_patched(old, value, field)
        elif isinstance(value, list) and isinstance(old, list) and "merge" in strategy:
            result[name] = _merged_list(old, value, field)
        elif value is None or (isinstance(value, dict) and _PATCH in value):
            result.pop(name, None)
        else:
            result[name] = _without_directions(value)
    for key, value in patch.items():
        name = key.partition("/")[2]
        if key.startswith((_ORDER, _DELETE)) and not isinstance(value, list):
            raise bad_request(f"invalid patch format of {key}")
        if key.startswith(_DELETE) and isinstance(result.get(name), list):
            result[name] = [each for each in result[name] if each not in value]
        elif key.startswith(_ORDER) and isinstance(result.get(name), list):
            field = schema.field(name) or ANYTHING
            _check_order(fields.get(name) or [], value, field)
            result[name] = _ordered(result[name], value, live.get(name) or [], field)
    return result


def _failure(message: str) -> RefusedError:
    return RefusedError(500, "", message)


def _retained(live: Json, fields: Json, names: Any) -> Json:
    if not isinstance(names, list) or any(value is not None and name not in names for name, value in fields.items()):
        raise bad_request("invalid patch format of retainKeys")
    return {name: value for name, value in live.items() if name in names}


def _without_directions(value: Any) -> Any:
    """For a part of the patch that has nothing to merge with."""
    if isinstance(value, list):
        return [_without_directions(each) for each in value if not (isinstance(each, dict) and _PATCH in each)]
    if not isinstance(value, dict):
        return value
    kept = {name: inner for name, inner in value.items() if inner is not None}
    return {
        name: _without_directions(inner)
        for name, inner in kept.items()
        if not (isinstance(inner, dict) and _PATCH in inner)
    }


def _key(item: Any, schema: Schema) -> Any:
    if not (name := schema.source.get("patchKey")):
        return item
    if not isinstance(item, dict) or name not in item:
        raise _failure(f"an item of the patch does not contain declared merge key: {name}")
    return item[name]


def _merged_list(live: list[Any], patch: list[Any], schema: Schema) -> list[Any]:
    plain = [each for each in patch if not (isinstance(each, dict) and _PATCH in each)]
    directions = [each for each in patch if each not in plain]
    for each in directions:
        if each[_PATCH] == "delete":
            live = [item for item in live if _key(item, schema) != _key(each, schema)]
        elif each[_PATCH] != "replace":
            raise _failure(f"unknown patch type: {each[_PATCH]}")
    if any(each[_PATCH] == "replace" for each in directions):
        return plain
    merged = list(live)
    for item in plain:
        keys = [_key(each, schema) for each in merged]
        if _key(item, schema) not in keys:
            merged.append(item)
        elif isinstance(item, dict):
            index = keys.index(_key(item, schema))
            merged[index] = strategically_patched(merged[index], item, schema.items or ANYTHING)
    return _ordered(merged, plain, live, schema)


def _check_order(patch: list[Any], order: list[Any], schema: Schema) -> None:
    remaining = iter([_key(each, schema) for each in order])
    plain = (each for each in patch if not (isinstance(each, dict) and _PATCH in each))
    if order and not all(_key(each, schema) in remaining for each in plain):
        raise _failure("The order in patch list doesn't match setElementOrder list")


def _ordered(merged: list[Any], order: list[Any], live: list[Any], schema: Schema) -> list[Any]:
    """Items that `order` names are in its order. Another item comes before such an item only if it did in `live`."""
    wanted, earlier = ([_key(each, schema) for each in items] for items in (order, live))
    named = [each for each in merged if _key(each, schema) in wanted]
    named.sort(key=lambda each: wanted.index(_key(each, schema)))

    def position(item: Any) -> int:
        return earlier.index(_key(item, schema)) if _key(item, schema) in earlier else -1

    others = sorted((each for each in merged if _key(each, schema) not in wanted), key=position)
    result = []
    while named and others:
        result.append((others if 0 <= position(others[0]) < position(named[0]) else named).pop(0))
    return result + named + others
