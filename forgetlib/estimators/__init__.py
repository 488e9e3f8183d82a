"""scikit-learn models that forget rows, with a certificate (:doc:`/book/reference/estimators`)."""

from forgetlib.estimators.certificate import Certificate
from forgetlib.estimators.linear import ForgettingClassifier, ForgettingRegressor

__all__ = ["Certificate", "ForgettingClassifier", "ForgettingRegressor"]
