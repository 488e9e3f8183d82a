// Gaussian noise and the budget that it buys. It follows forgetlib/privacy.py step by step, and
// supplies the two special functions that SciPy supplies there.
"use strict";

Explorer.privacy = (() => {
  const MARGIN = 1e-9; // added to log(delta); above the error of evaluating it
  const NARROW = 1e-4; // below this 1/kappa, the curve's two terms are too close to subtract
  const FAR_TAIL = -40;
  const SEARCH_RANGE = [1e-300, 1e300];

  /** exp(x²) erfc(x): a power series near 0, and Laplace's continued fraction beyond. */
  function erfcx(x) {
    if (x < 0) return 2 * Math.exp(x * x) - erfcx(-x);
    if (x < 1) {
      let series = 1;
      for (let n = 24; n > 0; n--) series = 1 + (series * 2 * x * x) / (2 * n + 1);
      return Math.exp(x * x) - (2 / Math.sqrt(Math.PI)) * x * series;
    }
    let fraction = x;
    for (let n = 20 + Math.ceil(250 / (x * x)); n > 0; n--) fraction = x + n / 2 / fraction;
    return 1 / Math.sqrt(Math.PI) / fraction;
  }

  /** The logarithm of the normal distribution function. */
  function logNormalCdf(x) {
    const t = x * Math.SQRT1_2;
    if (x < 0) return Math.log(erfcx(-t) / 2) - t * t;
    return Math.log1p((-erfcx(t) * Math.exp(-t * t)) / 2);
  }

  function mills(x) {
    return Math.sqrt(Math.PI / 2) * erfcx(-x / Math.SQRT2);
  }

  /** An upper bound on log(delta), on the curve of Balle and Wang (2018). */
  function logDelta(kappa, epsilon) {
    const width = 1 / kappa;
    const centre = -epsilon * kappa;
    if (centre === -Infinity) return -Infinity;
    const rounding = 4 * Number.EPSILON * (width / 2 - centre);
    const low = centre - width / 2;
    const high = centre + width / 2 + rounding;
    const logTail = logNormalCdf(high);
    if (high < FAR_TAIL) return logTail;
    const share =
      width < NARROW
        ? -Math.expm1(-width * (centre + 1 / mills(centre)))
        : 1 - mills(low) / mills(high);
    return logTail + Math.log(share) + MARGIN;
  }

  /** The least noise level that meets the budget, rounded up; Infinity if there is none. */
  function exactKappa(epsilon, delta) {
    const goal = Math.log(delta) - 1e-12;
    let [failing, meeting] = SEARCH_RANGE;
    if (logDelta(meeting, epsilon) > goal) return Infinity;
    while (meeting > failing * (1 + 1e-14)) {
      const middle = Math.sqrt(failing) * Math.sqrt(meeting);
      if (logDelta(middle, epsilon) <= goal) meeting = middle;
      else failing = middle;
    }
    return meeting;
  }

  /** The total variation that noise of level `kappa` leaves: its delta at epsilon 0. */
  function gaussianVariation(kappa) {
    return Math.min(1, Math.exp(logDelta(kappa, 0)) * (1 + Number.EPSILON));
  }

  return { exactKappa, gaussianVariation };
})();
