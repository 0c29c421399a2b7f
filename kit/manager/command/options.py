"""Builds a manager from the standard flags, and turns the manager's failures into an exit status."""

import functools
import gc
import logging
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import click
from click.core import ParameterSource

from kit.client import Client
from kit.controller.forced_exit import exit_at_once
from kit.controller.stop_signal import handling_signals
from kit.informers import InformerFactory
from kit.manager.command.flags import standard_flags
from kit.manager.command.logs import configure_logging
from kit.manager.election.elector import LeaderElection
from kit.manager.manager import Manager
from kit.manager.serving.names import secret_name
from kit.manager.serving.server import parse_address
from kit.manager.serving.webhooks import WebhookServer
from kit.objects import Kind, name_problem
from kit.runtime import CacheSyncError, ConfigError, RunError, one_line

log = logging.getLogger(__name__)

SWITCH_INTERVAL = 0.001  # seconds between thread switches; Python's default is 5 ms


def manager_options(name: str, *, primary: Kind | None = None) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Add the standard flags to a click command, and pass its function a `manager` that is built from them.

    `name` is the default leader election id, and the prefix of the environment variables. If `primary` is given, the
    command also has `--selector`, which filters the objects of that kind. If the command is a group, its function is
    not called when a subcommand runs.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def command(*arguments: Any, **given: Any) -> Any:
            if (context := click.get_current_context()).invoked_subcommand is not None:
                _refuse_group_flags(context)
                return None
            level, as_json = given.pop("log_level"), given["log_format"] == "json"
            configure_logging(level, given.pop("log_format"), packages=[function.__module__.partition(".")[0]])
            try:
                with handling_signals(_exit_quietly):
                    manager = _manager(given, primary, name)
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
    """Shorten the pauses that thread switching and garbage collection cause.

    Both settings affect the whole process, so the command changes them and `Manager` does not.
    """
    earlier = sys.getswitchinterval()
    # Handling a change takes the GIL several times, and each time waits for busy workers to use up their interval.
    sys.setswitchinterval(min(earlier, SWITCH_INTERVAL))
    gc.freeze()  # otherwise each full garbage collection would visit every object that the imports created
    try:
        yield
    finally:
        gc.unfreeze()
        sys.setswitchinterval(earlier)


def _refuse_group_flags(context: click.Context) -> None:
    """Refuse a group's flags when a subcommand follows, because they would have no effect.

    For example, `--context staging diff` would use the current context.
    """
    for option in context.command.params:
        if context.get_parameter_source(option.name or "") is ParameterSource.COMMANDLINE:
            raise click.UsageError(f"put {option.opts[0]} after {context.invoked_subcommand}, if it takes that flag")


def _exit_quietly(number: int) -> None:
    """Handle stop signals until `Manager.run` installs its own handlers.

    PID 1 in a container ignores a signal for which it has no handler.
    """
    sys.exit(0)


def _manager(given: dict[str, Any], primary: Kind | None, name: str) -> Manager:
    """Build the manager, and remove the values of the standard flags from `given`."""
    selectors = {primary: selector} if primary and (selector := given.pop("selector")) else {}
    election = _election(given, narrowed=bool(selectors))
    webhook_server = _webhook_server(given, name)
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
        debug_address=given.pop("kit_debug_bind_address"),
        dry_run=bool(given.pop("kit_dry_run")),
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


def _webhook_server(given: dict[str, Any], controller: str) -> WebhookServer | None:
    settings = {name: given.pop(f"webhook_{name}") for name in ("cert_path", "cert_name", "cert_key", "bind_address")}
    secret, configuration = given.pop("kit_webhook_cert_secret"), given.pop("kit_webhook_configuration_name")
    if parse_address(address := settings.pop("bind_address")) is None:
        return None
    if secret is not None:
        if settings["cert_path"] is not None:
            raise click.UsageError("give either --webhook-cert-secret or --webhook-cert-path, and not both")
        if configuration is None and name_problem(controller):
            raise click.UsageError(f"{controller!r} cannot be an object's name, so give --webhook-configuration-name")
        return WebhookServer(address=address, cert_secret=secret, configuration_name=configuration or controller)
    if configuration is not None:
        raise click.UsageError("--webhook-configuration-name has no effect without --webhook-cert-secret")
    if settings["cert_path"] is not None:
        return WebhookServer(address=address, **settings)
    if address != WebhookServer.address:
        raise click.UsageError(
            "--webhook-bind-address needs --webhook-cert-path or --webhook-cert-secret, "
            "because the API server calls only over TLS"
        )
    return None


def require_webhook_server(name: str) -> None:
    """For a command whose webhooks are not optional. Only an explicit `--webhook-bind-address=0` turns them off."""
    given = click.get_current_context().params
    has_certificate = given["kit_webhook_cert_secret"] is not None or given["webhook_cert_path"] is not None
    if not has_certificate and parse_address(given["webhook_bind_address"]) is not None and not given["kit_dry_run"]:
        raise click.UsageError(
            f"{name} has webhooks, which need a certificate. Pass --webhook-cert-secret={secret_name(name)} to have "
            "one made, or --webhook-cert-path for your own. To run without webhooks, pass --webhook-bind-address=0"
        )


def _fail(error: Exception, *, unexpected: bool = False) -> NoReturn:
    log.error("exiting: %s", repr(error) if unexpected else error, exc_info=error if unexpected else None)
    status = error.exit_code if isinstance(error, click.UsageError) else 1
    if any(not each.daemon for each in threading.enumerate() if each is not threading.main_thread()):
        # A normal exit would wait for these threads, and they could keep working while another replica is the leader.
        exit_at_once(status)
    raise click.exceptions.Exit(status)
