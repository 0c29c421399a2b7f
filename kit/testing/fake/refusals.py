"""How the fake says no."""

from kit.objects.codec import Json

# A cause's reason, by the words that its message starts with.
_REASONS = {
    "Required value": "FieldValueRequired",
    "Forbidden": "FieldValueForbidden",
    "Duplicate value": "FieldValueDuplicate",
    "Unsupported value": "FieldValueNotSupported",
    "Not found": "FieldValueNotFound",
    "Too long": "FieldValueTooLong",
}


class NotModelledError(AssertionError):
    """The fake cluster was asked for something that it cannot answer as a real one would."""


class RefusedError(Exception):
    """Becomes a response with a Status."""

    def __init__(self, code: int, reason: str, message: str) -> None:
        super().__init__(message)
        self.status: Json = {"apiVersion": "v1", "kind": "Status", "status": "Failure"}
        self.status |= {"code": code, "reason": reason, "message": message}


def invalid(*problems: tuple[str, str], subject: str = "the object") -> RefusedError:
    """Each is a field's path, and what is wrong with it."""
    text = ", ".join(f"{field}: {problem}" for field, problem in problems)
    error = RefusedError(422, "Invalid", f"{subject} is invalid: {f'[{text}]' if len(problems) > 1 else text}")
    causes = [
        {
            "reason": _REASONS.get(problem.partition(":")[0], "FieldValueInvalid"),
            "field": field,
            "message": str(problem),
        }
        for field, problem in problems
    ]
    error.status["details"] = {"causes": causes}
    return error


def subject_of(obj: Json) -> str:
    """How the server names an invalid object, such as `Deployment.apps "web"`."""
    group = obj["apiVersion"].rpartition("/")[0]
    return f'{obj["kind"]}{"." * bool(group)}{group} "{obj["metadata"]["name"]}"'


def conflict(problem: str) -> RefusedError:
    return RefusedError(409, "Conflict", f"Operation cannot be fulfilled: {problem}")


def bad_request(problem: str) -> RefusedError:
    return RefusedError(400, "BadRequest", problem)


def no_such_path() -> RefusedError:
    return RefusedError(404, "NotFound", "the server could not find the requested resource")
