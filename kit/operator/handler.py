"""The `ControllerHandler` that runs a controller's function, and does what comes before and after it."""

import functools
import math
from collections.abc import Awaitable
from contextlib import suppress
from typing import cast

from kit.client.apply import Applier
from kit.client.witness import current_witness, note_wait
from kit.controller import ControllerHandler, ControllerKit, Result
from kit.controller.echoes import Echoes
from kit.controller.keys import Keys
from kit.controller.kit import ControllerCore
from kit.controller.records.causes import queue_for_change
from kit.controller.retries import by_urgency, event_of_failure
from kit.controller.sync_witness import SyncWitness
from kit.informers import InformerFactory
from kit.informers.read_tracker import SyncReads
from kit.kinds import SECRET
from kit.objects import Object
from kit.objects.object import qualified_name
from kit.objects.owners import MADE_FOR
from kit.operator.caches import DeclaredCaches
from kit.operator.context import Context
from kit.operator.custom_resource import READY, CustomResource
from kit.operator.declaration import Declaration, Function
from kit.operator.finalizers import Finalizers
from kit.operator.one_sync import ControllerSetup, OneSync, Waiting
from kit.operator.status_report import SYNCED, WAITING, Verdict
from kit.operator.status_shape import StatusShape
from kit.runtime import is_transient
from kit.runtime.api_errors import DeletedMeanwhileError
from kit.runtime.containment import contained
from kit.runtime.errors import DryRunError, MisuseError, dry_run_stop, is_expected, leaves
from kit.runtime.facade import core_of

SOONEST_AFTER_FAILURE = 1.0  # a timer must not make a failing sync loop


def kit_for(declaration: Declaration, informers: InformerFactory, outside: object, role: Object) -> ControllerKit:
    client, kind = informers.client, declaration.kind
    caches = DeclaredCaches(declaration, informers)
    shape = StatusShape(kind) if isinstance(kind, CustomResource) else None
    applier = Applier(core_of(client), client.clock)
    handler = FunctionHandler(ControllerSetup(declaration, client, applier, caches, Echoes(), shape, role, outside))
    kit = ControllerKit(handler, client, informers.informer(kind, sharded=True), caches.controlled_informers())
    handler.attach(cast(ControllerCore, core_of(kit)))
    return kit


