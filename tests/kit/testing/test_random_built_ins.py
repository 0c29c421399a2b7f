"""The same random writes of built-in kinds, to the fake and to the real API server.

$RANDOM_CALLS is the number of sequences for each kind, and $RANDOM_SEED chooses other ones. Run with -s to see counts.
"""

import collections
import contextlib
import copy
import json
import os
import random
import re

import pytest

from kit import Kind
from kit.client import Request
from kit.client.client import PATCH_TYPES
from kit.client.core import APPLY_PATCH
from kit.objects.codec import decode, encode
from kit.objects.patches import merge_patch_between
from kit.runtime import ApiError
from kit.runtime.facade import core_of
from kit.testing import ControlPlane, NotModelledError
from tests.support.built_in_fields import METADATA, SUBJECTS
from tests.support.twins import Twins, assert_same

STEPS = 12
STORAGE_CLASS = Kind("storage.k8s.io/v1", "StorageClass")
BOUND = {"status": {"phase": "Bound", "capacity": {"storage": "1Gi"}}}
ALLOCATED = re.compile(r"\b10\.0\.(?!0\.[15]\b)\d+\.\d+\b|(?<![\w.-])3(?!000[012]\b|2767\b)[012]\d{3}(?![\w.-])")
UID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# Where the fake has words of its own: for the rules of labels, and for what Go's parsers say.
OWN_WORDS = re.compile(r"^metadata\.|^patch$|(labels|annotations|Labels|nodeSelector|topologyKey)$|^data\[\.docker")

pytestmark = [pytest.mark.cluster, pytest.mark.needs_kubernetes("1.34", "the version that the fake models")]


@pytest.fixture(scope="module")
def twins():
    """On a server of its own, where no controller writes to the objects."""
    with ControlPlane() as plane:
        twins = Twins(plane.client())
        for side in (twins.fake, twins.real):
            for name in ("growing", "fixed"):
                side.client.create(STORAGE_CLASS.new(name, provisioner="a", allowVolumeExpansion=name == "growing"))
        yield twins


def wording(cause):
    """Without the server's examples and differences, and without structs, which it prints with Go's field names."""
    field, text = cause.get("field", ""), cause.get("message", "").partition("\n")[0]
    kind, _, rest = text.partition(": ")
    if (OWN_WORDS.search(field) and "`selector`" not in rest) or re.search("a valid label|of label", rest):
        return f"{field}: {cause.get('reason')}"
    if rest.startswith(("{", "[", "null")):
        rest = rest[json.JSONDecoder().raw_decode(rest)[1] :]
    rest = re.sub(r",? \(e\.g\..*|(?<=failed to parse int from x).*", "", rest)
    return ALLOCATED.sub("allocated", UID.sub("uid", f"{field}: {cause.get('reason')}: {kind}: {rest}"))


