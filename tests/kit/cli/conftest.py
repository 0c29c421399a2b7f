import pytest

from tests.support.kinds import ROOT


@pytest.fixture(autouse=True)
def _subprocesses_import_this_checkout(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
