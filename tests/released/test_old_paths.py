"""Old import paths lead to the same objects as the new ones, and cost nothing until used."""

import pickle
import subprocess
import sys
from importlib import import_module

import pytest

from forgetlib import convex, verdict
from forgetlib.convex.certified.certificate import Verification
from forgetlib.moved import HOMES


@pytest.mark.parametrize("old", HOMES)
def test_an_old_module_and_its_homes_import(old):
    assert all(import_module(name).__name__ == name for name in (old, *HOMES[old]))
    assert not hasattr(import_module(old), "never_existed")


def test_each_way_of_importing_finds_the_same_object():
    scope = {}
    exec("from forgetlib.convex.rules import *", scope)
    exec("from forgetlib.verdict import *", scope)
    exec("from forgetlib.convex.certificate import Check", scope)
    assert scope["SGD"] is convex.rules.SGD is convex.SGD
    assert (scope["Arm"], scope["Check"]) == (verdict.Standing, Verification)
    assert pickle.loads(b"cforgetlib.convex.softmax\nSoftmax\n.") is convex.Softmax


def test_the_library_loads_no_chapter_code():
    script = (
        "import sys, forgetlib.cli, forgetlib.deep, forgetlib.verdict, forgetlib.plots.phase;"
        "sys.exit('forgetbook' in sys.modules or 'torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
