"""Imports run one way, as the development page says."""

import ast
import re
from pathlib import Path

import pytest

import forgetlib

ROOT = Path(forgetlib.__file__).parent
BASE = {"arrays", "errors", "noise", "results", "rounding", "seeds", "text"}
BELOW_CONVEX = {"privacy", "audit", "data", "measure", "theory"}
EXPERIMENTS = BELOW_CONVEX | {"convex", "deep"}
RESULTS = EXPERIMENTS | {"verdict"}
MAY_IMPORT = dict.fromkeys([*BASE, "__init__", "privacy", "audit"], frozenset()) | {
    "data": {"measure"},
    "measure": {"privacy"},
    "theory": {"privacy"},
    "convex": BELOW_CONVEX,
    "deep": {"data", "measure", "privacy", "torch"},
    "estimators": {"privacy", "convex"},
    "verdict": EXPERIMENTS,
    "plots": RESULTS,
    "notebooks": {"plots"},
    "cli": RESULTS | {"plots", "notebooks", "forgetbook"},
}

# Within deep, each layer imports only its own and earlier ones. The first three need no PyTorch.
DEEP_LAYERS = [
    {"recipe"},
    {"study"},
    {"studies", "records"},
    {"cost", "seeding", "networks"},
    {"examples"},
    {"task"},
    {"training", "images"},
    {"methods", "muon"},
    {"engine"},
    {"own_code", "own_set"},
    {"__init__"},
]


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for top, *rest in ((prefix + alias.name).split(".") for alias in node.names):
                if top in ("torch", "forgetbook"):
                    yield top
                elif top == "forgetlib" and rest:
                    yield rest[0]


def part_of(path):
    return path.relative_to(ROOT).parts[0].removesuffix(".py")


@pytest.mark.parametrize("part", sorted({part_of(path) for path in ROOT.rglob("*.py")}))
def test_a_part_imports_only_what_lies_below_it(part):
    files = [path for path in ROOT.rglob("*.py") if part_of(path) == part]
    used = {name for path in files for name in imported_parts(path)}
    assert used - BASE - {part} <= MAY_IMPORT[part]


def test_only_the_commands_that_run_the_book_import_forgetbook():
    reaching = [path for path in ROOT.rglob("*.py") if "forgetbook" in imported_parts(path)]
    assert reaching == [ROOT / "cli" / "book.py"]


def test_imports_inside_deep_run_one_way_and_records_need_no_pytorch():
    layer = {name: index for index, names in enumerate(DEEP_LAYERS) for name in names}
    for path in (ROOT / "deep").rglob("*.py"):
        own = path.relative_to(ROOT / "deep").parts[0].removesuffix(".py")
        used = set(re.findall(r"from forgetlib\.deep\.(\w+)", path.read_text(encoding="utf-8")))
        assert all(layer[name] < layer[own] for name in used - {own}), path
        assert layer[own] > 2 or "torch" not in set(imported_parts(path)), path
