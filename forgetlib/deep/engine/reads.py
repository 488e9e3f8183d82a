"""Noticing the files and environment variables that a reader's functions read as they run."""

import os
import re
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from statistics import median_low
from types import CodeType, FrameType
from typing import Any
from unittest.mock import patch

from torch import UntypedStorage

from forgetlib.deep.engine.fingerprints import SCRATCH, data_fingerprint, is_own, own_modules
from forgetlib.results import sha256_of

FILE, VARIABLE = "the file ", "the environment variable "
# A read is stored as a hash, or as one of these.
ABSENT, OUTPUT, UNSTEADY = "absent", "output", "unsteady"
_NO_INPUT = re.compile(r"/(proc|sys|dev)/|.*\.pyc$")
_OF_PACKAGES = re.compile(r"~/(\.|Library/|AppData/)|/(etc|usr)/|.*(\.git/|/torchinductor_)")
# These say where a job runs, or are secret.
_NO_OPTION = re.compile(
    r"HOME|HOSTNAME|PATH|PWD|TMPDIR|USER(PROFILE)?|CUDA_VISIBLE_DEVICES|(SLURM|PBS|LSB)_JOB.*"
    r"|.*_NUM_THREADS|(.*_)?(API_KEY|ACCESS_KEY|HF_TOKEN|PASSWORD|SECRET)"
)
_GO_BETWEEN = re.compile(r"os|collections\.abc|posixpath|ntpath|pathlib(\..*)?")
_NOTING: list["Reads"] = []


@dataclass
class Reads:
    """What was read so far. Unless it is ``wanted``, nothing is noted."""

    wanted: bool = False
    since: float = field(default_factory=time.time)
    files: dict[Path, bool] = field(default_factory=dict)  # with whether each existed
    variables: Counter[str] = field(default_factory=Counter)
    found: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # The modules so far have fingerprints of their own, and the script may change to add seeds.
        self._code = {path.resolve() for path in own_modules().values()} if self.wanted else set()

    @contextmanager
    def noting(self) -> Iterator[None]:
        """Watch this block, in every thread of the process."""
        if not self.wanted:
            yield
            return
        look_up, map_file = type(os.environ).__getitem__, UntypedStorage.from_file

        def looking_up(environment: Any, name: str) -> Any:
            if is_own((caller := _caller()).co_filename) and _by_the_reader():
                self.variables[os.fsdecode(name)] += 1 + (name in caller.co_consts)
            return look_up(environment, name)

        def mapping_file(filename: str, *more: Any, **named: Any) -> Any:  # as safetensors does
            _hook("open", (filename, "r", os.O_RDONLY))
            return map_file(filename, *more, **named)

        _install_hook()
        _NOTING.append(self)
        try:
            with (
                patch.object(type(os.environ), "__getitem__", looking_up),
                patch.object(UntypedStorage, "from_file", staticmethod(mapping_file)),
            ):
                yield
        finally:
            _NOTING.pop()
        self.settled()

    def settled(self) -> dict[str, str]:
        """The state of each file and variable, under the words that a refusal uses for it."""
        # A copy of the whole environment reads all alike. One that the code names counts twice.
        alike = median_low([self.variables[name] for name in os.environ] or [0])
        used = (name for name, count in self.variables.items() if count > alike)
        states = present(VARIABLE + name for name in used if not _NO_OPTION.fullmatch(name))
        imported = {path: True for name, path in own_modules().items() if name != "__main__"}
        for path, existed in (self.files | imported).items():
            if path.resolve() not in self._code and (path.is_file() or not existed):
                states[FILE + _name(path)] = OUTPUT if self._is_output(path) else _content(path)
        merge(self.found, states)
        return self.found

    def _is_output(self, path: Path) -> bool:
        if not _written(self.since).isdisjoint([path, *path.parents]):
            return True
        with suppress(OSError), path.open("rb") as file:  # compiled code writes checkpoints unseen
            return path.stat().st_mtime >= self.since and b"\0" in file.read(256)
        return False


