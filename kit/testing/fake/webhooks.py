"""Calls an operator's validating and mutating functions for the fake cluster's writes, in the writer's own thread."""

import json
from collections.abc import Sequence

from kit.manager import AdmissionRequest
from kit.objects import Object
from kit.operator.admission_function import AdmissionFunction
from kit.runtime import is_transient, one_line
from kit.runtime.errors import is_bug
from kit.testing.fake.conversions import through_webhook
from kit.testing.fake.decoding import UnreadableError, decoded
from kit.testing.fake.kinds import Served
from kit.testing.fake.refusals import RefusedError


class RequestAdmission:
    """The admission of one request. A bug in a function is raised to the test, whatever the failure policy is."""

    def __init__(self, functions: Sequence[AdmissionFunction] = (), user: str = "", *, dry_run: bool = False) -> None:
        self._functions = functions
        self._user = user
        self._dry_run = dry_run
        self._warnings: list[str] = []

    @property
    def headers(self) -> dict[str, str]:
        """Those of the response, which carry the functions' warnings."""
        warnings = [f"299 - {json.dumps(each, ensure_ascii=False)}" for each in self._warnings]
        return {"warning": ", ".join(warnings)} if warnings else {}

    def mutated(self, served: Served, new: Object, old: Object | None) -> Object:
        for function in self._matching(served, new, old, mutating=True):
            edited = _in_version(self._call(function, served, new, old), served, served.kind.api_version)
            try:
                new = decoded(edited, served)
            except UnreadableError as error:
                raise RefusedError(500, "InternalError", f"Internal error occurred: {error}") from None
        return new

    def validate(self, served: Served, new: Object, old: Object | None) -> None:
        for function in self._matching(served, new, old, mutating=False):
            self._call(function, served, new, old)

    def _matching(self, served: Served, new: Object, old: Object | None, *, mutating: bool) -> list[AdmissionFunction]:
        return [
            each
            for each in self._functions
            if (each.mutating, f"{each.kind.group}/{each.plural}") == (mutating, served.place)
            and any(each.selector.matches(obj.labels) for obj in (new, old) if obj is not None)
        ]

    def _call(self, function: AdmissionFunction, served: Served, new: Object, old: Object | None) -> Object:
        version = function.kind.api_version
        request = AdmissionRequest(
            "CREATE" if old is None else "UPDATE",
            obj := _in_version(new, served, version),
            None if old is None else _in_version(old, served, version),
            dry_run=self._dry_run,
            user={"username": self._user, "groups": ["system:authenticated"]},
            warnings=self._warnings,
        )
        try:
            function(request)
        except Exception as error:
            if not is_transient(error):
                message = f'admission webhook "{function.name}" denied the request: {one_line(str(error))}'
                raise RefusedError(403, "Forbidden", message) from None
            if is_bug(error):
                raise
            if function.failure_policy == "Fail":
                message = f'Internal error occurred: failed calling webhook "{function.name}": {error}'
                raise RefusedError(500, "InternalError", message) from None
        return obj


def _in_version(obj: Object, served: Served, api_version: str) -> Object:
    converted = through_webhook(obj, served, api_version) if served.needs_webhook else obj | {"apiVersion": api_version}
    return converted.copy()
