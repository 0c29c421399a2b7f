"""Turns the server's refusals into typed errors."""

import re
from urllib.parse import parse_qs

from kit.client.exec_arguments import without_arguments
from kit.client.transport import JSON, Request, Response
from kit.objects.codec import Json, decode
from kit.runtime import ApiError, shortened
from kit.runtime.api_errors import UNCONVERTIBLE, UNTYPEABLE, ForeignRefusalError, error_class

ANYTHING = f"{JSON}, */*"  # the Accept header of a request for something other than objects
_SECRET_PATH = re.compile(r"/api/v1/namespaces/[^/]+/secrets(/|$)")
_HARMLESS = re.compile(
    rf"{UNTYPEABLE}|{UNCONVERTIBLE}|illegal base64 data|\.[\w.-]+: (?:expected (?:string|map|list)|field not declared)"
)
_MESSAGE_LENGTH = 4096
# Callers take these codes as facts: the object is gone, it exists or has changed, or its history is lost.
_FACTS = (404, 409, 410)
_STATUS_KIND = re.compile(rb'"kind"\s*:\s*"Status"')


def error_from_response(request: Request, response: Response) -> ApiError | None:
    """The error that this response stands for, or `None` if the request has succeeded."""
    # A Pod's log or a proxied page can hold anything, so only the HTTP code counts for such a request.
    is_raw = request.accept == ANYTHING
    if request.websocket_protocol:
        return None if response.status < 300 else _refused_handshake(request, response)
    if 200 <= response.status < 300:
        if is_raw or (status := failure_in(response.body)) is None:
            return None
    elif status := _status_in(response.body):
        status["code"] = response.status
    else:
        # From a proxy, or for a path that the server does not know.
        text = " ".join(response.body[:200].decode(errors="replace").split()) or "no explanation"
        if response.status in _FACTS and not is_raw:
            message = (
                f"the response to {request.method} {request.path} is not a Kubernetes Status, and may come from a proxy"
            )
            return ForeignRefusalError(response.status, "", f"{message}: {text}")
        status = {"code": response.status, "message": text}
    if request.body is not None and _SECRET_PATH.match(request.path) and status["code"] in (400, 422, 500):
        status = _without_values(status)
    return error_from_status(status, _retry_after(response))


def _refused_handshake(request: Request, response: Response) -> ApiError:
    """A kubelet refuses in plain text, and any refusal may quote the command that is in the URL."""
    status = _status_in(response.body) or {"message": response.body.decode(errors="replace")}
    query = parse_qs(request.path.partition("?")[2], keep_blank_values=True, errors="surrogateescape")
    message = without_arguments(status.get("message", ""), query.get("command", ())) or "no explanation"
    # Only a 429 shows that nothing has started. A gateway may answer 5xx after it has passed the request on.
    retry_after = _retry_after(response) if response.status == 429 else None
    if response.status in _FACTS and "kind" not in status:
        return ForeignRefusalError(response.status, "", f"a kubelet or a proxy answers: {shortened(message, 200)}")
    kept = {"code": response.status, "reason": status.get("reason", ""), "message": message}
    return error_from_status(kept, retry_after)


def _retry_after(response: Response) -> int | None:
    seconds = response.headers.get("retry-after", "")
    return int(seconds) if seconds.isdecimal() else None


def failure_in(body: bytes) -> Json | None:
    """The Failure Status that came with HTTP 200, if `body` is one. Some proxies and aggregated APIs answer so."""
    # Two searches spare nearly every successful answer a second parse.
    status = _status_in(body) if b'"Failure"' in body and _STATUS_KIND.search(body) else None
    if status is None or status.get("status") != "Failure" or status.get("apiVersion", "v1") != "v1":
        return None
    code = status.get("code")
    return status | {"code": code if isinstance(code, int) and code >= 400 else 500}


def _status_in(body: bytes) -> Json | None:
    try:
        status = decode(body)
    except ValueError:
        return None
    return status if isinstance(status, dict) and status.get("kind") == "Status" else None


def error_from_status(status: Json, retry_after: float | None = None) -> ApiError:
    code, reason = status.get("code") or 500, status.get("reason", "")
    causes = (status.get("details") or {}).get("causes") or ()
    message = shortened(status.get("message", ""), _MESSAGE_LENGTH)  # a refused patch is quoted whole
    return error_class(code, reason)(code, reason, message, causes=causes, retry_after=retry_after)


def _without_values(status: Json) -> Json:
    """The server quotes what it cannot parse, up to the whole patched Secret. Keep just the names of fields."""
    details = status.get("details") or {}
    causes = [{key: cause.get(key, "") for key in ("field", "reason")} for cause in details.get("causes") or ()]
    problems = [f"{cause['field']}: {cause['reason']}" for cause in causes if cause["field"]]
    problems += _HARMLESS.findall(status.get("message", ""))
    message = f"the Secret was refused ({'; '.join(problems) or 'no field is named'}); the details may quote its data"
    return status | {"message": f"{message} and are withheld", "details": {"causes": causes}}
