"""What the commands that read a reader's logs and scores do alike when they write."""

import hashlib
import warnings
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from forgetlib.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def refuse_overwriting(inputs: Sequence[Path], out: Path, results: Collection[str]) -> None:
    """No file among ``results`` in ``out`` may be one of the ``inputs``."""
    written = {(out / name).resolve() for name in results}
    for path in inputs:
        if path.resolve() in written:
            raise InputError(f"the results would overwrite {path}: choose another --out")


def save_figures(out: Path, **figures: "Figure") -> None:
    """Write each figure under its name, with one notice for the letters that the font lacks."""
    from forgetlib.plots.style import save_figure

    with warnings.catch_warnings(record=True) as caught:
        for name, figure in figures.items():
            if engine := figure.get_layout_engine():  # once, and not again for each format
                engine.execute(figure)
                figure.set_layout_engine(None)
            save_figure(figure, out / name)
    if any("missing from font" in str(warning.message) for warning in caught):
        print("Notice: The figures' font lacks some letters of a name; the table has them.")


def sha256_of(paths: Sequence[Path]) -> str:
    """The hash of the files' contents, one after another."""
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()
