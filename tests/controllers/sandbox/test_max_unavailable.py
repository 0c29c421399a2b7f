import pytest

from controllers.sandbox.max_unavailable import pods_allowed


@pytest.mark.parametrize(
    ("value", "replicas", "allowed"),
    [(0, 9, 0), (12, 9, 12), ("0%", 9, 0), ("20%", 4, 0), ("20%", 14, 2), ("29%", 100, 29), ("150%", 2, 3)],
)
def test_a_number_counts_pods_and_a_percentage_is_rounded_down(value, replicas, allowed):
    assert pods_allowed(value, replicas) == allowed


@pytest.mark.parametrize("value", ["lots", "", "%", -1, "-1%", "2.5%", "20 %", "20%\n", "\u0662%", 1.5, True, None, {}])
def test_any_other_value_is_refused(value):
    with pytest.raises(ValueError, match=r'is neither an integer of 0 or more nor a percentage such as "20%"$'):
        pods_allowed(value, 10)


def test_a_number_in_quotes_gets_a_hint():
    with pytest.raises(ValueError, match=r'^"2" is neither .*; write a number without quotes'):
        pods_allowed("2", 10)
