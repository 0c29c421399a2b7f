"""Decodes a ConversionReview, converts its objects, and encodes the response."""

import logging
from typing import Literal

import msgspec

from kit.manager.serving.calls import LimitedCalls
from kit.manager.serving.server import HttpReply
from kit.objects.codec import Json, decode, encode
from kit.objects.crd.conversion import Conversion
from kit.objects.object import Object, qualified_name
from kit.objects.unconverted import UNCONVERTED, why_unconverted
from kit.runtime import Clock, PermanentError, one_line

log = logging.getLogger(__name__)

MOST_CONVERSIONS = 64  # of one kind's reviews at a time
CONVERSION_TIMEOUT = 30.0  # how long the API server waits for a conversion


class _ConversionRequest(msgspec.Struct):
    uid: str
    desired: str = msgspec.field(name="desiredAPIVersion")
    objects: list[Json] | None = None


class _ConversionReview(msgspec.Struct, rename="camel"):
    api_version: Literal["apiextensions.k8s.io/v1"]
    request: _ConversionRequest


class ConversionWebhook:
    """It reads no cache and makes no request, so it can answer before the manager's caches have filled."""

    def __init__(self, conversion: Conversion, clock: Clock | None = None) -> None:
        self._conversions = {qualified_name(conversion.hub): conversion}
        self.path = conversion.path
        self.calls = LimitedCalls(f"the webhook at {self.path}", clock or Clock(), MOST_CONVERSIONS)

    def add(self, conversion: Conversion) -> None:
        """Convert another kind too. Existing CRDs often have one path, such as `/convert`, for all their kinds."""
        self._conversions[qualified_name(conversion.hub)] = conversion

    def answer(self, body: bytes, timeout: float = CONVERSION_TIMEOUT) -> HttpReply:
        """Answer a ConversionReview. A failure also has the status 200, so that the client is told its message."""
        try:
            review = msgspec.convert(decode(body), _ConversionReview)
        except ValueError as error:
            return HttpReply(400, f"not a ConversionReview of apiextensions.k8s.io/v1: {error}\n".encode())
        response: Json = {"uid": review.request.uid, "result": {"status": "Success"}}
        try:
            response["convertedObjects"] = self.calls.call(lambda: self._converted(review.request), timeout)
        except Exception as error:
            log.error("%s", error, exc_info=error.__cause__)
            response["result"] = {"status": "Failure", "message": one_line(str(error))}
        reply = {"apiVersion": review.api_version, "kind": "ConversionReview", "response": response}
        return HttpReply(200, encode(reply), "application/json")

    def _converted(self, request: _ConversionRequest) -> msgspec.Raw:
        converted = [self._convert(Object(each), request.desired) for each in request.objects or ()]
        # The partial objects that the API server converts during an apply have no `managedFields`.
        for obj in (each for each in converted if "managedFields" in each.metadata):
            for problem in filter(None, (why_unconverted(obj.annotations, part) for part in UNCONVERTED)):
                log.warning("%s: %s", obj, one_line(problem))
        return msgspec.Raw(encode(converted))

    def _convert(self, obj: Object, api_version: str) -> Object:
        if (conversion := self._conversions.get(qualified_name(obj.kind))) is None:
            raise PermanentError(f"{self.path} does not convert {obj.kind}")
        return conversion.convert(obj, api_version)
