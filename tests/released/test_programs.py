"""A program written against a release keeps working. Each folder here describes one release."""

import inspect
import json
from pathlib import Path

import pytest

from forgetlib import privacy
from forgetlib.notebooks.execute import read_notebook
from forgetlib.notebooks.locations import chapter_path
from forgetlib.notebooks.parameters import read_parameters
from tests.released import surface


def released(part):
    paths = sorted(Path(__file__).parent.glob(f"*/{part}.json"))
    assert paths
    return [
        pytest.param(key, value, id=f"{path.parent.name}-{key}")
        for path in paths
        for key, value in json.loads(path.read_text()).items()
    ]


def broken_calls(old, new):
    """How a call that fitted the old parameters could fail, or change, under the new ones."""
    by_position = [entry for entry in old if "POSITIONAL" in entry.split()[1]]
    if [e.split()[0] for e in new[: len(by_position)]] != [e.split()[0] for e in by_position]:
        yield "the positional parameters moved"
    yield from (f"lost or changed: {entry}" for entry in old if entry not in new)
    for entry in new:
        _, kind, *default = entry.split()
        if entry not in old and not default and not kind.startswith("VAR"):
            yield f"newly required: {entry}"


def breaks(name, old):
    new = surface.describe(surface.resolve(name))
    for member, parameters in old.items():
        if member not in new:
            yield f"{member} is gone"
        elif member == "(abstract)":
            yield from (
                f"a subclass must now write {m}" for m in set(new[member]) - set(parameters)
            )
        elif parameters is not None:
            yield from (
                f"{member} {fault}" for fault in broken_calls(parameters, new[member] or [])
            )


@pytest.mark.parametrize(("name", "old"), released("names"))
def test_a_name_still_takes_the_same_calls(name, old):
    assert list(breaks(name, old)) == []


@pytest.mark.parametrize(
    ("now", "cause"),
    [
        (lambda *, eps, delta: 0, "lost or changed: epsilon"),
        (lambda *, epsilon, delta=0.1: 0, "lost or changed: delta"),
        (lambda *, epsilon, delta, order: 0, "newly required: order"),
        (lambda *, epsilon, delta, order=2: 0, None),
    ],
)
def test_only_an_added_optional_parameter_passes(monkeypatch, now, cause):
    name = "forgetlib.privacy.exact_kappa"
    old = next(case.values[1] for case in released("names") if case.values[0] == name)
    monkeypatch.setattr(privacy.exact_kappa, "__signature__", inspect.signature(now), raising=False)
    found = " ".join(breaks(name, old))
    assert cause in found if cause else not found


def test_swapped_positions_are_a_break():
    first, second = "a POSITIONAL_OR_KEYWORD", "b POSITIONAL_OR_KEYWORD"
    assert list(broken_calls([first, second], [second, first]))


@pytest.mark.parametrize(("command", "old"), released("commands"))
def test_a_command_keeps_its_flags_and_asks_for_no_more(command, old):
    new = surface.commands()[command]
    for before in old:
        after = next((p for p in new if p["flags"][:1] == before["flags"][:1]), None)
        assert after and set(after["flags"]) >= set(before["flags"]), before
        assert after["repeats"] >= before["repeats"]
        assert before["required"] or after["default"] == before["default"]
    required = [{tuple(p["flags"][:1]) for p in side if p["required"]} for side in (old, new)]
    assert required[1] <= required[0]


@pytest.mark.parametrize(("chapter", "defaults"), released("chapters"))
def test_a_chapter_keeps_its_parameters(chapter, defaults):
    declared = read_parameters(read_notebook(chapter_path(chapter)))
    assert {name: declared[name].parse(value) for name, value in defaults.items()} == defaults


@pytest.fixture(scope="module")
def outputs():
    return surface.outputs()


@pytest.mark.parametrize(("output", "old"), released("outputs"))
def test_an_output_keeps_its_columns_and_keys(outputs, output, old):
    assert set(old) <= set(outputs[output])
    if output.endswith(".csv"):
        assert outputs[output][: len(old)] == old
