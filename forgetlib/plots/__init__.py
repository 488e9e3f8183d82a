"""Figures. Each function takes results and returns a Matplotlib figure; none runs an experiment."""

from forgetlib.moved import keep_old_names

keep_old_names(__name__)
