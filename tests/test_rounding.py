import math

import numpy as np
import pytest

from forgetlib.rounding import format_down, format_up, round_down, round_up
from forgetlib.seeds import stream


@pytest.mark.parametrize("digits", [1, 3, 4, 9])
def test_the_printed_ends_enclose_the_value_within_one_last_digit(digits):
    rng = stream(0, "rounding")
    for value in rng.choice([-1, 1], 300) * 10 ** rng.uniform(-30, 30, 300):
        low, high = float(format_down(value, digits)), float(format_up(value, digits))
        assert low <= value <= high
        assert high - low <= abs(value) * 10 ** (1 - digits) * (1 + 1e-6)
        assert (low, high) == (round_down(value, digits), round_up(value, digits))


@pytest.mark.parametrize("value", [0, 0.1, 0.3, 1e-5, 125, np.int64(7), np.float64(2.5), math.inf])
def test_a_short_number_is_left_alone(value):
    assert round_down(value) == value == round_up(value)


def test_a_count_too_long_for_a_float_still_rounds_up():
    assert round_up(10**20 + 1) == 1.01e20
