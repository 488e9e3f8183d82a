"""Descend, verify, add noise, and keep nothing else: what the two estimators share."""

import math
import warnings
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted, validate_data

from forgetlib.arrays import Floats
from forgetlib.convex.certified.certificate import noise_deviation
from forgetlib.convex.certified.descent import Risk, descend_and_verify
from forgetlib.convex.problems.problem import require_scales
from forgetlib.errors import InputError, require_count
from forgetlib.estimators.certificate import Certificate, secret_normals
from forgetlib.estimators.table import Table
from forgetlib.privacy import exact_kappa
from forgetlib.seeds import stream

_FINEST_GRADIENT = 1e-13  # for each unit of a row's length; several hundred rounding errors
_LOUD = 0.1  # noise on a score, in logits or in units of the target's spread


class ForgettingModel(BaseEstimator, ABC):  # type: ignore[misc]
    """A linear model whose every fitted attribute is rebuilt from the rows last given."""

    mu: float
    epsilon: float
    delta: float
    tolerance: float
    standardise: bool
    random_state: int | None
    intercept_: Any

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Solve from 0, verify, and add noise. Sets ``certificate_``."""
        return self._release(X, y, earlier=None)

    def forget(self, X_retain: ArrayLike, y_retain: ArrayLike) -> Self:
        """Forget every row that is not given: descend from the weights, verify, add fresh noise.

        Pass the rows **to keep**. A DataFrame may leave out columns, and ``y_retain`` classes, that
        only forgotten rows used. After an error the model is unchanged, and has forgotten nothing.
        """
        check_is_fitted(self)
        return self._release(X_retain, y_retain, earlier=self)

    def __getstate__(self) -> dict[str, Any]:
        # Whoever has the seed can subtract the noise, so a fitted model is saved without it.
        return dict(super().__getstate__()) | ({"random_state": None} if _fitted(self) else {})

    @abstractmethod
    def _learn(self, table: Table, y: NDArray[Any], earlier: Self | None) -> None:
        """Set ``coef_`` and ``intercept_`` from the result of :meth:`_noisy_optimum`."""

    def _release(self, X: ArrayLike, y: ArrayLike, earlier: Self | None) -> Self:
        # Built on a blank copy, so that no earlier attribute survives and an error changes nothing.
        blank = clone(self)
        blank.certificate_ = self._certificate()
        values, targets = validate_data(blank, X, y, dtype=np.float64)
        table = Table(values, standardise=self.standardise)
        blank._check_scale(table)
        blank._learn(table, targets, earlier)
        for name in _fitted(self):
            delattr(self, name)
        for name, value in _fitted(blank).items():
            setattr(self, name, value)
        return self

    def _certificate(self) -> Certificate:
        require_scales(mu=self.mu, tolerance=self.tolerance)
        if not isinstance(self.standardise, bool | np.bool_):
            raise InputError(f"standardise must be True or False, not {self.standardise!r}")
        if self.random_state is not None:
            require_count(0, random_state=self.random_state)
        kappa = exact_kappa(epsilon=self.epsilon, delta=self.delta)
        deviation = noise_deviation(kappa, float(self.tolerance))
        if not math.isfinite(deviation):
            raise InputError("this tolerance and budget need more noise than a float can hold")
        return Certificate(
            epsilon=float(self.epsilon),
            delta=float(self.delta),
            mu=float(self.mu),
            tolerance=float(self.tolerance),
            deviation=deviation,
            seeded=self.random_state is not None,
        )

    def _check_scale(self, table: Table) -> None:
        finest = _FINEST_GRADIENT * table.uncentred_length
        if self.mu * self.tolerance < finest:
            raise InputError(
                f"rounding error could decide the check: on these rows mu * tolerance must be at "
                f"least {finest:.2g}. Raise one of them, or centre and rescale the columns"
            )
        if (noise := self.certificate_.deviation * table.row_length) > _LOUD:
            warnings.warn(
                f"the noise moves a typical row's score by {noise:.2g}, which may cost accuracy: "
                "lower the tolerance" + ", or set standardise=True" * (not self.standardise),
                stacklevel=4,
            )

    def _noisy_optimum(self, risk: Risk, table: Table, start: Floats) -> Floats:
        verified = descend_and_verify(risk, start.ravel(), self.tolerance)
        if self.random_state is None:
            noise = secret_normals(start.size)
        else:
            # Named by the rows left, so that a request does not repeat the draw before it.
            noise = stream(self.random_state, "estimator", table.rows).standard_normal(start.size)
        return np.asarray(verified + self.certificate_.deviation * noise).reshape(start.shape)

    def _coef_of(self, earlier: Self) -> Floats:
        """The earlier model's ``coef[output, column]``, for the columns that are given now."""
        coef: Floats = np.atleast_2d(earlier.coef_)
        if hasattr(self, "feature_names_in_") and hasattr(earlier, "feature_names_in_"):
            return coef[:, positions(self.feature_names_in_, earlier.feature_names_in_, "column")]
        if self.n_features_in_ != earlier.n_features_in_:
            raise InputError(
                f"X_retain has {self.n_features_in_} columns, but the model was fitted on "
                f"{earlier.n_features_in_}: only named columns can be left out"
            )
        return coef

    def _scores(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        values = validate_data(self, X, dtype=np.float64, reset=False)
        return np.asarray(values @ self.coef_.T + self.intercept_)


def positions(names: NDArray[Any], known: NDArray[Any], kind: str) -> list[int]:
    """Where each of the retained rows' columns or classes stood in the earlier model."""
    place = {name: index for index, name in enumerate(known.tolist())}
    for name in names.tolist():
        if name not in place:
            raise InputError(f"the model was not fitted on the {kind} {name!r}: call fit instead")
    return [place[name] for name in names.tolist()]


def _fitted(model: ForgettingModel) -> dict[str, Any]:
    return {name: value for name, value in vars(model).items() if name.endswith("_")}
