"""When is machine unlearning cheaper than retraining?

Every experiment yields cost curves, and :mod:`forgetlib.measure` turns a retraining curve and an
unlearning curve into times, ratios and regimes. Import the part you need; this module loads none.
"""

import sys

from forgetlib.errors import InputError
from forgetlib.moved import OldModules

__all__ = ["InputError"]

sys.meta_path.append(OldModules())
