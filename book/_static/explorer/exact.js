// Exact fractions, and rounding that cannot make a bound false (forgetlib/rounding.py).
//
// The explorer's files are plain scripts that share one object, because a browser refuses modules
// on a page opened from disk. This one loads first.
"use strict";

const Explorer = {};

Explorer.exact = (() => {
  /** A ratio of two BigInts with a positive bottom. It is never reduced. */
  class Fraction {
    constructor(top, bottom = 1n) {
      this.top = top;
      this.bottom = bottom;
    }

    /** The value of a decimal such as "2.5e-3". A float counts as its shortest decimal. */
    static asWritten(number) {
      const { digits, power } = decimal(number);
      const scale = 10n ** BigInt(Math.abs(power));
      return power < 0 ? new Fraction(digits, scale) : new Fraction(digits * scale);
    }

    /** The binary value that a float really holds. */
    static ofFloat(number) {
      let bottom = 1n;
      for (; !Number.isInteger(number); number *= 2) bottom *= 2n;
      return new Fraction(BigInt(number), bottom);
    }

    plus({ top, bottom }) {
      return new Fraction(this.top * bottom + top * this.bottom, this.bottom * bottom);
    }

    minus({ top, bottom }) {
      return this.plus({ top: -top, bottom });
    }

    times({ top, bottom }) {
      return new Fraction(this.top * top, this.bottom * bottom);
    }

    over({ top, bottom }) {
      return new Fraction(this.top * bottom, this.bottom * top);
    }

    squared() {
      return this.times(this);
    }

    atMost({ top, bottom }) {
      return this.top * bottom <= top * this.bottom;
    }

    ceil() {
      return this.top / this.bottom + (this.top % this.bottom > 0n ? 1n : 0n);
    }

    /** The nearest float, by way of forty digits: top and bottom may each overflow one. */
    toFloat() {
      const shift = Math.max(0, 40 + String(this.bottom).length - String(this.top).length);
      return Number(`${(this.top * 10n ** BigInt(shift)) / this.bottom}e-${shift}`);
    }
  }

  /** A decimal as digits × 10^power. */
  function decimal(number) {
    const [mantissa, exponent = 0] = String(number).toLowerCase().split("e");
    const [whole, part = ""] = mantissa.split(".");
    return { digits: BigInt(whole + part), power: Number(exponent) - part.length };
  }

  /** The whole part of a positive BigInt's square root, by Newton's method from above. */
  function wholeRoot(square) {
    let root = 1n << BigInt(2 * square.toString(16).length);
    while (root * root > square) root = (root + square / root) / 2n;
    return root;
  }

  /** A positive float or BigInt cut to `kept` significant digits, as decimal text. */
  function rounded(number, kept, up) {
    const { digits, power } = decimal(number);
    const dropped = Math.max(0, String(digits).length - kept);
    const unit = 10n ** BigInt(dropped);
    return `${up ? new Fraction(digits, unit).ceil() : digits / unit}e${power + dropped}`;
  }

  return {
    Fraction,
    wholeRoot,
    roundUp: (number, kept) => Number(rounded(number, kept, true)),
    roundDown: (number, kept) => Number(rounded(number, kept, false)),
  };
})();
