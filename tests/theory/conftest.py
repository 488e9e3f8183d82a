import inspect
import textwrap

import pytest

from forgetlib.theory import lower


def _forget_cached_floors():
    lower.pair_floor.cache_clear()
    lower._chains.cache_clear()


@pytest.fixture
def miswrite(monkeypatch):
    """Put a mistake into the source of a library function, for every caller, for one test."""

    def apply(function, right, wrong):
        function = inspect.unwrap(function)
        source = textwrap.dedent(inspect.getsource(function))
        head, quotes, body = source.rpartition('"""')
        assert body.count(right) == 1, f"{right!r} must occur once in {function.__name__}"
        scope = dict(function.__globals__)
        exec(head + quotes + body.replace(right, wrong), scope)
        monkeypatch.setattr(function, "__code__", inspect.unwrap(scope[function.__name__]).__code__)
        _forget_cached_floors()

    yield apply
    _forget_cached_floors()
