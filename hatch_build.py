"""Puts `book/forgetbook` at the top of the wheel, and leaves an editable install its sources."""

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ChapterCode(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, dict[str, str]]) -> None:
        if version == "standard":
            build_data["force_include"]["book/forgetbook"] = "forgetbook"
