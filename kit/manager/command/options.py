"""From the standard flags to a manager, and from its failures to an exit status."""

import functools
import gc
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import click
from click.core import ParameterSource

from kit.client import Client
from kit.controller.stop_signal import handling_signals
from kit.informers import InformerFactory
from kit.manager.command.flags import standard_flags
from kit.manager.command.logs import configure_logging
from kit.manager.election.elector import LeaderElection
from kit.manager.manager import Manager
from kit.manager.serving.server import parse_address
from kit.manager.serving.webhooks import WebhookServer
from kit.objects import Kind
from kit.runtime import CacheSyncError, ConfigError, RunError, one_line

log = logging.getLogger(__name__)

TURN = 0.001  # Python's own is 5 ms


def manager_options(name: str, *, primary: Kind | None = None) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Decorates a click command's function: it gains the standard flags, and gets a `manager` made from them.

    `name` is the default election id, and the prefix of the environment variables. `--selector` is offered if there is
    a `primary` kind for it to narrow. The function of a group is not called when a subcommand is.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def command(*arguments: Any, **given: Any) -> Any:
            if (context := click.get_current_context()).invoked_subcommand is not None:
                _refuse_own_flags(context)
                return None
            level, as_json = given.pop("log_level"), given["log_format"] == "json"
            configure_logging(level, given.pop("log_format"), packages=[function.__module__.partition(".")[0]])
            try:
                with handling_signals(_exit_quietly):
                    manager = _manager(given, primary)
                    with _short_pauses():
                        return function(*arguments, manager=manager, **given)
            except (ConfigError, click.UsageError) as error:
                if as_json:
                    _fail(error)
                raise (
                    error if isinstance(error, click.UsageError) else click.ClickException(one_line(str(error)))
                ) from None
            except (CacheSyncError, RunError) as error:
                _fail(error)
            except (click.ClickException, click.Abort, click.exceptions.Exit):
                raise
            except Exception as error:
                _fail(error, unexpected=True)

        for flag in reversed(standard_flags(name, primary)):
            flag(command)
        return command

    return decorate


@contextmanager
def _short_pauses() -> Iterator[None]:
    """Two settings of the whole process, which a command owns and a `Manager` does not."""
    earlier = sys.getswitchinterval()
    # A change needs the interpreter lock several times on its way, and each time waits for busy workers' turns.
    sys.setswitchinterval(min(earlier, TURN))
    gc.freeze()  # or each full collection would visit all that has been imported
    try:
        yield
    finally:
        gc.unfreeze()
        sys.setswitchinterval(earlier)


def _refuse_own_flags(context: click.Context) -> None:
    """They would do nothing: `--context staging diff` would look at the current context."""
    for option in context.command.params:
        if context.get_parameter_source(option.name or "") is ParameterSource.COMMANDLINE:
            raise click.UsageError(f"put {option.opts[0]} after {context.invoked_subcommand}, if it takes that flag")


def _exit_quietly(number: int) -> None:
    """Until `run` takes over. A container's first process would otherwise not hear a signal at all."""
    sys.exit(0)


def _manager(given: dict[str, Any], primary: Kind | None) -> Manager:
    """Takes the standard flags out of `given`."""
    selectors = {primary: selector} if primary and (selector := given.pop("selector")) else {}
    election = _election(given, narrowed=bool(selectors))
    webhook_server = _webhook_server(given)
    client = Client.from_kubeconfig(
        given.pop("kubeconfig"),
        context=given.pop("context"),
        qps=given.pop("kube_api_qps"),
        burst=given.pop("kube_api_burst"),
    )
    namespaces, period = given.pop("namespace") or None, given.pop("resync_period")
    informers = InformerFactory(client, namespace=namespaces, resync_period=period, label_selectors=selectors)
    grace_period = given.pop("graceful_shutdown_timeout")
    return Manager(
        informers,
        leader_election=election,
        metrics_address=given.pop("metrics_bind_address"),
        health_probe_address=given.pop("health_probe_bind_address"),
        webhook_server=webhook_server,
        workers=given.pop("workers"),
        grace_period=None if grace_period < 0 else grace_period,
        cache_sync_timeout=given.pop("cache_sync_timeout"),
    )


def _election(given: dict[str, Any], *, narrowed: bool) -> LeaderElection | None:
    name, namespace = given.pop("leader_election_id"), given.pop("leader_election_namespace")
    timing = {each: given.pop(f"leader_elect_{each}") for each in ("lease_duration", "renew_deadline", "retry_period")}
    shards = given.pop("shards")
    if not given.pop("leader_elect"):
        if shards == 1:
            return None
        if not _is_default("leader_elect"):
            raise click.UsageError("--shards needs Leases, so it cannot go with --leader-elect=false")
    if narrowed and _is_default("leader_election_id"):
        raise click.UsageError(
            "--selector needs a --leader-election-id of its own: on a shared Lease, only one selector would be served"
        )
    try:
        return LeaderElection(name, namespace=namespace, shards=shards, **timing)
    except ValueError as error:
        raise click.UsageError(f"the --leader-elect-* flags disagree: {error}") from None


def _is_default(flag: str) -> bool:
    return click.get_current_context().get_parameter_source(flag) is ParameterSource.DEFAULT


def _webhook_server(given: dict[str, Any]) -> WebhookServer | None:
    settings = {name: given.pop(f"webhook_{name}") for name in ("cert_path", "cert_name", "cert_key", "bind_address")}
    if parse_address(address := settings.pop("bind_address")) is None:
        return None
    if settings["cert_path"] is not None:
        return WebhookServer(address=address, **settings)
    if address != WebhookServer.address:
        raise click.UsageError("--webhook-bind-address needs --webhook-cert-path: the API server calls only over TLS")
    return None


def _fail(error: Exception, *, unexpected: bool = False) -> NoReturn:
    log.error("exiting: %s", repr(error) if unexpected else error, exc_info=error if unexpected else None)
    status = error.exit_code if isinstance(error, click.UsageError) else 1
    if any(not each.daemon for each in threading.enumerate() if each is not threading.main_thread()):
        # Python would wait for these, and they may go on acting while another replica leads.
        logging.shutdown()
        os._exit(status)
    raise click.exceptions.Exit(status)
