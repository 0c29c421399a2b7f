"""When tracing starts. The spans themselves are tested against a receiver, in tests/cluster/test_debugging.py."""

import sys

import pytest

from kit.controller.tracing import start_tracing
from kit.runtime.facade import core_of

ENDPOINT = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1"}


@pytest.fixture
def is_traced(build, monkeypatch):
    def is_traced(variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        kit = core_of(build())
        transport = kit.client.transport
        start_tracing([kit], [kit.client])()
        assert (kit.worker.tracer is None) == (core_of(kit.client).sender.transport is transport)
        return kit.worker.tracer is not None

    return is_traced


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, False),
        ({"OTEL_SERVICE_NAME": "shop"}, False),
        (ENDPOINT, True),
        ({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "http://127.0.0.1:1/v1/traces"}, True),
        ({"OTEL_TRACES_EXPORTER": "console"}, True),
        (ENDPOINT | {"OTEL_TRACES_EXPORTER": "none"}, False),
        (ENDPOINT | {"OTEL_SDK_DISABLED": "True"}, False),
    ],
)
def test_the_standard_variables_turn_it_on_and_off(is_traced, variables, expected):
    assert is_traced(variables) == expected


def test_without_the_extra_the_controller_runs_and_says_what_to_install(is_traced, monkeypatch, caplog):
    monkeypatch.delitem(sys.modules, "kit.controller.records.spans", raising=False)
    monkeypatch.setitem(sys.modules, "opentelemetry", None)

    assert not is_traced(ENDPOINT)
    assert "install controller-kit[tracing]" in caplog.text


def test_an_exporter_that_is_not_installed_is_named(is_traced, caplog):
    assert not is_traced(ENDPOINT | {"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"})
    assert "the exporter otlp_proto_grpc is not installed" in caplog.text
