"""Turns each write of a `--dry-run` into the API server's dry run, and refuses a request that has no such form."""

import dataclasses
import logging
import re
from typing import NoReturn

from kit.client.transport import Request
from kit.client.witness import current_witness
from kit.objects.codec import Json, decode, encode
from kit.runtime.errors import DryRunError

log = logging.getLogger(__name__)

DRY_RUN = {"dryRun": "All"}
# The server ignores `dryRun` in the query of a DELETE that has a body.
DRY_DELETE: Json = {"dryRun": ["All"]}
_OF_AN_OBJECT = re.compile(r"/apis?/")
# The API server passes these on to a Pod, a Service or a kubelet, which knows nothing of dry runs.
_PASSED_ON = re.compile(r"/api/v1/(namespaces/[^/]+/(pods|services)|nodes)/[^/]+/(proxy|exec|attach|portforward)\b")


def stop_dry_run(step: str) -> NoReturn:
    """End the sync before a step that cannot be tried out. Its record says so, even if the error is caught."""
    stop = DryRunError(step)
    if witness := current_witness.get():
        witness.stopped(stop)
    raise stop


def as_dry_run(request: Request) -> Request:
    path = request.path.partition("?")[0]
    if not _OF_AN_OBJECT.match(path) or _PASSED_ON.match(path):
        stop_dry_run(f"{request.method} {path}")
    if current_witness.get() is None and "dryRun" not in request.query:
        log.info("outside a sync, or in another thread, it would send %s %s", request.method, path)
    body = request.body
    if request.method == "DELETE" and body:
        body = encode(decode(body) | DRY_DELETE)
    return dataclasses.replace(request, query={**request.query, **DRY_RUN}, body=body)
