"""How the fake says no."""

from kit.objects.codec import Json


class NotModelledError(AssertionError):
    """The fake cluster was asked for something that it cannot answer as a real one would."""


class RefusedError(Exception):
    """Becomes a response with a Status."""

    def __init__(self, code: int, reason: str, message: str, *, field: str | None = None) -> None:
        super().__init__(message)
        self.status: Json = {"apiVersion": "v1", "kind": "Status", "status": "Failure"}
        self.status |= {"code": code, "reason": reason, "message": message}
        if field:
            self.status["details"] = {"causes": [{"reason": "FieldValueInvalid", "field": field}]}


def invalid(field: str, problem: str) -> RefusedError:
    return RefusedError(422, "Invalid", f"the object is invalid: {field}: {problem}", field=field)


def conflict(problem: str) -> RefusedError:
    return RefusedError(409, "Conflict", f"Operation cannot be fulfilled: {problem}")
