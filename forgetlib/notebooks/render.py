"""The MyST-NB plug-in that gives the outputs of ``show`` and ``say`` their alt text and style."""

from collections.abc import Sequence
from typing import ClassVar

from docutils import nodes
from myst_nb.core.render import MimeData, NbElementRenderer

from forgetlib.notebooks.display import METADATA_KEY
from forgetlib.notebooks.export import stored_files


class OutputRenderer:
    """Registered under ``myst_nb.mime_renderers``. It leaves all other outputs alone."""

    mime_priority_overrides: ClassVar[Sequence[tuple[str, str, int | None]]] = ()

    @staticmethod
    def handle_mime(
        renderer: NbElementRenderer, data: MimeData, inline: bool
    ) -> list[nodes.Element] | None:
        """Wrap an output in a container named after its role."""
        notes = data.output_metadata.get(METADATA_KEY, {})
        role = notes.get("role")
        if role is None or inline:
            return None
        if data.mime_type == "image/png":
            children = renderer.render_image(data)
            children[0]["alt"] = data.output_metadata["image/png"]["alt"]
        elif data.mime_type == "text/markdown":
            children = renderer.render_markdown(data)
        else:
            return []
        shown = nodes.container("", *children, classes=[f"shown-{role}"])
        # A cell's own output is numbered and offers its files; a copy glued elsewhere does not.
        if role in ("figure", "table") and data.cell_index is not None:
            shown["result"], shown["files"] = notes["name"], stored_files(data.output_metadata)
        return [shown]
