"""Shorten a bound without making it false.

An upper bound, a noise level that certifies, and an earned epsilon or delta round up. A lower
bound, such as an audit's epsilon, rounds down. A float counts as the shortest decimal that reads
back as it, so 0.1 stays 0.1 either way.
"""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from numbers import Integral


def round_up(value: float, digits: int = 3) -> float:
    """The least number of ``digits`` significant digits that is not below ``value``.

    >>> round_up(3.7301), round_up(0.1), round_up(12498)
    (3.74, 0.1, 12500.0)
    """
    return _rounded(value, digits, ROUND_CEILING)


def round_down(value: float, digits: int = 3) -> float:
    """The largest number of ``digits`` significant digits that is not above ``value``.

    >>> round_down(0.24999)
    0.249
    """
    return _rounded(value, digits, ROUND_FLOOR)


def format_up(value: float, digits: int = 3) -> str:
    """:func:`round_up` as text.

    >>> format_up(0.49981, 4), format_up(30.741, 4), format_up(2.261e-5)
    ('0.4999', '30.75', '2.27e-05')
    """
    return f"{round_up(value, digits):.{max(digits, 6)}g}"


def format_down(value: float, digits: int = 3) -> str:
    """:func:`round_down` as text.

    >>> format_down(1999.9)
    '1990'
    """
    return f"{round_down(value, digits):.{max(digits, 6)}g}"


def _rounded(value: float, digits: int, direction: str) -> float:
    written = str(value) if isinstance(value, Integral) else repr(float(value))
    return float(Context(prec=digits, rounding=direction).create_decimal(written))
