"""The same random calls, to the fake and to the real API server. $RANDOM_CALLS=2000 searches further."""

import os

import pytest
from hypothesis import Phase, note, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

from kit.client import Request
from kit.client.core import APPLY_PATCH
from kit.client.sender import parse_reply
from kit.objects.codec import encode
from kit.runtime import NotFoundError
from kit.runtime.facade import core_of
from tests.support.kinds import CONFIG_MAP
from tests.support.rich import RICH
from tests.support.twins import NO_UID, Twins


def of(*values):
    return st.sampled_from(values)


def some(**fields):
    """One to three of the fields, so that most objects are valid and managers meet on the same ones."""
    chosen = st.lists(of(*fields), min_size=0, max_size=3, unique=True)
    return chosen.flatmap(lambda names: st.fixed_dictionaries({name: fields[name] for name in names}))


def rarely(usual, *wrong):
    return of(*range(12)).flatmap(lambda dice: of(*wrong) if dice == 11 else usual)


TEXT = of("x", "y", "")
TEXTS = st.dictionaries(of("a", "b"), TEXT)
FREE = st.dictionaries(of("a", "b"), TEXT | TEXTS | of(1, [1], [{"a": 1}]))
PORT = st.fixed_dictionaries({"port": of(1, 2, 3)}, optional={"protocol": of("TCP", "UDP"), "name": TEXT})
SPEC = some(
    replicas=rarely(of(0, 1, 2), -1, 10, "1", 1.5),
    mode=rarely(of("fast", "slow"), "other", None),
    word=rarely(of("a", "abc"), "", "abcd", "A", "a\n"),
    inner=rarely(some(a=TEXT, b=of(1, 7)), {"unknown": 1}, "text", None),
    texts=rarely(TEXTS, {"a": "", "b": "", "c": ""}, {"a": 1}),
    groups=st.dictionaries(of("a", "b"), TEXTS),
    free=FREE,
    whole=FREE,
    order=st.lists(TEXT, max_size=3),
    tags=rarely(st.lists(of(*"abcd"), unique=True), ["a", "a"]),
    ports=rarely(st.lists(PORT, max_size=3, unique_by=lambda port: port["port"]), [{"name": "x"}]),
)
NOTE = st.fixed_dictionaries({"type": of("A", "B")}, optional={"text": TEXT})
STATUS = some(replicas=of(0, 1), phase=rarely(TEXT, 1), notes=st.lists(NOTE, unique_by=lambda note: note["type"]))
METADATA = some(
    labels=rarely(TEXTS, {"a b": "x"}, {"a": 1}),
    annotations=TEXTS,
    finalizers=rarely(st.lists(of("test.example/a", "test.example/b"), unique=True), ["plain"]),
)
CONTENT = {
    RICH: st.fixed_dictionaries({"spec": SPEC}, optional={"metadata": METADATA, "status": STATUS}),
    CONFIG_MAP: some(metadata=METADATA, data=rarely(TEXTS, {"a b": ""}, {"a": 1}), immutable=rarely(of(False), True)),
}
KIND = of(RICH, RICH, RICH, CONFIG_MAP)
BODY = KIND.flatmap(lambda kind: st.tuples(st.just(kind), CONTENT[kind]))
NAME = of("a", "a", "b")
MANAGER = of("one", "two")
SUBRESOURCE = of(None, None, "status")
PRECONDITION = rarely(of(None, None, "current"), "stale", "other uid")
PATHS = ["/spec", "/spec/mode", "/spec/tags/0", "/spec/tags/-", "/spec/free/a", "/metadata/labels", "/data/a"]
OPERATION = st.fixed_dictionaries(
    {"op": of("add", "remove", "replace", "test"), "path": of(*PATHS), "value": of("fast", "a", {})}
)


def usable(body, subresource):
    """The part that the write ignores is kept valid: a wrong type there makes the server drop all `managedFields`."""
    kind, content = body
    ignored, valid = ("spec", {"mode": "fast"}) if subresource else ("status", {"phase": "ignored"})
    return kind, content | ({ignored: valid} if ignored in content else {})


