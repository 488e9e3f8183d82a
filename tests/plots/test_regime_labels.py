import numpy as np
from matplotlib.figure import Figure

from forgetlib.plots.regime_labels import label_regimes

AXIS = np.arange(60.0)


def labels(regime, busy=None):
    axes = Figure().subplots()
    label_regimes(axes, AXIS, AXIS, regime, busy)
    return {text.get_text(): text for text in axes.texts}


def covered(grid, text):
    column, row = map(int, text.xyann)
    return grid[row - 2 : row + 2, column - 8 : column + 8]


def test_a_name_with_a_pointer_covers_no_boundary():
    regime = np.full((60, 60), "undecided")
    regime[34:] = "solved"
    regime[30:32, 28:32] = "efficient"
    sliver = labels(regime)["efficient"]
    assert regime[int(sliver.xy[1]), int(sliver.xy[0])] == "efficient"
    assert len(np.unique(covered(regime, sliver))) == 1


def test_a_name_keeps_off_busy_cells_if_it_can():
    regime, busy = np.full((60, 60), "undecided"), np.zeros((60, 60), dtype=bool)
    busy[:, 28:32] = True
    assert covered(busy, labels(regime)["undecided"]).any()
    assert not covered(busy, labels(regime, busy)["undecided"]).any()
    assert list(labels(regime, np.ones_like(busy))) == ["undecided"]
