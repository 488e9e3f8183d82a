"""Writing results so that an interrupted command never leaves half a file, or half a set."""

import json
import os
import platform
import shutil
import tempfile
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from forgetlib.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

MANIFEST = "manifest.json"
_SCRATCH = ".forgetlib-"
_JOURNAL = "incoming.json"
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_RECORDED_PACKAGES = ("forgetlib", "numpy", "scipy", "numba", "scikit-learn", "pandas")


def require_writable(folder: Path) -> None:
    """Refuse a folder that cannot be made or written to, and undo an exchange that a kill cut."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    with _explained(f"cannot use {folder} as the output folder"):
        Path(tempfile.mkdtemp(prefix=_SCRATCH, dir=nearest)).rmdir()
        for journal in list(folder.glob(f"{_SCRATCH}*/{_JOURNAL}")):
            _clear(journal.parent)


def output_folder(path: Path) -> Path:
    """Create ``path``. Call it before the work starts, so that a bad path wastes none."""
    require_writable(path)
    with _explained(f"cannot use {path} as the output folder"):
        path.mkdir(parents=True, exist_ok=True)
    return path


@contextmanager
def replacing_together(folder: Path, obsolete: Collection[str] = ()) -> Iterator[Path]:
    """Yield an empty folder. On success its files enter ``folder``, and the ``obsolete`` leave.

    Either all of that happens or none. The old files leave before a new one enters, the manifest
    first out and last in, so even a kill leaves no mixture, and the next writer puts them back.
    """
    output_folder(folder)
    with _explained(f"cannot write to {folder}, which keeps what it held"):
        scratch = Path(tempfile.mkdtemp(prefix=_SCRATCH, dir=folder)).resolve()
        try:
            (scratch / "old").mkdir()
            (scratch / "new").mkdir()
            yield scratch / "new"
            _exchange(scratch, obsolete)
        finally:
            _clear(scratch)


def _exchange(scratch: Path, obsolete: Collection[str]) -> None:
    folder, new = scratch.parent, scratch / "new"
    incoming = sorted((path.name for path in new.iterdir()), key=lambda name: name == MANIFEST)
    outgoing = [name for name in {*incoming, *obsolete} if os.path.lexists(folder / name)]
    require_no_folders(folder, outgoing)
    for path in filter(Path.is_file, new.iterdir()):
        with path.open("rb+") as file:
            os.fsync(file)  # the new set must be on the disk before the old one is given up
    write_text(scratch / _JOURNAL, json.dumps(incoming))
    for name in sorted(outgoing, key=lambda name: name != MANIFEST):
        (folder / name).replace(scratch / "old" / name)
    for name in incoming:
        (new / name).replace(folder / name)
    (scratch / _JOURNAL).unlink()


def _clear(scratch: Path) -> None:
    """Remove a scratch folder. If it has a journal, its exchange is unfinished, and is undone."""
    folder, journal = scratch.parent, scratch / _JOURNAL
    if journal.exists():
        incoming = set(json.loads(journal.read_bytes()))
        entered = incoming - {path.name for path in (scratch / "new").iterdir()}
        for path in sorted(folder.iterdir(), key=lambda path: path.name != MANIFEST):
            if path.name in entered:
                path.replace(scratch / "new" / path.name)
        for path in sorted((scratch / "old").iterdir(), key=lambda path: path.name == MANIFEST):
            path.replace(folder / path.name)
        journal.unlink()
    shutil.rmtree(scratch)


def require_no_folders(folder: Path, names: Collection[str]) -> None:
    """A result may replace a file of its name, but never a whole folder."""
    for path in filter(Path.is_dir, (folder / name for name in sorted(names))):
        raise InputError(f"{path} is a folder, and has the name of a result: move it away")


@contextmanager
def _explained(failure: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{failure}: {error.strerror or error}") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden temporary path with the same suffix; rename it to ``path`` on success."""
    temporary = path.with_name(f".{path.stem}.{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text with Unix line ends, whole or not at all."""
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="\n")


def csv_text(table: "pd.DataFrame") -> str:
    """CSV in which text that a spreadsheet would run as a formula has an apostrophe before it."""
    safe = table.astype(object).map(_as_text)
    return safe.rename(columns=_as_text).to_csv(index=False, lineterminator="\n")


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell


def package_versions(*others: str) -> dict[str, str]:
    """The versions of Python, of the numerical packages and of ``others``."""
    packages = (*_RECORDED_PACKAGES, *others)
    return {"python": platform.python_version()} | {name: version(name) for name in packages}
