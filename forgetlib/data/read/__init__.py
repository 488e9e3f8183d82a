"""From a reader's file to named columns. Nothing here knows of unlearning."""

import gzip
import io
import re
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from pathlib import Path

import chardet
import pandas as pd

from forgetlib.data.read import formats
from forgetlib.data.read.cells import MARKS
from forgetlib.data.read.delimited import MAX_LINE, read_delimited
from forgetlib.data.read.sheet import MAX_BYTES, Sheet
from forgetlib.errors import InputError, require_within

_ADVICE = "save the table as CSV, Parquet, .xlsx or .npz"
_OTHER_FORMATS = {
    b"\x80[\x02-\x05]": "a pickle, which is never loaded",
    b"\x93NUMPY": "a single .npy array",
    b"\xd0\xcf\x11\xe0": "an Excel workbook in the old format, or with a password",
}
_JSON = re.compile(r"""\s*(\[\s*)?\{\s*["'}]""")


def read_sheet(
    file: Path | str | pd.DataFrame,
    *,
    expect: Collection[str],
    decimal: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
) -> Sheet:
    """Read a DataFrame, or a file in any format of :doc:`/book/reference/own_data`.

    The names in ``expect`` help to find a file's header, which need not hold all of them.
    """
    if decimal not in (None, *MARKS):
        raise InputError(f"decimal must be '.' or ',', not {decimal!r}")
    if isinstance(file, pd.DataFrame):
        return replace(formats.read_frame("the DataFrame", file, decimal), decimal=decimal)
    path = Path(file).expanduser()
    source, data = path.name, _contents(path)
    if data.startswith(b"PAR1\x15"):
        sheet = formats.read_parquet(source, data, decimal)
    elif data.startswith(b"PK\x03\x04") or path.suffix.lower() in (".xlsx", ".npz"):
        with formats.reading(source, ".xlsx or .npz"):
            sheet = formats.read_zip(source, data, expect, decimal, header)
    else:
        text, guessed = _decoded(source, data, encoding)
        del data
        if _JSON.match(text) or path.suffix.lower() in (".json", ".jsonl"):
            return formats.read_json(source, text)
        lines = text.split("\n")
        del text
        require_within(MAX_LINE, max(map(len, lines)), source, "characters in one line")
        if formats.is_libsvm(lines):
            return formats.read_libsvm(source, lines)
        sheet = read_delimited(source, lines, expect, header)
        sheet.notices += guessed
    return replace(sheet, decimal=decimal)


def _contents(path: Path) -> bytes:
    """The file's bytes, unpacked if gzip packed them."""
    with formats.reading(str(path), "a file"):
        if not path.is_file():
            cause = "it is not a regular file" if path.exists() else "there is no such file"
            raise InputError(f"cannot read {path}: {cause}")
        require_within(MAX_BYTES, path.stat().st_size, path.name, "bytes")
        data = path.read_bytes()
    if data.startswith(b"\x1f\x8b"):
        with formats.reading(path.name, "gzip"):
            # Seeking unpacks without keeping, so the size is known before memory is spent.
            size = gzip.GzipFile(fileobj=io.BytesIO(data)).seek(MAX_BYTES + 1)
            require_within(MAX_BYTES, size, path.name, "bytes or more once unpacked")
            data = gzip.decompress(data)
    for signature, kind in _OTHER_FORMATS.items():
        if re.match(signature, data):
            raise InputError(f"{path.name} is {kind}: {_ADVICE}")
    return data


def _decoded(source: str, data: bytes, encoding: str | None) -> tuple[str, list[str]]:
    """The text, with a notice if its code page was guessed."""
    era, size = chardet.EncodingEra.MODERN_WEB, len(data) + 1
    detect = partial(chardet.detect, max_bytes=size, encoding_era=era, no_match_encoding=None)
    name = encoding or detect(data)["encoding"]
    if name is None:
        raise InputError(f"{source} is not text in a usual encoding: {_ADVICE}, or give --encoding")
    try:
        text = data.decode(name)
    except LookupError as error:
        raise InputError(f"--encoding {name!r} is not known; try utf-8 or cp1250") from error
    except UnicodeError as error:
        raise InputError(f"{source} is not valid {name} text; name its --encoding") from error
    text = text.replace("\0", "").replace("\ufeff", "").replace("\u200b", "")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if encoding or text.isascii() or name.lower().startswith("utf"):
        return text, []
    return text, [f"The file was read as {name}; if its text looks wrong, give --encoding."]
