"""Import paths of earlier releases. Nothing is loaded until a program asks for one."""

import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

# Each old module, and the modules that now hold its names.
HOMES = {
    "forgetlib.claims": ["forgetbook.claims"],
    "forgetlib.claims.checks": ["forgetbook.claims.checks"],
    "forgetlib.claims.experiments": ["forgetbook.claims.experiments"],
    "forgetlib.claims.measured_rows": ["forgetbook.claims.measured_rows"],
    "forgetlib.claims.network": ["forgetbook.claims.network"],
    "forgetlib.claims.statements": ["forgetbook.claims.statements"],
    "forgetlib.claims.theory_rows": ["forgetbook.claims.theory_rows"],
    "forgetlib.claims.transfer_rows": ["forgetbook.claims.transfer_rows"],
    "forgetlib.convex.arms": ["forgetlib.convex.solvers.arms"],
    "forgetlib.convex.certificate": ["forgetlib.convex.certified.certificate"],
    "forgetlib.convex.comparison": ["forgetbook.outside_the_class"],
    "forgetlib.convex.hard_pair": ["forgetlib.convex.problems.hard_pair", "forgetlib.measure"],
    "forgetlib.convex.jit": ["forgetlib.convex.problems.jit"],
    "forgetlib.convex.noise": ["forgetlib.convex.solvers.noise"],
    "forgetlib.convex.optimisers": ["forgetlib.convex.certified.optimisers"],
    "forgetlib.convex.oracle": ["forgetlib.convex.certified.oracle"],
    "forgetlib.convex.problem": ["forgetlib.convex.problems.problem"],
    "forgetlib.convex.rules": ["forgetlib.convex.solvers.rules"],
    "forgetlib.convex.runner": ["forgetlib.convex.solvers.runner"],
    "forgetlib.convex.scaling": ["forgetbook.dimension"],
    "forgetlib.convex.schedules": ["forgetlib.convex.solvers.schedules"],
    "forgetlib.convex.simulate": ["forgetlib.convex.solvers.simulate"],
    "forgetlib.convex.sisa": ["forgetlib.convex.certified.sisa", "forgetbook.outside_the_class"],
    "forgetlib.convex.softmax": ["forgetlib.convex.problems.softmax"],
    "forgetlib.convex.softmax_kernel": ["forgetlib.convex.problems.softmax_kernel"],
    "forgetlib.convex.softmax_risk": ["forgetlib.convex.problems.softmax_risk"],
    "forgetlib.convex.sweeps": ["forgetlib.convex.solvers.sweeps"],
    "forgetlib.convex.synthetic": ["forgetlib.convex.problems.synthetic"],
    "forgetlib.convex.synthetic_kernel": ["forgetlib.convex.problems.synthetic_kernel"],
    "forgetlib.deep.bench": ["forgetlib.deep.study.bench"],
    "forgetlib.deep.campaign": ["forgetlib.deep.study.campaign"],
    "forgetlib.deep.cells": ["forgetlib.deep.records.cells"],
    "forgetlib.deep.datasets": ["forgetlib.deep.study.datasets"],
    "forgetlib.deep.design": ["forgetlib.deep.study.design"],
    "forgetlib.deep.estimate": ["forgetlib.deep.study.estimate"],
    "forgetlib.deep.headline": ["forgetlib.deep.records.headline"],
    "forgetlib.deep.leakage": ["forgetlib.deep.records.leakage"],
    "forgetlib.deep.ledger": ["forgetlib.deep.methods.ledger"],
    "forgetlib.deep.methods": [
        "forgetlib.deep.methods.noise_fine_tune",
        "forgetlib.deep.methods.salun",
        "forgetlib.deep.methods.scrub",
        "forgetlib.deep.methods.neggrad_plus",
        "forgetlib.deep.methods.rounds",
        "forgetlib.deep.methods.distillation",
        "forgetlib.deep.study.checks",
    ],
    "forgetlib.deep.own_model": ["forgetlib.deep.study.own_model"],
    "forgetlib.deep.plan": ["forgetlib.deep.study.plan"],
    "forgetlib.deep.probes": ["forgetbook.what_breaks", "forgetlib.deep.models"],
    "forgetlib.deep.records": ["forgetlib.deep.records.format1", "forgetlib.deep.records.reading"],
    "forgetlib.deep.runner": ["forgetlib.deep.study.runner"],
    "forgetlib.deep.sisa": ["forgetlib.deep.methods.sisa"],
    "forgetlib.deep.studies": ["forgetlib.deep.study.studies"],
    "forgetlib.deep.summary": ["forgetlib.deep.records.summary"],
    "forgetlib.deep.training": [
        "forgetlib.deep.methods.training",
        "forgetlib.deep.methods.request",
    ],
    "forgetlib.deep.tuning": ["forgetlib.deep.study.tuning"],
    "forgetlib.measure.summary": ["forgetbook.digits"],
    "forgetlib.plots.deep": [
        "forgetbook.per_example",
        "forgetbook.networks",
        "forgetbook.what_breaks",
    ],
    "forgetlib.plots.deep_probes": ["forgetbook.what_breaks"],
    "forgetlib.plots.deep_tables": [
        "forgetbook.networks",
        "forgetbook.what_breaks",
        "forgetbook.per_example",
    ],
    "forgetlib.plots.dimension": ["forgetbook.dimension"],
    "forgetlib.plots.efficient": ["forgetbook.efficient"],
    "forgetlib.plots.inefficient": ["forgetbook.inefficient"],
    "forgetlib.plots.minimax": ["forgetbook.minimax_times"],
    "forgetlib.plots.outside": ["forgetbook.outside_the_class"],
    "forgetlib.plots.privacy": ["forgetbook.definitions"],
    "forgetlib.plots.setup": ["forgetbook.setup"],
    "forgetlib.plots.trivial": ["forgetbook.trivial"],
    "forgetlib.verdict": ["forgetlib.verdict"],
}
RENAMED = {
    "forgetlib.convex.certificate.Check": "Verification",
    "forgetlib.verdict.Arm": "Standing",
}


def look_up(module: str, name: str) -> object:
    """What ``module.name`` has become."""
    path = f"{module}.{name}"
    if path in HOMES:
        return import_module(path)
    if not name.startswith("__"):
        for home in HOMES.get(module, ()):
            found = vars(import_module(home))
            if (now := RENAMED.get(path, name)) in found:
                return found[now]
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


def keep_old_names(module: str) -> None:
    """For a module that still exists, but has given some of its names away."""
    vars(sys.modules[module])["__getattr__"] = partial(look_up, module)


class OldModules(MetaPathFinder, Loader):
    """Stands last among Python's finders, and supplies the modules that no longer have a file."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in HOMES:
            return None
        return ModuleSpec(name, self, is_package=any(old.startswith(f"{name}.") for old in HOMES))

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__

        def attribute(wanted: str) -> object:
            if wanted != "__all__":
                return look_up(name, wanted)
            return [n for home in HOMES[name] for n in vars(import_module(home)) if n[0] != "_"]

        vars(module)["__getattr__"] = attribute
