"""How the fake says no."""

from kit.objects.codec import Json


class NotModelledError(AssertionError):
    """The fake cluster was asked for something that it cannot answer as a real one would."""


class RefusedError(Exception):
    """Becomes a response with a Status."""

    def __init__(self, code: int, reason: str, message: str) -> None:
        super().__init__(message)
        self.status: Json = {"apiVersion": "v1", "kind": "Status", "status": "Failure"}
        self.status |= {"code": code, "reason": reason, "message": message}


def invalid(*problems: tuple[str, str]) -> RefusedError:
    """Each is a field's path, and what is wrong with it."""
    text = "; ".join(f"{field}: {problem}" for field, problem in problems)
    error = RefusedError(422, "Invalid", f"the object is invalid: {text}")
    causes = [{"reason": _reason(problem), "field": field, "message": str(problem)} for field, problem in problems]
    error.status["details"] = {"causes": causes}
    return error


def _reason(problem: str) -> str:
    """The server's message starts with words that stand for its reason."""
    starts = {"Required value": "Required", "Forbidden": "Forbidden", "Duplicate value": "Duplicate"}
    return f"FieldValue{starts.get(problem.partition(':')[0], 'Invalid')}"


def conflict(problem: str) -> RefusedError:
    return RefusedError(409, "Conflict", f"Operation cannot be fulfilled: {problem}")


def bad_request(problem: str) -> RefusedError:
    return RefusedError(400, "BadRequest", problem)


def no_such_path() -> RefusedError:
    return RefusedError(404, "NotFound", "the server could not find the requested resource")
