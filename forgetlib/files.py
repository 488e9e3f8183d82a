"""Writing results so that an interrupted command never leaves half a file."""

import json
import platform
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from forgetlib.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

MANIFEST_FORMAT_VERSION = 1
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_RECORDED_PACKAGES = ("forgetlib", "numpy", "scipy", "numba", "scikit-learn", "pandas")


def output_folder(path: Path) -> Path:
    """Create ``path``. Call it before the work starts, so that a bad path wastes none."""
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot use {path} as the output folder: {error.strerror}") from error
    return path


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


def write_manifest(
    folder: Path, *, parameters: Mapping[str, object], seed: int, data_sha256: str
) -> None:
    """Record in ``manifest.json`` what made the results beside it."""
    manifest = {
        "format_version": MANIFEST_FORMAT_VERSION,
        "parameters": parameters,
        "seed": seed,
        "data_sha256": data_sha256,
        "versions": package_versions(),
    }
    write_text(folder / "manifest.json", json.dumps(manifest, indent=2) + "\n")
