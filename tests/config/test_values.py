import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcpjax import UsageError
from mcpjax.config.values import Count, Fraction, Positive, read_value


@pytest.mark.parametrize(
    ("text", "kind", "value"),
    [
        ("3e-4", Positive, 0.0003),
        ("5e6", Count, 5_000_000),
        (5e6, Count, 5_000_000),
        ("5_000_000", Count, 5_000_000),
        ("5M", Count, 5_000_000),
        ("1.1M", Count, 1_100_000),
        ("40k", Count, 40_000),
        (np.int64(7), Count, 7),
        ("Off", bool, False),
        (["64", "32"], tuple[Count, ...], (64, 32)),
        ("[64, 32]", tuple[Count, ...], (64, 32)),
        (90, tuple[float, ...], (90.0,)),
    ],
)
def test_reads(text, kind, value):
    read = read_value("key", text, kind)
    assert read == value
    assert type(read) is type(value)


@pytest.mark.parametrize(
    ("text", "kind", "message"),
    [
        ("1.5", Count, "whole number, such as 1 or 2, not 1.5"),
        (0, Count, "at least 1, not 0"),
        (True, Count, "must be a number"),
        ("nan", Positive, "must be a number"),
        ("1e999", Positive, "must be a number"),
        (0.0, Positive, "above 0"),
        (1.01, Fraction, "at most 1"),
        ("maybe", bool, "true or false"),
    ],
)
def test_refuses(text, kind, message):
    with pytest.raises(UsageError, match=f"^key .*{message}"):
        read_value("key", text, kind)


@settings(derandomize=True, database=None, deadline=None)
@given(st.text("0123456789.eE+-_kMnaif, ", max_size=10))
def test_any_text_is_a_count_or_a_usage_error(text):
    try:
        assert read_value("key", text, Count) >= 1
    except UsageError as error:
        assert str(error).startswith("key must be")