class Machine(RuleBasedStateMachine):
    real_client = None

    def __init__(self):
        super().__init__()
        self.twins = Twins(self.real_client)
        self.began = {side: side.list(RICH).resource_version for side in (self.twins.fake, self.twins.real)}

    def write(self, kind, name, precondition, send):
        """`send` gets a side and the metadata to send. Whether the version moved is part of the answer."""

        def call(side):
            try:
                before = side.get(kind, name).metadata
            except NotFoundError:
                before = {}
            current = {key: before[key] for key in ("uid", "resourceVersion") if key in before}
            given = {"current": current, "stale": {"resourceVersion": "1"}, "other uid": {"uid": NO_UID}}
            if side is self.twins.real:
                note(f"before: {before and side.plain(side.get(kind, name))}")
            reply = send(side, given.get(precondition, {}))
            return reply, isinstance(reply, dict) and reply["metadata"]["resourceVersion"] == current.get(
                "resourceVersion"
            )

        self.twins.same(call)
        self.twins.same(lambda side: side.list(kind))

    @rule(body=BODY, name=NAME, manager=MANAGER)
    def create(self, body, name, manager):
        kind, content = usable(body, None)
        self.write(
            kind, name, None, lambda side, _: side.client.create(side.new(kind, name, **content), field_manager=manager)
        )

    @rule(body=BODY, name=NAME, manager=MANAGER, subresource=SUBRESOURCE, precondition=PRECONDITION)
    def update(self, body, name, manager, subresource, precondition):
        kind, content = usable(body, subresource)

        def send(side, metadata):
            obj = side.new(kind, name, **content | {"metadata": content.get("metadata", {}) | metadata})
            return side.client.update(obj, subresource=subresource, field_manager=manager)

        self.write(kind, name, precondition or "current", send)

    @rule(body=BODY, name=NAME, manager=MANAGER, subresource=SUBRESOURCE, precondition=PRECONDITION)
    def merge_patch(self, body, name, manager, subresource, precondition):
        kind, content = usable(body, subresource)

        def send(side, metadata):
            patch = content | {"metadata": content.get("metadata", {}) | metadata}
            return side.client.patch(side.new(kind, name), patch, subresource=subresource, field_manager=manager)

        self.write(kind, name, precondition, send)

    @rule(kind=KIND, name=NAME, operations=st.lists(OPERATION, min_size=1, max_size=2))
    def json_patch(self, kind, name, operations):
        self.write(kind, name, None, lambda side, _: side.client.patch(side.new(kind, name), operations, type="json"))

    @rule(body=BODY, name=NAME, manager=MANAGER, subresource=SUBRESOURCE, precondition=PRECONDITION)
    def apply(self, body, name, manager, subresource, precondition):
        # An empty map that the server drops counts as a change there only if the second has changed since.
        kind, content = body[0], {name: value for name, value in body[1].items() if value or name != "data"}
        content["metadata"] = {name: value for name, value in content.get("metadata", {}).items() if value}

        def send(side, metadata):
            # Not `Client.apply`, which would spare the server what is wrong or needless.
            obj = side.new(kind, name, **content | {"metadata": content.get("metadata", {}) | metadata})
            path = side.client.resource(kind).path(side.namespace, name, subresource)
            request = Request("PATCH", path, {"fieldManager": manager, "force": "true"}, encode(obj), APPLY_PATCH)
            return parse_reply(core_of(side.client).sender.send(request).body)

        self.write(kind, name, precondition, send)

    @rule(bodies=st.lists(st.tuples(MANAGER, SPEC), min_size=2, max_size=4))
    def apply_in_turns(self, bodies):
        for manager, spec in bodies:
            self.apply((RICH, {"spec": spec}), "a", manager, None, None)

    @rule(name=NAME, replicas=of(0, 1, 3, 10, -1))
    def scale(self, name, replicas):
        patch = {"spec": {"replicas": replicas}}
        scale = self.twins.same(lambda side: side.get(RICH, name, subresource="scale"))
        if "spec" in scale and scale["spec"].get("replicas", 0) == replicas:
            return  # the server would split an entry of `managedFields` in two
        self.write(
            RICH, name, None, lambda side, _: side.client.patch(side.new(RICH, name), patch, subresource="scale")
        )

    @rule(kind=KIND, name=NAME, precondition=PRECONDITION)
    def delete(self, kind, name, precondition):
        def send(side, metadata):
            obj = side.new(kind, name, metadata=metadata)
            return side.client.delete(obj, resource_version=metadata.get("resourceVersion"))

        self.write(kind, name, precondition, send)

    @rule(
        kind=KIND,
        labels=of(None, "a=x", "a!=x", "!b", "a in (x,y),b"),
        fields=of(None, "metadata.name!=a", "spec.mode=fast", "spec.word=a"),
        metadata_only=st.booleans(),
    )
    def select(self, kind, labels, fields, metadata_only):
        self.twins.same(
            lambda side: side.list(kind, label_selector=labels, field_selector=fields, metadata_only=metadata_only)
        )

    @rule(labels=of(None, "a!=x"))
    def watch_from_the_start(self, labels):
        def call(side):
            end = side.client.create(side.new(RICH, "", metadata={"generateName": "end-"}))
            side.client.delete(end)
            seen = []
            with side.client.watch(
                RICH, resource_version=self.began[side], namespace=side.namespace, label_selector=labels
            ) as watch:
                for event in watch:
                    if event.object.name == end.name:
                        break
                    if event.type != "BOOKMARK" and not event.object.name.startswith("end-"):
                        seen.append(tuple(event))
            return seen

        self.twins.same(call)


@pytest.mark.needs_kubernetes("1.34", "the version that the fake models")
def test_the_fake_answers_as_the_real_server_does(control_plane):
    Machine.real_client = control_plane.client()
    examples = int(os.environ.get("RANDOM_CALLS", 40))

    run_state_machine_as_test(
        Machine, settings=settings(max_examples=examples, stateful_step_count=15, phases=[Phase.generate])
    )