def merge(known: dict[str, str], more: Mapping[str, str]) -> None:
    """Add ``more`` reads. What the runs write is no input, whatever it held before."""
    for name, state in more.items():
        if known.setdefault(name, state) != state:
            known[name] = OUTPUT if OUTPUT in (known[name], state) else UNSTEADY


def note_reads(about: Mapping[str, Any], reads: Mapping[str, str]) -> None:
    """Add reads to a record's fingerprints, and list under its changes those that were unsteady."""
    for name, state in reads.items():
        merge(known := about["fingerprints"], {name: state})
        if known[name] == UNSTEADY and name not in about["changes"]:
            about["changes"].append(name)


def present(names: Iterable[str]) -> dict[str, str]:
    """The state now of each file and variable among ``names``."""
    states = {}
    for name in names:
        if name.startswith(VARIABLE):
            value = os.environ.get(name.removeprefix(VARIABLE))
            states[name] = ABSENT if value is None else data_fingerprint([name, value])
        elif name.startswith(FILE):
            path = Path(name.removeprefix(FILE)).expanduser()
            # A script that is started from another folder still finds the files beside it.
            states[name] = _content(path if path.exists() else sys.path[0] / path)
    return states


def again(then: Mapping[str, str]) -> dict[str, str]:
    """What would take the place of these reads today."""
    outputs = {name: OUTPUT for name, state in then.items() if state == OUTPUT}
    return outputs | present(name for name in then if name not in outputs)


def _content(path: Path) -> str:
    with suppress(OSError):
        status = path.stat()
        return _hashed(path.absolute(), status.st_mtime_ns, status.st_ctime_ns, status.st_size)
    return ABSENT


@cache
def _hashed(path: Path, *_: int) -> str:
    return sha256_of([path])[:16]


@lru_cache(1)
def _written(_since: float) -> set[Path]:
    """What this process has written for one study."""
    return set()


@cache
def _install_hook() -> None:
    sys.addaudithook(_hook)


def _hook(event: str, given: tuple[Any, ...]) -> None:
    if event not in ("open", "os.rename") or isinstance(given[0], int):
        return
    for reads in _NOTING[-1:]:
        path = Path(os.fsdecode(given[event == "os.rename"])).absolute()
        if event == "os.rename" or given[2] & (os.O_WRONLY | os.O_RDWR):
            _written(reads.since).add(path)
        elif given[1] and path not in reads.files and _by_the_reader() and _is_input(path):
            reads.files[path] = path.exists()


def _is_input(path: Path) -> bool:
    """A package may read for the reader, as ``torch.load`` does, or in places of its own."""
    direct, name = is_own(_caller().co_filename), _name(path)
    foreign = _NO_INPUT.match(name) or SCRATCH.match(name) or not is_own(str(path))
    return not foreign and (direct or not _OF_PACKAGES.match(name))


def _by_the_reader() -> bool:
    """Whether a reader's function is at work. A data set's reads show in the data's own hash."""
    reader = False
    for frame in _callers():
        if str(module := frame.f_globals.get("__name__")).startswith("forgetlib."):
            return reader and module != "forgetlib.deep.examples"
        reader = reader or is_own(frame.f_code.co_filename)
    return reader


def _caller() -> CodeType:
    frames = (f for f in _callers() if not _GO_BETWEEN.fullmatch(f.f_globals.get("__name__", "")))
    return next(frames, sys._getframe()).f_code


def _callers() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_back and frame.f_globals is globals():
        frame = frame.f_back
    while frame:
        yield frame
        frame = frame.f_back


def _name(path: Path) -> str:
    """So that a project may move, and a shared record shows no account's name."""
    cwd, home = Path.cwd(), Path.home()
    if cwd not in (home, Path(cwd.anchor)) and path.is_relative_to(cwd):
        return path.relative_to(cwd).as_posix()
    return f"~/{path.relative_to(home).as_posix()}" if path.is_relative_to(home) else str(path)
