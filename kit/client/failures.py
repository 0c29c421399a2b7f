"""Turns the server's refusals into typed errors."""

import re

from kit.client.transport import Request, Response
from kit.objects.codec import Json, decode
from kit.runtime import ApiError, shortened
from kit.runtime.api_errors import UNCONVERTIBLE, UNTYPEABLE, error_class

_SECRET_PATH = re.compile(r"/api/v1/namespaces/[^/]+/secrets(/|$)")
_HARMLESS = re.compile(
    rf"{UNTYPEABLE}|{UNCONVERTIBLE}|illegal base64 data|\.[\w.-]+: (?:expected (?:string|map|list)|field not declared)"
)
_MESSAGE_LENGTH = 4096


def error_from_response(request: Request, response: Response) -> ApiError:
    try:
        status = decode(response.body)
    except ValueError:
        status = None
    if not isinstance(status, dict) or status.get("kind") != "Status":
        # From a proxy, or for a path that the server does not know.
        status = {"message": " ".join(response.body[:200].decode(errors="replace").split()) or "no explanation"}
    status["code"] = response.status
    if request.body is not None and _SECRET_PATH.match(request.path) and response.status in (400, 422, 500):
        status = _without_values(status)
    retry_after = response.headers.get("retry-after", "")
    return error_from_status(status, int(retry_after) if retry_after.isdecimal() else None)


def error_from_status(status: Json, retry_after: float | None = None) -> ApiError:
    code, reason = status.get("code") or 500, status.get("reason", "")
    causes = (status.get("details") or {}).get("causes") or ()
    message = shortened(status.get("message", ""), _MESSAGE_LENGTH)  # a refused patch is quoted whole
    return error_class(code, reason)(code, reason, message, causes=causes, retry_after=retry_after)


def _without_values(status: Json) -> Json:
    """The server quotes what it cannot parse, up to the whole patched Secret. Keep just the names of fields."""
    details = status.get("details") or {}
    causes = [{key: cause.get(key, "") for key in ("field", "reason")} for cause in details.get("causes") or ()]
    problems = [f"{cause['field']}: {cause['reason']}" for cause in causes]
    problems += _HARMLESS.findall(status.get("message", ""))
    message = f"the Secret was refused ({'; '.join(problems) or 'no field is named'}); the details may quote its data"
    return status | {"message": f"{message} and are withheld", "details": {"causes": causes}}
