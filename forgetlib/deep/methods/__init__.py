"""Retraining and the approximate unlearning methods, each cut to fit a budget.

A method takes a :class:`Request` and keyword settings, and returns the network to release. The
page on studies lists where each departs from its authors' description.
"""

import inspect
from collections.abc import Callable, Mapping

from torch import nn

from forgetlib.deep.methods.bad_teacher import bad_teacher
from forgetlib.deep.methods.fine_tune import fine_tune
from forgetlib.deep.methods.neggrad_plus import neggrad_plus
from forgetlib.deep.methods.noise_fine_tune import noise_control, noise_fine_tune
from forgetlib.deep.methods.nothing import nothing
from forgetlib.deep.methods.retrain import retrain
from forgetlib.deep.methods.salun import salun
from forgetlib.deep.methods.scrub import scrub
from forgetlib.deep.methods.sisa import sisa
from forgetlib.deep.study.design import Protocol
from forgetlib.errors import InputError, require_choice
from forgetlib.moved import keep_old_names

Method = Callable[..., nn.Module]


METHODS: dict[str, Method] = {
    method.__name__: method
    for method in (
        nothing,
        retrain,
        fine_tune,
        noise_fine_tune,
        noise_control,
        neggrad_plus,
        scrub,
        bad_teacher,
        salun,
        sisa,
    )
}


def check_arms(protocol: Protocol, methods: Mapping[str, Method]) -> None:
    """Refuse an unknown method or setting before anything is trained."""
    grids = {arm.method: arm.grid for arm in protocol.arms}
    for arm in protocol.arms:
        require_choice(methods, method=arm.method)
        for settings in grids[arm.follows or arm.method]:
            try:
                inspect.signature(methods[arm.method]).bind(None, **settings)
            except TypeError as error:
                raise InputError(f"the settings of {arm.method} do not fit it: {error}") from error


keep_old_names(__name__)
