"""Decides whether an apply would change an object, and remembers what the server made of earlier applies."""

from kit.client.digests import DigestMemory
from kit.client.intent import Intent
from kit.objects import Object
from kit.objects.codec import Json
from kit.objects.managed_fields import applied_fields, is_applied, owned_part
from kit.runtime import Clock

COMPARED = 10_000
# The seconds for which a comparison is kept. Nothing else removes those of objects that have been deleted.
COMPARISON_LIFETIME = 300.0
# The seconds for which a rewrite is believed. It may come from a webhook, which can be changed or removed.
REWRITE_LIFETIME = 600.0


class Comparison:
    def __init__(self, clock: Clock) -> None:
        self._rewritten = DigestMemory(clock, lifetime=REWRITE_LIFETIME)  # "the server stored this for that content"
        # "this content is current at that version"
        self._compared = DigestMemory(clock, most=COMPARED, lifetime=COMPARISON_LIFETIME)

    def is_current(self, intent: Intent, content: Json, live: Object) -> bool:
        key = (live.uid, intent.manager, intent.subresource)
        if live.resource_version and self._compared.holds(key, lambda: [content, live.resource_version]):
            return True
        fields = applied_fields(live, intent.manager, intent.subresource)
        if not is_applied(content, live, fields):
            return self._rewritten.holds(key, lambda: _rewrite(intent, content, live, fields))
        self._compared.note(key, [content, live.resource_version])
        return True

    def note_reply(self, intent: Intent, content: Json, reply: Object) -> None:
        key = (reply.uid, intent.manager, intent.subresource)
        fields = applied_fields(reply, intent.manager, intent.subresource)
        if as_sent := is_applied(content, reply, fields):
            self._compared.note(key, [content, reply.resource_version])  # this write's watch event brings another sync
        self._rewritten.note(key, None if as_sent else _rewrite(intent, content, reply, fields))


def _rewrite(intent: Intent, content: Json, stored: Object, fields: Json) -> object:
    """It includes the owner's state, so that a change of the owner has the content sent again.

    The owner's status is left out where possible, because the sync itself writes that.
    """
    owner = intent.owner or Object()
    state = [owner.generation or owner.resource_version, dict(owner.labels), dict(owner.annotations)]
    return [content, fields, owned_part(stored, fields), state]
