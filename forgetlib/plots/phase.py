"""Phase diagrams."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection, QuadMesh
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.figure import Figure
from numpy.typing import NDArray

from forgetlib.arrays import Floats
from forgetlib.measure import PhaseDiagram
from forgetlib.plots import style
from forgetlib.plots.regime_labels import label_regimes
from forgetlib.privacy import exact_kappa

_RATIO_EDGES = (0.1, 0.5, 1, 2, 10)
_EFFICIENT = ("#2F7FBC", style.REGIME_COLOURS["efficient"], "#BBD9EE")
_INEFFICIENT = ("#FDE3C2", style.REGIME_COLOURS["inefficient"], "#E07B28")
_RATIO_COLOURS = (style.REGIME_COLOURS["trivial"], *_EFFICIENT, *_INEFFICIENT)
_WITHOUT_RATIO = ("solved", "unreached", "undecided")
_CELL_COLOURS = (*_RATIO_COLOURS, *(style.REGIME_COLOURS[name] for name in _WITHOUT_RATIO))


def phase_figure(
    diagrams: PhaseDiagram | Mapping[str, PhaseDiagram],
    *,
    delta: float | None = 1e-5,
    excess_label: str = style.EXCESS_LABEL,
    uncertified: Collection[str] = (),
) -> Figure:
    """One diagram, or several under their titles, with a shared colour bar.

    A kappa axis gets a second axis with the true epsilon at ``delta``; ``None`` leaves it out.
    Under the titles in ``uncertified`` that axis is marked as such. Dots mark the coloured cells
    where the runs cannot say which method is cheaper.
    """
    titled = {"": diagrams} if isinstance(diagrams, PhaseDiagram) else diagrams
    height = 4.8 if len(titled) == 1 else 1.0 + 3.6 * ((len(titled) + 1) // 2)
    figure, panels = style.titled_panels(titled, height=height)
    for index, (axes, (title, diagram)) in enumerate(zip(panels, titled.items(), strict=False)):
        draw_phase(axes, diagram)
        axes.set_ylabel("" if index % 2 else excess_label)
        if delta is not None and diagram.axis == "kappa":
            add_epsilon_axis(axes, delta, certified=title not in uncertified)
    add_ratio_bar(figure, panels)
    return figure


def draw_phase(axes: Axes, diagram: PhaseDiagram, *, labels: bool = True) -> QuadMesh:
    """Colour each cell by its ratio, outline and name the regimes, and dot the uncertain cells."""
    cells = np.ix_(np.argsort(diagram.targets), np.argsort(diagram.levels))
    levels, targets = np.sort(diagram.levels), np.sort(diagram.targets)
    regime, x, y = diagram.regime[cells], cell_edges(levels), cell_edges(targets)
    blind = getattr(diagram, "blind_from", np.inf)
    x[1:] = np.where(levels <= blind, x[1:].clip(max=blind), x[1:])  # no saving reaches past it
    shade = np.select(
        [regime == name for name in ("trivial", *_WITHOUT_RATIO)],
        [0, *range(len(_RATIO_COLOURS), len(_CELL_COLOURS))],
        1 + np.digitize(diagram.ratio[cells], _RATIO_EDGES),
    )
    colours = ListedColormap(_CELL_COLOURS)
    mesh = axes.pcolormesh(x, y, shade, cmap=colours, vmin=-0.5, vmax=colours.N - 0.5)
    mesh.set(edgecolor="face", linewidth=0.4)  # or a PDF viewer shows seams between the cells
    axes.set(xscale="log" if levels[0] > 0 else "linear", xlim=x[[0, -1]])
    axes.set(yscale="log" if targets[0] > 0 else "linear", ylim=y[[0, -1]])
    axes.set_xlabel(style.KAPPA_LABEL if diagram.axis == "kappa" else "leakage tolerance")
    axes.set_ylabel(style.EXCESS_LABEL)
    axes.grid(visible=False)
    outline = outline_regimes(axes, x, y, regime)
    row, column = np.nonzero(diagram.uncertain[cells] & (regime != "undecided"))
    dots = axes.plot(levels[column], targets[row], ".", color=style.INK, markersize=2)
    style.stands_for(mesh, cell_rows(diagram), [outline, *dots])
    if labels:
        label_regimes(axes, levels, targets, regime)
    return mesh


def cell_rows(diagram: PhaseDiagram) -> pd.DataFrame:
    """A diagram's cells for a figure's CSV, with all that their colours and dots say."""
    cells = diagram.table().rename(columns={diagram.axis: "x", "excess": "y", "ratio": "value"})
    return cells.assign(series="complexity ratio", interval_spans_1=diagram.uncertain.ravel())


def add_epsilon_axis(axes: Axes, delta: float, *, certified: bool = True) -> None:
    """Mark above a kappa axis the epsilon that each noise level really gives at ``delta``."""
    low, high = axes.get_xlim()
    ticks: list[float] = []
    names = []
    for power in range(7, -4, -1):
        kappa = exact_kappa(epsilon=10.0**power, delta=delta)
        # Large epsilons crowd together, so keep ticks a tenth of the axis apart.
        if low <= kappa <= high and (not ticks or kappa / ticks[-1] > (high / low) ** 0.1):
            ticks.append(kappa)
            names.append(f"${style.tex_number(10.0**power)}$")
    top = axes.secondary_xaxis("top")
    top.set_xticks(ticks, names)
    top.set_xticks([], minor=True)
    kind = "true" if certified else "uncertified"
    top.set_xlabel(rf"{kind} $\varepsilon$ at $\delta = {style.tex_number(delta)}$")


def add_ratio_bar(figure: Figure, panels: list[Axes]) -> None:
    """The key to the cell colours, beside one panel or under several."""
    bins = len(_RATIO_COLOURS)
    key = ScalarMappable(BoundaryNorm(range(bins + 1), bins), ListedColormap(_RATIO_COLOURS))
    location, shrink = ("bottom", 0.6) if len(panels) > 1 else ("right", 1.0)
    bar = figure.colorbar(key, ax=panels, location=location, shrink=shrink, aspect=30, pad=0.02)
    names = ["0", *(f"{edge:g}" for edge in _RATIO_EDGES), "∞"]
    bar.set_ticks([0.5, *range(2, bins + 1)], labels=names)
    bar.minorticks_off()
    bar.set_label(f"{style.RATIO_LABEL}  (dots: too close to call)")


def cell_edges(centres: Floats) -> Floats:
    """Edges around increasing centres: halfway in log if all are positive, else halfway."""
    logarithmic = centres[0] > 0
    points = np.log(centres) if logarithmic else centres
    if points.size == 1:
        edges = points + np.array([-0.5, 0.5])
    else:
        middles = (points[1:] + points[:-1]) / 2
        edges = np.r_[2 * points[0] - middles[0], middles, 2 * points[-1] - middles[-1]]
    return np.asarray(np.exp(edges) if logarithmic else edges)


def outline_regimes(axes: Axes, x: Floats, y: Floats, regime: NDArray[np.str_]) -> LineCollection:
    """Draw the cell edges that part two regimes, so that the diagram also reads in grey."""
    corners = np.stack(np.meshgrid(x, y), axis=-1)
    across = np.stack([corners[1:-1, :-1], corners[1:-1, 1:]], 2)[regime[1:] != regime[:-1]]
    upright = np.stack([corners[:-1, 1:-1], corners[1:, 1:-1]], 2)[regime[:, 1:] != regime[:, :-1]]
    outline = LineCollection([*across, *upright], colors=style.INK, linewidths=0.6)
    axes.add_collection(outline, autolim=False)
    return outline
