"""Defines a controller's standard flags, and validates their values."""

import math
import re
from collections.abc import Callable
from typing import Any

import click

from kit.client.client import BURST
from kit.controller.runner import GRACE_PERIOD
from kit.informers.informer_set import SYNC_TIMEOUT
from kit.manager.command.later_flag import LaterFlag
from kit.manager.election.elector import MOST_SHARDS, LeaderElection
from kit.manager.serving.server import parse_address
from kit.manager.serving.webhooks import WebhookServer
from kit.objects import Kind, LabelSelector, name_problem, namespace_problem, parse_duration


class _Parsed(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    """A flag type that parses its text with a function. The function raises `ValueError` for an invalid value."""

    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except ValueError as error:
            self.fail(str(error), param, ctx)

    def split_envvar_value(self, rv: str) -> list[str]:
        # A value that contains no name is passed on, so that it is refused. Reading it as "all namespaces" would
        # silently widen the controller's scope.
        return rv.replace(",", " ").split() or [rv]


def _text(text: str) -> str:
    if not (text.strip() and text.isprintable()):
        raise ValueError(f"{text!r} is blank, or has characters that cannot be printed")
    return text


def _namespace(text: str) -> str:
    if problem := namespace_problem(text):
        raise ValueError(problem)
    return text


def _lease_name(text: str) -> str:
    if problem := name_problem(text):
        raise ValueError(problem)
    return text


def _selector(text: str) -> LabelSelector:
    return LabelSelector(_text(text))


def _address(text: str) -> str:
    parse_address(text)
    return text


def _positive(text: str) -> float:
    if (seconds := parse_duration(text)) <= 0:
        raise ValueError(f"{text!r} must be above 0")
    return seconds


def _period(text: str) -> float:
    if (seconds := parse_duration(text)) != 0 and seconds < 1:
        raise ValueError(f"{text!r} must be 0, or at least 1s")
    return seconds


def _rate(text: str) -> float:
    if not re.fullmatch(r"-?[0-9]*\.?[0-9]+", text) or math.isinf(float(text)):
        raise ValueError(f"{text!r} is not a number")
    return max(float(text), 0)  # controller-runtime writes "no limit" as -1


NAMESPACE, LEASE_NAME = _Parsed("NAME", _namespace), _Parsed("NAME", _lease_name)
OBJECT_NAME = LEASE_NAME  # most kinds have the same rule for names
ADDRESS = _Parsed("ADDRESS", _address)


def standard_flags(name: str, primary: Kind | None) -> list[Callable[[Any], Any]]:
    """Return a click decorator for each flag.

    Each flag can also be set by an environment variable, such as `<NAME>_LEADER_ELECT` for `--leader-elect`.
    """

    def flag(spelling: str, kind: Any, text: str, *aliases: str, **more: Any) -> Callable[[Any], Any]:
        variable = re.sub(r"\W+", "_", f"{name}{spelling}").upper()
        return click.option(
            spelling, *aliases, type=kind, help=text, envvar=variable, show_envvar=True, show_default=True, **more
        )

    def later_flag(spelling: str, kind: Any, text: str, **more: Any) -> Callable[[Any], Any]:
        return flag(spelling, kind, text, f"kit{spelling[1:]}".replace("-", "_"), cls=LaterFlag, **more)

    def duration(spelling: str, seconds: float, text: str, parse: Callable[[str], float] = _positive) -> Any:
        return flag(spelling, _Parsed("DURATION", parse), text, default=f"{seconds:g}s")

    # As with Go's boolean flags, the value is optional: --leader-elect, or --leader-elect=false.
    optional_value = {"is_flag": False, "flag_value": "true", "default": "false", "metavar": "[true|false]"}
    selector = f"Only {primary and primary.name} objects with these labels. Each selector needs its own election id."
    return [
        flag("--kubeconfig", _Parsed("FILE", _text), "Without it: $KUBECONFIG, ~/.kube/config, the pod's account."),
        flag("--context", _Parsed("NAME", _text), "Without it: the kubeconfig's current context."),
        flag("--namespace", NAMESPACE, "May be repeated. Without it: all namespaces.", "-n", multiple=True),
        *([flag("--selector", _Parsed("SELECTOR", _selector), selector, "-l")] if primary else []),
        flag("--workers", click.IntRange(1, 256), "How many objects are synced at once.", default=4, metavar="N"),
        duration("--resync-period", 0, "Replay the caches this often, as in 10m or 1h30m. 0 is never.", _period),
        flag("--leader-elect", bool, "Work only while holding a Lease.", **optional_value),
        flag(
            "--shards",
            click.IntRange(1, MOST_SHARDS),
            "Above 1: all replicas work, each on its share of this many Leases. It implies --leader-elect.",
            default=1,
            metavar="N",
        ),
        flag("--leader-election-namespace", NAMESPACE, "The Lease's. Without it: the pod's, or the context's."),
        flag("--leader-election-id", LEASE_NAME, "The Lease's name.", default=name),
        duration("--leader-elect-lease-duration", LeaderElection.lease_duration, "How long a standby waits."),
        duration("--leader-elect-renew-deadline", LeaderElection.renew_deadline, "How long a renewal lasts."),
        duration("--leader-elect-retry-period", LeaderElection.retry_period, "How often the leader renews."),
        flag("--metrics-bind-address", ADDRESS, "Serve /metrics there, as in :8080. Without it, or 0: off."),
        flag("--health-probe-bind-address", ADDRESS, "Serve /healthz and /readyz there. Without it, or 0: off."),
        later_flag("--webhook-cert-secret", OBJECT_NAME, "Serve webhooks with a certificate kept in this Secret."),
        later_flag(
            "--webhook-configuration-name", OBJECT_NAME, "Whose caBundles to keep. Without it: the controller's name."
        ),
        flag("--webhook-cert-path", _Parsed("FOLDER", _text), "Serve webhooks with the certificate in this folder."),
        flag("--webhook-cert-name", _Parsed("FILE", _text), "In that folder.", default=WebhookServer.cert_name),
        flag("--webhook-cert-key", _Parsed("FILE", _text), "In that folder.", default=WebhookServer.cert_key),
        flag("--webhook-bind-address", ADDRESS, "Serve webhooks there. 0 is off.", default=WebhookServer.address),
        later_flag("--debug-bind-address", ADDRESS, "Answer `why` there, as in 127.0.0.1:8082. Without it, or 0: off."),
        later_flag(
            "--dry-run",
            bool,
            "Log what would be written, and change nothing in the cluster. A handler's own outside calls still happen.",
            **optional_value,
        ),
        flag("--kube-api-qps", _Parsed("NUMBER", _rate), "Requests a second. 0 is no limit.", default="0"),
        flag(
            "--kube-api-burst", click.IntRange(1, 10**6), "Requests at once, under a limit.", default=BURST, metavar="N"
        ),
        duration("--cache-sync-timeout", SYNC_TIMEOUT, "Exit if the caches take longer to fill."),
        duration(
            "--graceful-shutdown-timeout",
            GRACE_PERIOD,
            "How long a stop waits for running syncs. Negative is no limit.",
            parse_duration,
        ),
        flag(
            "--log-level",
            click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
            "The least level that is logged.",
            default="info",
        ),
        flag("--log-format", click.Choice(["text", "json"]), "json is one object on each line.", default="text"),
    ]
