"""The reference keeps up with the command line and the chapters."""

import re

import pytest
from typer.main import get_command

from forgetlib.cli import app
from forgetlib.notebooks import book_folder
from forgetlib.notebooks.locations import chapter_names
from tests.released.surface import documented_names, resolve, used_names

COMMANDS = get_command(app).commands
PAGES = {
    "phase": ["phase", "own_data"],
    "bounds": ["bounds"],
    "ratio": ["logs"],
    "halves": ["scores"],
    "audit": ["scores"],
    "run": ["running"],
    "book": ["running"],
    "study": ["studies"],
}


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_on_its_commands_page(command):
    pages = (book_folder() / "reference" / f"{page}.md" for page in PAGES[command])
    text = " ".join(page.read_text(encoding="utf-8") for page in pages)
    documented = set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", text))
    options = [option for option in COMMANDS[command].params if option.opts[0].startswith("-")]
    assert options
    assert [o.name for o in options if documented.isdisjoint(o.opts + o.secondary_opts)] == []


@pytest.mark.parametrize("chapter", chapter_names())
def test_a_visible_cell_uses_documented_names_or_its_chapters_own(chapter):
    documented = {id(resolve(name)) for name in documented_names()}
    used = set(used_names(chapter, visible_only=True))
    foreign = {name for name in used if not name.startswith(f"forgetbook.{chapter}.")}
    assert [name for name in foreign if id(resolve(name)) not in documented] == []
