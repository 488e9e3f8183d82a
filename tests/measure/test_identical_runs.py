"""Rounding must not decide how wide an interval is."""

import numpy as np

from forgetlib.measure.passage import MeanCurve, jointly
from forgetlib.seeds import stream


def test_identical_paired_runs_always_move_together():
    scores = stream(0, "runs").uniform(0.5, 1.5, size=(50, 200)) / np.arange(1, 201)
    curve = MeanCurve.of(np.arange(200.0), list(scores.T))
    times = curve.times(np.geomspace(0.01, 0.5, 100))
    ours, theirs = jointly(times, times, [curve.deviations_at(times[0])] * 2)
    assert (ours == theirs).all()
