import pytest

from scripts.public_api import SNAPSHOT, broken, surface


def test_what_was_promised_still_holds():
    assert broken(SNAPSHOT.read_text().splitlines(), surface()) == []


def test_nothing_becomes_public_unnoticed():
    assert set(surface()) <= set(SNAPSHOT.read_text().splitlines()), "if it is meant to: python -m scripts.public_api"


@pytest.mark.parametrize(
    ("now", "holds"),
    [
        ("f(a, b=1, c=2, *, d=None, e=3)", True),
        ("f(a=0, b=1, d=None)", True),
        ("g(a, b=1, *, d=None)", False),
        ("f", False),
        ("f(x, b=1, *, d=None)", False),
        ("f(a, /, b=1, *, d=None)", False),
        ("f(a, b=2, *, d=None)", False),
        ("f(a, b, *, d=None)", False),
        ("f(a, c=2, b=1, *, d=None)", False),
        ("f(a, *, b=1, d=None)", False),
        ("f(a, b=1)", False),
        ("f(a, b=1, *, d=None, e)", False),
    ],
)
def test_a_function_may_only_gain_optional_parameters(now, holds):
    assert (broken(["f(a, b=1, *, d=None)"], [now]) == []) is holds