class FunctionHandler(ControllerHandler):
    _core: ControllerCore

    def __init__(self, setup: ControllerSetup) -> None:
        self._setup = setup
        self._declaration = declaration = setup.declaration
        self.agent_name, self.kind = declaration.name, declaration.kind
        self._finalizers = Finalizers(setup.client, declaration)

    def attach(self, core: ControllerCore) -> None:
        """Call it once, after the kit has been built."""
        reads, caches, triggers = core_of(self).reads, self._setup.caches, core.subscriptions
        assert reads is not None
        self._core = core
        triggers.echoes = self._setup.echoes
        core.worker.retries.lasting = 0  # Ready turns False at the first failure, so the Warning comes with it
        for informer in caches.read.values():
            reads.watch(informer)
            triggers.follow_crd(informer)
        if SECRET in caches.read:
            triggers.subscribe(caches.read[SECRET], caches.secrets.on_change)

    def on_controlled_object_update(self, obj: Object, /) -> Keys:
        kind, _, key = obj.annotations.get(MADE_FOR, "").partition("/")
        return key if kind == qualified_name(self.kind) and core_of(self.informer).store.uid_of(key) else None

    def sync(self, obj: Object, /) -> Result:
        wake = functools.partial(queue_for_change, self._core.queue, obj.key)
        with SyncReads(self._core.read_tracker, obj.key) as reads:
            sync = OneSync(self._setup, obj, reads, self.recorder, wake)
            if isinstance(witness := current_witness.get(), SyncWitness):
                witness.own_writes, witness.redactor = sync.writes, sync.redactor
            with sync.writes:
                errors = self._finalize(sync) if obj.deleting else self._reconcile(sync)
        timer = None if sync.requeue_after == math.inf else sync.requeue_after
        if not errors:
            return Result(sync.writes.has_changed, timer, event=None)
        if timer is not None and not dry_run_stop(errors):
            self._core.queue.add_after(obj.key, max(timer, SOONEST_AFTER_FAILURE))
        raise ExceptionGroup("the sync failed", errors) if errors[1:] else errors[0]

    def _reconcile(self, sync: OneSync) -> list[Exception]:
        try:
            sync.spec  # noqa: B018 (it raises if the spec does not fit, and then the function is not called)
            sync.obj = self._finalizers.store(sync.obj, sync.children)
        except DeletedMeanwhileError:
            return []
        except Exception as error:
            return self._report(sync, [error], has_returned=False)
        errors, has_returned = self._call(self._declaration.function, sync)
        if has_returned and not errors and sync.waiting_for is None:
            errors = sync.children.prune()
        return self._report(sync, errors, has_returned=has_returned)

    def _finalize(self, sync: OneSync) -> list[Exception]:
        if self._declaration.finalizer is not None and self._finalizers.awaits_function(sync.obj):
            if self._setup.client.is_dry_run:
                return [DryRunError("the finalizer function")]
            errors, _ = self._call(self._declaration.finalizer, sync)
            if errors or sync.waiting_for is not None:
                return self._report(sync, errors, has_returned=False)
        sync.end()
        try:
            self._finalizers.remove(sync.obj, sync.children)
        except Exception as error:
            return self._report(sync, [error], has_returned=False)
        return []

    def _call(self, function: Function, sync: OneSync) -> tuple[list[Exception], bool]:
        """Returns the errors, with those that the function has caught from `apply`, and whether it returned."""
        errors, has_returned = [], False
        try:
            result = function(Context(sync))
            if isinstance(result, Awaitable):
                sync.is_async = True
                result = self._core.worker.awaited(result)
            if result is not None:
                name = getattr(function, "__name__", "the function")
                raise MisuseError(f"{name} must return None; set ctx.status, or call ctx.requeue_after")
            has_returned = True
        except BaseException as raised:
            errors = [contained(each) for each in leaves(raised) if not isinstance(each, Waiting)]
        sync.end()
        if not errors:
            stop = witness.stop if isinstance(witness := current_witness.get(), SyncWitness) else None
            errors = list(filter(None, [stop, *sync.errors, sync.unawaited() if has_returned else None]))
        return errors, has_returned

    def _report(self, sync: OneSync, errors: list[Exception], *, has_returned: bool) -> list[Exception]:
        """Write the status. Returns the errors, with that of the write."""
        sync.end()
        if dry_run_stop(errors):
            return errors  # nothing is known about the status that a real run would write
        errors = by_urgency(errors)
        if errors:
            event = event_of_failure(errors[0])
            ready = Verdict(False, event.reason, event.message)
        elif (waiting_for := sync.waiting_for or sync.deleting_child) is not None:
            ready = Verdict(False, WAITING, waiting_for)
            note_wait(waiting_for)
        else:
            ready = Verdict(True, SYNCED)
        shape = self._setup.status_shape
        if ready.reason == WAITING and not (shape and shape.has_conditions):
            sync.record("Normal", WAITING, ready.message)
        if sync.status is None or not (shape and shape.is_written):
            return errors
        write = functools.partial(sync.status.write, is_complete=has_returned, redact=sync.redactor)
        try:
            write(sync.conditions | {READY: ready}, with_edits=True)
        except DeletedMeanwhileError:
            pass
        except Exception as error:
            errors.append(error)
            if not (is_transient(error) and is_expected(error)):
                # The function's own fields cannot be stored, and Ready must not stay as it was.
                event = event_of_failure(error)
                with suppress(Exception):
                    write(sync.conditions | {READY: Verdict(False, event.reason, event.message)}, with_edits=False)
        return errors
