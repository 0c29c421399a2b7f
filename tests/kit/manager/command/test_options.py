import gc
import signal
import sys

import click
import pytest
from click.testing import CliRunner

from kit import Client, manager_options
from kit.manager import LeaderElection, WebhookServer
from kit.runtime import RunError
from tests.support.kinds import THING

SETTINGS = {
    "kubeconfig": "file",
    "context": "east",
    "namespace": "a",
    "selector": "team=red",
    "workers": "7",
    "resync-period": "1h30m",
    "leader-election-namespace": "locks",
    "leader-election-id": "red",
    "leader-elect-lease-duration": "1m",
    "leader-elect-renew-deadline": "40s",
    "leader-elect-retry-period": "1500ms",
    "metrics-bind-address": ":8080",
    "health-probe-bind-address": "[::1]:8081",
    "webhook-cert-path": "certs",
    "webhook-cert-name": "a.crt",
    "webhook-cert-key": "a.key",
    "webhook-bind-address": ":443",
    "debug-bind-address": "127.0.0.1:8082",
    "dry-run": "true",
    "kube-api-qps": "2.5",
    "kube-api-burst": "9",
    "cache-sync-timeout": "5m",
    "graceful-shutdown-timeout": "-1s",
    "log-level": "debug",
    "log-format": "json",
}


@pytest.fixture
def made(mocker):
    """What the flags are turned into."""
    made = mocker.Mock()
    mocker.patch.object(Client, "from_kubeconfig", made.client)
    for name in ("InformerFactory", "Manager", "configure_logging"):
        mocker.patch(f"kit.manager.command.options.{name}", getattr(made, name))
    return made


def invoke(*arguments, env=None, body=lambda manager: None, **options):
    @click.command()
    @click.option("--colour", default="red")
    @manager_options("my.painter", **options)
    def main(manager, colour):
        body(manager)
        print(colour)

    return CliRunner().invoke(main, arguments, env=env)


@pytest.mark.parametrize("way", ["flags", "environment"])
def test_each_setting_is_a_flag_and_a_variable(made, way):
    if way == "flags":
        flags = [f"--{name}={value}" for name, value in SETTINGS.items()]
        done = invoke(*flags, "--leader-elect", "-n", "b", primary=THING, env={"MY_PAINTER_WORKERS": "1"})
    else:
        settings = SETTINGS | {"leader-elect": "true", "namespace": "a, b"}
        done = invoke(
            primary=THING,
            env={f"MY_PAINTER_{name.upper().replace('-', '_')}": value for name, value in settings.items()},
        )

    assert (done.exit_code, done.output) == (0, "red\n")
    assert made.configure_logging.call_args.args == ("debug", "json")
    made.client.assert_called_once_with("file", context="east", qps=2.5, burst=9)
    informers = made.InformerFactory.call_args.kwargs
    assert (informers["namespace"], informers["resync_period"]) == (("a", "b"), 5400)
    assert str(informers["label_selectors"][THING]) == "team=red"
    assert made.Manager.call_args.kwargs == {
        "leader_election": LeaderElection(
            "red", namespace="locks", lease_duration=60, renew_deadline=40, retry_period=1.5
        ),
        "metrics_address": ":8080",
        "health_probe_address": "[::1]:8081",
        "webhook_server": WebhookServer("certs", address=":443", cert_name="a.crt", cert_key="a.key"),
        "workers": 7,
        "grace_period": None,
        "cache_sync_timeout": 300,
        "debug_address": "127.0.0.1:8082",
        "dry_run": True,
    }


def test_by_default_nothing_listens_and_nobody_is_elected(made):
    invoke(env={"NAMESPACE": "set for another purpose"})

    given = made.Manager.call_args.kwargs
    names = ("leader_election", "metrics_address", "health_probe_address", "webhook_server", "debug_address")
    assert [given[each] for each in names] == [None] * 5
    assert given["dry_run"] is False
    assert made.InformerFactory.call_args.kwargs["namespace"] is None


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("order", [list, reversed], ids=["declared above", "declared below"])
def test_a_programs_own_flag_keeps_its_meaning_when_the_kit_gains_one_of_that_name(made, order):
    def main(manager, **given):
        print(given)

    own = click.option("--dry-run", is_flag=True, help="Mine.")
    for decorate in order([manager_options("painter"), own]):
        main = decorate(main)
    command = click.command()(main)

    done = CliRunner().invoke(command, ["--dry-run"], env={"PAINTER_DRY_RUN": "whatever"})

    assert (done.output, made.Manager.call_args.kwargs["dry_run"]) == ("{'dry_run': True}\n", False)
    assert CliRunner().invoke(command, ["--help"]).output.count("--dry-run") == 1


def test_the_lease_is_named_after_the_command(made):
    invoke("--leader-elect")

    assert made.Manager.call_args.kwargs["leader_election"] == LeaderElection("my.painter")


@pytest.mark.parametrize("done", [lambda: invoke("--selector=a=b"), lambda: invoke(env={"MY_PAINTER_NAMESPACE": ","})])
def test_a_scope_that_would_be_ignored_is_refused(made, done):
    assert done().exit_code == 2


@pytest.mark.parametrize(("error", "traceback"), [(RunError("lost"), False), (KeyError("bug"), True)])
def test_a_failure_is_the_last_log_line_and_status_1(made, mocker, caplog, error, traceback):
    mocker.patch("os._exit")

    done = invoke(body=mocker.Mock(side_effect=error))

    assert (done.exit_code, caplog.messages[-1][:9], bool(caplog.records[-1].exc_info)) == (1, "exiting: ", traceback)


@pytest.mark.parametrize(("value", "elected"), [("true", True), ("false", False)])
def test_leader_elect_takes_a_value_as_in_go(made, value, elected):
    invoke(f"--leader-elect={value}")

    assert bool(made.Manager.call_args.kwargs["leader_election"]) == elected


def test_a_signal_before_the_manager_runs_is_a_clean_exit(made):
    done = invoke(body=lambda manager: signal.raise_signal(signal.SIGTERM))

    assert (done.exit_code, done.output) == (0, "")


def test_shards_imply_an_election_and_refuse_to_go_without(made):
    invoke("--shards=4")

    assert made.Manager.call_args.kwargs["leader_election"] == LeaderElection("my.painter", shards=4)
    assert "cannot go with --leader-elect=false" in invoke("--shards=4", "--leader-elect=false").output


def test_the_interpreter_is_set_for_short_pauses_only_while_the_command_runs(made):
    def settings():
        return sys.getswitchinterval(), gc.get_freeze_count() > 0

    during = []
    invoke(body=lambda manager: during.append(settings()))

    assert (during, settings()) == ([(0.001, True)], (0.005, False))