class Sequence:
    """Random writes to one object."""

    def __init__(self, twins, subject, name, dice):
        self.twins, self.subject, self.name, self.dice = twins, subject, name, dice
        self.fields = subject.fields | METADATA
        # A few fields come up again and again, so that managers meet on them. A Pod's many fields share a few places.
        weights = [0.15 if "template.spec." in path else 1 for path in self.fields]
        self.paths = dice.choices(list(self.fields), weights, k=5)
        self.live = {twins.fake: None, twins.real: None}
        self.wanted = subject.base
        self.story, self.statuses = [], []
        self.was_external = False

    def edits(self):
        chosen = []
        for path in self.dice.sample(self.paths, self.dice.choice((0, 1, 1, 2, 3))):
            usual, wrong = self.fields[path]
            chosen.append(
                (path, self.dice.choice(wrong if wrong and (not usual or self.dice.random() < 0.25) else usual))
            )
        return chosen

    def step(self):
        dice, kind, edits = self.dice, self.subject.kind, self.edits()
        wanted = edited(dice.choice((self.wanted, self.wanted, self.subject.base)), edits)
        manager = {"fieldManager": dice.choice(("one", "two"))}
        verbs = (
            ["create", "apply"]
            if not self.live[self.twins.real]
            else ["apply", "apply", "update", "replace", "merge", "strategic", "other"]
        )
        verb = dice.choice(verbs)
        if verb == "create":
            status = self.send("POST", manager, lambda side: side.new(kind, self.name, **wanted))
        elif verb == "apply":
            status = self.send(
                "PATCH", manager | {"force": "true"}, lambda side: side.new(kind, self.name, **wanted), APPLY_PATCH
            )
        elif verb == "update":
            status = self.send("PUT", manager, lambda side: edited(self.live[side], edits))
        elif verb == "replace":
            status = self.send("PUT", manager, lambda side: side.new(kind, self.name, **wanted))
        elif verb == "other":
            self.rare_step(manager)
            return
        else:
            patch = merge_patch_between(self.wanted, wanted)
            if verb == "strategic" and self.subject.directions and dice.random() < 0.4:
                patch = dice.choice(self.subject.directions)
            status = self.send("PATCH", manager, lambda _: patch, PATCH_TYPES[verb])
        if status == 200:
            self.wanted = wanted
            if kind.name == "PersistentVolumeClaim" and dice.random() < 0.3:
                self.send("PATCH", manager, lambda _: BOUND, PATCH_TYPES["merge"], "status")

    def rare_step(self, manager):
        name = self.subject.kind.name
        if name in ("Deployment", "ReplicaSet", "StatefulSet") and self.dice.random() < 0.6:
            patch = self.dice.choice([{"spec": {"replicas": 7}}, {"status": {"replicas": 2, "readyReplicas": 0}}])
            self.send("PATCH", manager, lambda _: patch, PATCH_TYPES["merge"], "scale" if "spec" in patch else "status")
        elif name not in ("Namespace", "PersistentVolumeClaim"):  # controllers finish the deletion of these
            self.delete()

    def delete(self):
        self.send("DELETE", {}, lambda _: {"propagationPolicy": "Background"})

    def send(self, method, query, body_for, content_type="application/json", subresource=None):
        answers = []
        for side in self.live:  # the fake first, so that the real server gets nothing that the fake does not model
            resource, body = side.client.resource(self.subject.kind), body_for(side)
            path = resource.path(side.namespace, self.name, subresource)
            path = resource.collection_path(side.namespace) if method == "POST" else path
            try:
                reply = core_of(side.client).sender.send(Request(method, path, query, encode(body), content_type))
            except ApiError as error:
                causes = sorted(set(map(wording, error.causes))) if error.status == 422 else []
                answers.append({"status": error.status, "causes": causes, "permanent": error.permanent})
                message = error.message
                continue
            before, message = self.live[side], ""
            self.live[side] = self.read(side) if method == "DELETE" or subresource else decode(reply.body)
            if self.live[side] and self.live[side]["metadata"].get("deletionTimestamp"):
                self.live[side] = self.read(side)
            answers.append({"status": 200, "object": self.comparable(side, before)})
        shown = (
            body | {"metadata": body["metadata"] | {"managedFields": "..."}}
            if "uid" in (body.get("metadata") or ())
            else body
        )
        self.story.append(f"{method} {content_type} {subresource or ''} {query} {json.dumps(shown)}")
        self.story.append(f"  -> {answers[1]['status']} {message[:300]}")
        self.statuses.append(answers[1]["status"])
        try:
            assert_same(*answers)
        except AssertionError as error:
            raise AssertionError("\n".join([*self.story, str(error)])) from None
        return answers[1]["status"]

    def comparable(self, side, before):
        """An address or a port that the server chose is replaced by whether the object had it before."""
        if (obj := self.live[side]) is None:
            return None
        plain = json.loads(re.sub(r"uid-\d+", "uid", json.dumps(side.plain(obj))))
        if obj["kind"] != "Service":
            return plain
        # The server hides this field of an ExternalName Service but keeps it stored. The fake drops it.
        self.was_external |= obj["spec"]["type"] == "ExternalName"
        if self.was_external:
            plain["spec"].pop("internalTrafficPolicy", None)
            del plain["metadata"]["managedFields"]
        earlier = ALLOCATED.findall(json.dumps(before and before["spec"]))
        plain["spec"] = ALLOCATED.sub(lambda found: "kept" if found[0] in earlier else "new", json.dumps(plain["spec"]))
        return plain

    def read(self, side):
        with contextlib.suppress(ApiError):
            return side.get(self.subject.kind, self.name)


def edited(obj, edits):
    obj = copy.deepcopy(obj)
    for path, value in edits:
        *steps, last = path.split(".")
        node = obj
        for step in steps:
            if step == "0":
                node = node[0] if node else {}
            else:
                node = node.setdefault(step, [] if step == "containers" else {})
        if value is None:
            node.pop(last, None)
        else:
            node[last] = copy.deepcopy(value)
    return obj


@pytest.mark.parametrize("subject", SUBJECTS, ids=lambda subject: subject.kind.name)
def test_the_fake_answers_as_the_real_server_does(twins, subject):
    seed, statuses = os.environ.get("RANDOM_SEED", "0"), collections.Counter()
    sequences = int(os.environ.get("RANDOM_CALLS", 4 + min(len(subject.fields), 16)))
    for number in range(sequences):
        sequence = Sequence(twins, subject, f"a{number}", random.Random(f"{seed} {subject.kind.name} {number}"))
        for _ in range(STEPS):
            with contextlib.suppress(NotModelledError):
                sequence.step()
        if subject.kind.name == "Service":
            sequence.delete()  # which frees its address and ports
        statuses.update(sequence.statuses)

    print(f"{subject.kind.name}: {sequences} sequences, {statuses.total()} calls, {dict(statuses)}")
    assert statuses[200] > sequences * STEPS / 4
