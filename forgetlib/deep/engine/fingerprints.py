"""Noticing that code, options or data changed, so that a study does not mix two kinds of run."""

import hashlib
import io
import random
import re
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from functools import _lru_cache_wrapper
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import cloudpickle
import numpy as np
from torch import Tensor
from tqdm import tqdm

from forgetlib.deep.seeding import GENERATORS
from forgetlib.errors import InputError

LIBRARY = "forgetlib's code for training"
_DEEP = Path(__file__).parent.parent
_TRAINING = "cost examples images muon networks recipe seeding task training engine/* methods/*"
_INSTALLED = (sysconfig.get_path("stdlib"), str(_DEEP.parent), "<frozen ")
SCRATCH = re.compile(re.escape(str(Path(tempfile.gettempdir(), "tmp"))) + r"\w{8}\b")
_LONGEST_STUDY = 1e6  # in seconds; a number so near the clock is a time


def library_fingerprint() -> dict[str, str]:
    """A hash of the source files that make a run. The code of records and tables makes none."""
    sources = (path for path in sorted(_DEEP.rglob("*.py")) if path.parent.name != "records")
    return {LIBRARY: data_fingerprint(path.read_text(encoding="utf-8") for path in sources)}


def training_fingerprint() -> str:
    """The same without the plans, the readers' entry points or any added file, such as a score."""
    sources = (path for part in _TRAINING.split() for path in sorted(_DEEP.glob(f"{part}.py")))
    return data_fingerprint(path.read_text(encoding="utf-8") for path in sources)


def module_fingerprints() -> dict[str, str]:
    """A hash of each of a reader's modules. The script is left out, so that it can add seeds."""
    files = {name: path for name, path in own_modules().items() if name != "__main__"}
    return {f"the module {name}": data_fingerprint([files[name].read_bytes()]) for name in files}


def function_fingerprint(function: object, **may_change: int) -> str:
    """A hash of the function, pickled with every option that it reads.

    A script's options often hold the call's own arguments too, such as its seeds. Those may change.
    """
    _SteadyPickler(content := io.BytesIO()).dump(function, **may_change)
    return data_fingerprint([content.getvalue()])


def held_generators(function: object) -> list[object]:
    """The random generators that the function can reach."""
    (pickler := _SteadyPickler(io.BytesIO())).dump(function)
    return list(pickler.generators.values())


def data_fingerprint(batches: Iterable[object]) -> str:
    """A hash of tensors, or of lists and mappings of them."""
    digest = hashlib.sha256()

    def add(part: object, depth: int = 0) -> None:
        if isinstance(part, Tensor):
            digest.update(part.detach().to_dense().cpu().float().contiguous().numpy().tobytes())
        elif isinstance(part, np.ndarray):
            digest.update(part.tobytes())
        elif isinstance(part, Mapping | list | tuple):
            for item in part.values() if isinstance(part, Mapping) else part:
                add(item, depth)
        elif isinstance(part, bool | int | float | str | bytes | None):
            digest.update(repr(part).encode())
        elif hasattr(part, "__dict__") and depth < 3:  # a batch of the reader's own class
            add(vars(part), depth + 1)

    for batch in batches:
        add(batch)
    return digest.hexdigest()[:16]


def own_modules() -> dict[str, Path]:
    """The file of each loaded module of the reader's."""
    loaded = [(name, m) for name, m in list(sys.modules.items()) if isinstance(m, ModuleType)]
    files = {name: str(vars(m).get("__file__")) for name, m in loaded if m.__name__ == name}
    return {name: Path(f) for name, f in files.items() if is_own(f) and Path(f).is_file()}


def is_own(file: str) -> bool:
    """Whether the file belongs neither to Python nor to an installed package."""
    return not (file.startswith(_INSTALLED) or re.search(r"\b(site|dist)-packages\b", file))


class _SteadyPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Leaves out what differs between two starts of one program: places, times, set orders.

    The pickle is only hashed, so a stand-in need not rebuild its object.
    """

    def dump(self, value: object, **may_change: int) -> None:
        self.may_change = may_change
        modules, self.generators = own_modules(), dict[int, object]()
        self.own, self.files = {"__main__", *modules}, {str(path) for path in modules.values()}
        with ExitStack() as stack:
            for name in modules.keys() - cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(sys.modules[name])
                stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
            super().dump(value)

    def persistent_id(self, value: Any) -> Any:
        if type(value) is str or isinstance(value, Path):
            text = SCRATCH.sub("", str(value)).removeprefix(str(Path.cwd()))
            return "" if str(value) in self.files else sys.intern(text)
        if type(value) is float and abs(value - time.time()) < _LONGEST_STUDY:
            return ""
        if type(value) is dict:
            for name, given in self.may_change.items():
                if type(value.get(name)) is type(given) and value[name] == given:
                    return {key: part for key, part in value.items() if key != name}
        return sorted(value, key=repr) if isinstance(value, set | frozenset) else None

    def reducer_override(self, value: Any) -> Any:
        if value is random.seed or value is np.random.seed:
            raise InputError(
                "write random.seed or np.random.seed in full, so that it can be made fresh"
            )
        if isinstance(value, GENERATORS) and not isinstance(value, random.SystemRandom):
            self.generators[id(value)] = value
        if isinstance(value, Tensor):
            return str, (data_fingerprint([value]),)
        if isinstance(value, CodeType):
            return str, (value.co_code, value.co_consts, value.co_names)
        if isinstance(value, io.IOBase | tqdm):
            return str, ()
        if isinstance(value, _lru_cache_wrapper):
            return str, (), value.__wrapped__
        if isinstance(value, type) and value.__module__ in self.own:
            return str, (value.__qualname__,), (value.__bases__, _members(value))
        if isinstance(value, ModuleType) and value.__name__ in self.own:
            return str, (value.__name__,), _members(value)
        if isinstance(value, ModuleType) and type(value) is not ModuleType:
            return str, (value.__name__,)  # a lazy one lists its parts in no fixed order
        reduced = super().reducer_override(value)
        if reduced is not NotImplemented or callable(value) or type(value) in self.dispatch_table:
            return reduced
        try:
            return value.__reduce_ex__(self.proto)
        except Exception:  # a lock or a logger's connection is no option
            return str, (type(value).__name__,)


def _members(owner: object) -> dict[str, object]:
    """Python's own entries are left out, since some are caches and some hold paths."""
    members = vars(owner).items()
    return {name: value for name, value in members if not name.startswith("__") or callable(value)}
