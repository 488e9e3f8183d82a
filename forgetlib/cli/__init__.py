"""The command line. Each module parses one command and imports its machinery only when it runs."""

import io
import sys
from collections.abc import Sequence
from importlib import import_module

import typer

from forgetlib.errors import InputError

_COMMANDS = ("phase", "bounds", "ratio", "halves", "audit", "run", "book", "study")
_BAD_INPUT = 2

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for _name in _COMMANDS:
    _module = import_module(f"forgetlib.cli.{_name}")
    app.command(cls=getattr(_module, "Command", None))(getattr(_module, _name))


@app.callback()
def _describe() -> None:
    """When is machine unlearning cheaper than retraining?"""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status; bad input is one line and status 2."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A notice may quote a column name that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = app(list(arguments) or ["--help"], "forgetlib", standalone_mode=False)
    except (InputError, OSError) as error:
        return _refuse(str(error))
    except MemoryError as error:
        return _refuse(f"these settings need more memory than there is. {error}")
    except typer.TyperException as error:
        return _refuse(error.format_message())
    return status if isinstance(status, int) else 0


def _refuse(cause: str) -> int:
    print("error:", " ".join(cause.split()), file=sys.stderr)
    return _BAD_INPUT
