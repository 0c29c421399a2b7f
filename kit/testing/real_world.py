"""A world on a real API server. The controller is still stepped by the test, on a fake clock."""

import dataclasses
import functools
import secrets
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from typing import Any

from kit.client import Client, Request, Response
from kit.client.core import fetch
from kit.kinds import POD
from kit.objects import Kind, Object
from kit.objects.access import CLUSTER_ROLE
from kit.objects.codec import Json, decode, encode
from kit.objects.models import kind_of
from kit.objects.object import as_object
from kit.operator import Operator
from kit.operator.admission_function import AdmissionFunction
from kit.runtime import KindNotServedError, NotFoundError
from kit.runtime.facade import core_of
from kit.testing.accounts import binding_for, is_allowed
from kit.testing.calls import Call, verbs_checked
from kit.testing.clock import FakeClock
from kit.testing.control_plane import ControlPlane, ensure_garbage_collector
from kit.testing.fake.pods import PodAnswers
from kit.testing.fake.writes import GC_FINALIZERS
from kit.testing.interceptor import Interceptor, Send, refusal
from kit.testing.patient_stream import ListVersions, PatientInformers, PatientStream
from kit.testing.real_admission import RealAdmission
from kit.testing.real_namespaces import NAMESPACE, RealNamespaces, remove
from kit.testing.waiting import wait_for
from kit.testing.workloads.faults import Workloads
from kit.testing.workloads.on_real import RealStandIns
from kit.testing.world import Built, World

MOST_ROUNDS = 1000  # in one settle


