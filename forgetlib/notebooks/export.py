"""Tables as CSV and LaTeX. A reader's text stays text in both."""

import re
import unicodedata
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from forgetlib.files import csv_text, write_text
from forgetlib.notebooks.text import is_numeric, plain, printed

_MATHS = re.compile(r"(\$[^$]+\$)")
_SUPERSCRIPT = re.compile("[⁻⁰¹²³⁴⁵⁶⁷⁸⁹]+")
_SYMBOLS = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row, these would be read as options of the line break before it.
    "[": "{[}",
    "*": "{*}",
    "−": "$-$",
    "×": r"$\times$",
    "≤": r"$\le$",
    "≥": r"$\ge$",
    "≈": r"$\approx$",
    "∞": r"$\infty$",
    "√": r"$\surd$",
    "ε": r"$\varepsilon$",
    "λ": r"$\lambda$",
    "Δ": r"$\Delta$",
    **{
        letter: f"$\\{unicodedata.name(letter).split()[-1].lower()}$"
        for letter in "αβγδζηθκμνξπρστφχψω"
    },
}


def export_table(table: pd.DataFrame, marked_up: Collection[str], stem: Path) -> None:
    """Write a flat table to ``stem.csv`` in full precision, and to ``stem.tex`` as it is shown."""
    unmarked = table.copy()
    for position, (name, column) in enumerate(table.items()):
        if name in marked_up:
            cells = [plain(cell) if isinstance(cell, str) else cell for cell in column]
            unmarked.isetitem(position, pd.Series(cells).to_numpy())
    write_text(stem.with_suffix(".csv"), csv_text(unmarked))
    write_text(stem.with_suffix(".tex"), _latex(unmarked, marked_up))


def _latex(table: pd.DataFrame, marked_up: Collection[str]) -> str:
    columns = []
    for name, column in table.items():
        write = _with_maths if name in marked_up else _escaped
        columns.append([write(str(name)), *(write(printed(cell)) for cell in column)])
    header, *rows = (" & ".join(row) + r" \\" for row in zip(*columns, strict=True))
    alignment = "".join("r" if is_numeric(column) else "l" for _, column in table.items())
    opening = [r"% Needs \usepackage{booktabs}.", rf"\begin{{tabular}}{{{alignment}}}", r"\toprule"]
    return "\n".join([*opening, header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""])


def _with_maths(text: str) -> str:
    parts = enumerate(_MATHS.split(text))
    return "".join(part if position % 2 else _escaped(part) for position, part in parts)


def _escaped(text: str) -> str:
    def raised(found: re.Match[str]) -> str:
        return "$^{" + unicodedata.normalize("NFKC", found[0]).replace("−", "-") + "}$"

    return _SUPERSCRIPT.sub(raised, " ".join(text.split()).translate(str.maketrans(_SYMBOLS)))
