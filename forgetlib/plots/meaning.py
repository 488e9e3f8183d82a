"""What a drawing stands for, where its colours say more than its coordinates."""

from weakref import WeakKeyDictionary

import pandas as pd
from matplotlib.artist import Artist

_ROWS: WeakKeyDictionary[Artist, pd.DataFrame] = WeakKeyDictionary()


def stands_for(artist: Artist, rows: pd.DataFrame | None = None) -> None:
    """Have a figure's CSV hold ``rows`` in place of the artist's coordinates.

    The rows have the columns ``series``, ``x`` and ``y``, and any others. Without rows, the artist
    only repeats what another one stands for, and is left out.
    """
    _ROWS[artist] = pd.DataFrame() if rows is None else rows


def meaning_of(artist: Artist) -> pd.DataFrame | None:
    """The rows that :func:`stands_for` gave the artist, if it was called."""
    return _ROWS.get(artist)