class RealWorld(World):
    """In a new namespace. Use it as a context manager, which cleans up.

    Its informers watch only that namespace, until the test adds an `Operator` or names another namespace. The world
    then restarts its controllers, and "all namespaces" means its own and those that were made through the world.
    """

    def __init__(self, plane: ControlPlane) -> None:
        self.plane = plane
        self._admin = plane.client()
        self._made: dict[str, Object] = {}  # by uid
        self._has_several = False  # whether the test uses several namespaces
        self._answers: PodAnswers | None = None
        self._real_stand_ins: RealStandIns | None = None
        self._account: Object | None = None  # the controller's, after `restrict_to`
        self._versions = ListVersions()
        self._clean_up = ExitStack()
        self._namespaces = RealNamespaces(self._admin)
        self._clean_up.callback(self._admin.close)
        self._clean_up.callback(self._namespaces.remove_all)
        self._clean_up.callback(self._remove_strays)
        user = Client(Interceptor(self._admin.transport, functools.partial(self._on_the_way, narrowed=False)))
        self._controller = Interceptor(self._admin.transport, functools.partial(self._on_the_way, narrowed=True))
        super().__init__(user, self._namespaces.own, FakeClock(start=int(time.time())), self._controller)

    def install(self, *crds: Mapping[str, Any]) -> None:
        self.plane.install(*crds)

    def add(self, build: Callable[..., Built], *, outside: object = None) -> None:
        if isinstance(build, Operator):
            self._use_several()
        super().add(build, outside=outside)

    def new(self, kind: Kind | type, name: str, *, namespace: str | None = None, **fields: Any) -> Object:
        """`default`, which manifests often name, stands for its own namespace."""
        kind = kind_of(kind)
        if self._has_several and kind == NAMESPACE and name == "default":
            name = self.namespace
        obj = super().new(kind, name, namespace=None if namespace == "default" else namespace, **fields)
        if obj.namespace and self._namespaces.is_foreign(obj.namespace):
            raise ValueError(
                f"{kind.name} {namespace}/{name}: the namespace {namespace} was not made through this real world, "
                "so the controller cannot see into it; use another name, and create that Namespace in the test"
            )
        if obj.namespace not in ("", self.namespace):
            self._use_several()
        return obj

    def restrict_to(self, role: Mapping[str, Any]) -> None:
        """From now on, the controller's requests have only the rights of this ClusterRole, also after a restart.

        The test's own calls keep an administrator's rights. A watch that is already open goes on, so call this first.
        """
        given = as_object(role)
        if given.get("kind") != CLUSTER_ROLE.name:
            raise ValueError(f"restrict_to takes a ClusterRole, but the kind of this object is {given.get('kind')!r}")
        # A name of its own, because the authorizer would go on using an earlier role of the same name for a moment.
        name = f"{self.namespace}-{secrets.token_hex(4)}"
        copy = CLUSTER_ROLE.new(name, rules=given.get("rules") or [])
        self._account = account = Kind("v1", "ServiceAccount").new(name, namespace="default")
        for each in (copy, account, binding_for(account, copy)):
            self._clean_up.callback(self._admin.delete, each)
        client = Client.from_kubeconfig(self.plane.service_account(name, role=copy))
        self._clean_up.callback(client.close)
        self._controller.inner = client.transport

    def settle(self) -> None:
        """It also empties deleted namespaces, lets unused claims go, and waits for the real controllers."""
        __tracebackhide__ = True
        with self._versions.remembered():
            self._settle()

    def _settle(self) -> None:
        __tracebackhide__ = True
        super().settle()
        # The collector works by itself, so the controller must get a turn after the last look for garbage.
        for _ in range(MOST_ROUNDS):
            changes, seen = self._workload_changes(), len(self._calls)
            if stand_ins := self._real_stand_ins:
                stand_ins.wait_for_controllers()
                self._made |= {uid: obj for uid, obj in stand_ins.view.by_uid.items() if obj.namespace}
            self._wait_for_collector()
            has_collected = self._namespaces.collect() | (not stand_ins and self._namespaces.release_claims())
            super().settle()
            has_written = any(each.is_write for each in self._calls[seen:])
            if not (has_collected or has_written or changes != self._workload_changes()):
                return
        raise AssertionError(f"the cluster is still changing after {MOST_ROUNDS} turns. {self._last_writes(0)}")

    def __exit__(self, *details: Any) -> None:
        self._clean_up.close()
        super().__exit__(*details)

    def _admit_with(self, functions: list[AdmissionFunction]) -> None:
        RealAdmission(self._admin, core_of(self.plane).webhooks, self._clean_up).register(functions)

    def _new_informers(self) -> PatientInformers:
        return PatientInformers(self.client, None if self._has_several else self.namespace, self._versions)

    def _workloads(self) -> Workloads:
        if self._real_stand_ins is None:
            self._real_stand_ins = RealStandIns(self.plane, self._admin, self._namespaces.names, self.clock)
            self._clean_up.callback(self._real_stand_ins.close)
        return self._real_stand_ins.workloads

    def _stand_ins(self) -> RealStandIns | None:
        return self._real_stand_ins

    def _workload_changes(self) -> int:
        return self._real_stand_ins.changes if self._real_stand_ins else 0

    def _use_several(self) -> None:
        if not self._has_several:
            self._has_several = True
            self.restart()

    def _remove_strays(self) -> None:
        """Remove what was made outside the world's namespaces, where other tests would see it."""
        for obj in self._made.values():
            if obj.kind != NAMESPACE and obj.namespace not in self._namespaces.names:
                remove(self._admin, obj)

    def _on_the_way(self, call: Call, request: Request, send: Send, *, narrowed: bool) -> Response:
        """If `narrowed`, a list or a watch of all namespaces shows only the world's."""
        narrowed = narrowed and self._has_several and not call.namespace
        if self._answers is not None and self._answers.handles(call):
            return self._answer(self._answers, call, request)
        if call.verb == "watch":
            return self._watch(call, request, send, narrowed=narrowed)
        if (call.verb, call.resource) == ("delete", "namespaces"):
            return self._namespaces.delete(call.name, request, send)
        response = send(request)
        if _is_owners_kind_unknown(response):
            response = wait_for(lambda: _sent_again(request, send), "the API server to learn of a new CRD", timeout=90)
        if narrowed and call.verb == "list" and response.status == 200:
            page = decode(response.body)
            page["items"] = [each for each in page["items"] or () if self._namespaces.shows(call.resource, each)]
            return dataclasses.replace(response, body=encode(page))
        is_made = response.status == 201 and "/" not in call.resource and "dryRun" not in request.query
        if is_made and (obj := Object(decode(response.body))).uid:
            self._made[obj.uid] = obj
            if obj.kind == NAMESPACE:
                self._namespaces.add(obj)
                if self._real_stand_ins:
                    self._real_stand_ins.admit(obj.name)
        return response

    def _pod_answers(self) -> PodAnswers:
        self._answers = self._answers or PodAnswers()
        return self._answers

    def _answer(self, answers: PodAnswers, call: Call, request: Request) -> Response:
        """No kubelet runs, so the request is not sent. The server's authorizer is asked about it instead."""
        for verb in verbs_checked(call):
            if self._account and not is_allowed(self._admin, self._account, verb, "", call.resource, call.namespace):
                return refusal(403, f"the controller's role does not allow {verb} on {call.resource}")
        return answers.answer(call, request, fetch(self._admin, POD.new(call.name, namespace=call.namespace)))

    def _watch(self, call: Call, request: Request, send: Send, *, narrowed: bool) -> Response:
        response = send(dataclasses.replace(request, query={**request.query, "timeoutSeconds": "86400"}))
        if response.stream is None:
            return response
        self._clean_up.callback(response.stream.close)

        def shows(obj: Json) -> bool:
            return not narrowed or self._namespaces.shows(call.resource, obj)

        paths = self._paths_within(request.path) if narrowed else lambda: [request.path]
        stream = PatientStream(response.stream, self._admin, request, paths, shows, self._versions)
        return dataclasses.replace(response, stream=stream)

    def _paths_within(self, collection: str) -> Callable[[], list[str]]:
        """Where to list the world's part of a collection. A list of the whole would get slower with each test."""
        root, _, plural = collection.rpartition("/")
        resources = decode(self._admin.request("GET", root))["resources"]
        if not any(each["name"] == plural and each["namespaced"] for each in resources):
            return lambda: [collection]
        return lambda: [f"{root}/namespaces/{name}/{plural}" for name in self._namespaces.names]

    def _wait_for_collector(self) -> None:
        if self._has_garbage():
            ensure_garbage_collector(self.plane)
            wait_for(lambda: not self._has_garbage(), "the garbage collector")

    def _has_garbage(self) -> bool:
        places = dict.fromkeys((obj.kind, obj.namespace) for obj in self._made.values())
        live: dict[str, Object] = {}
        for kind, namespace in places:
            with suppress(NotFoundError, KindNotServedError):  # the test may have deleted a CRD
                live |= {obj.uid: obj for obj in self._admin.list(kind, namespace=namespace, metadata_only=True)}

        def is_going(uid: str) -> bool:
            finalizers = live[uid].metadata.get("finalizers", ()) if uid in live and live[uid].deleting else ()
            return uid in self._made if uid not in live else not set(finalizers).isdisjoint(GC_FINALIZERS.values())

        def is_unblocked(obj: Object) -> bool:
            references = (each for other in live.values() for each in other.owner_references)
            return is_going(obj.uid) and not any(each["uid"] == obj.uid for each in references)

        return any(
            is_unblocked(obj) if obj.deleting else any(is_going(each["uid"]) for each in obj.owner_references)
            for obj in live.values()
        )


def _is_owners_kind_unknown(response: Response) -> bool:
    """The admission plugin that checks owner references looks for new kinds only twice a minute."""
    return response.status == 403 and b"cannot find RESTMapping" in response.body


def _sent_again(request: Request, send: Send) -> Response | None:
    return None if _is_owners_kind_unknown(response := send(request)) else response
