"""The patches that are not applies."""

from typing import Any

from kit.client.client import PATCH_TYPES
from kit.objects import deep_copy
from kit.objects.codec import Json
from kit.objects.patches import merge_patched
from kit.testing.fake.kinds import Served
from kit.testing.fake.refusals import NotModelledError, RefusedError, bad_request
from kit.testing.fake.strategic import strategically_patched


def patched(live: Json, patch: Any, content_type: str, served: Served) -> Json:
    if content_type == PATCH_TYPES["merge"] and isinstance(patch, dict):
        result: Json = merge_patched(live, patch)
        return result
    if content_type == PATCH_TYPES["json"] and isinstance(patch, list):
        return _by_operations(live, patch)
    if content_type != PATCH_TYPES["strategic"] or not (served.custom or isinstance(patch, dict)):
        raise bad_request(f"the body is not a patch of the type {content_type}")
    if served.custom:
        raise RefusedError(415, "UnsupportedMediaType", "a custom resource takes no strategic merge patch")
    return strategically_patched(live, patch, served.schema)


def _by_operations(live: Json, operations: list[Any]) -> Json:
    try:
        import jsonpatch
        import jsonpointer
    except ImportError:
        raise NotModelledError("JSON patches need controller-kit's `testing` extra") from None
    result: Json = deep_copy(live)
    try:
        for operation in operations:
            path = jsonpointer.JsonPointer(operation["path"])
            parent, last = path.to_last(result)
            # The server's library departs from the RFC on an object's missing key: it reads as null.
            if isinstance(parent, dict) and last not in parent and operation["op"] in ("replace", "test"):
                if operation["op"] == "test" and operation.get("value") is None:
                    continue
                parent[last] = None
            result = jsonpatch.JsonPatch([operation]).apply(result, in_place=True)
    except (jsonpatch.JsonPatchException, jsonpointer.JsonPointerException, LookupError, TypeError) as error:
        raise RefusedError(422, "Invalid", f"the JSON patch cannot be applied ({type(error).__name__})") from None
    if not isinstance(result, dict):
        raise RefusedError(422, "Invalid", "the JSON patch does not leave an object")
    return result
