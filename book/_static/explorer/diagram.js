// The proved diagram, as three panels that share the axis of the target.
//
// Positions are percentages, so a panel fits a phone or a printed page without being redrawn.
"use strict";

Explorer.diagram = (() => {
  const { regimes } = Explorer.theory;

  const COLUMNS = 40;
  const ROWS = 78;
  // Every axis is logarithmic: its ends and ticks are powers of ten. `share` is e / e0.
  const AXES = {
    share: { from: -12, to: 1, ticks: [-12, -9, -6, -3, 0] },
    dim: { from: 0, to: 10, ticks: [2, 5, 8] },
    forgetFraction: { from: -8, to: 0, ticks: [-6, -4, -2] },
    epsilon: { from: -2, to: 4, ticks: [-1, 1, 3] },
  };

  const along = ({ from, to }, power) => (power - from) / (to - from);
  const centres = ({ from, to }, count) =>
    Array.from({ length: count }, (_, k) => 10 ** (from + ((k + 0.5) / count) * (to - from)));
  const percent = (part) => `${100 * part}%`;
  const clamped = (part) => Math.min(1, Math.max(0, part));

  function add(parent, tag, attributes) {
    const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    return parent.appendChild(element);
  }

  function addPower(svg, power, attributes) {
    const label = add(svg, "text", attributes);
    label.append("10");
    add(label, "tspan", { dy: "-0.5em" }).append(String(power).replace("-", "−"));
  }

  /** Path data for each regime's cells, and for the edges between regimes. Row 0 is the top. */
  function outlines(columns) {
    const paths = { solved: "", trivial: "", efficient: "", inefficient: "", undecided: "" };
    let edges = "";
    columns.forEach((column, x) => {
      let start = 0;
      column.forEach((regime, y) => {
        if (x > 0 && columns[x - 1][y] !== regime) edges += `M${x} ${y}v1`;
        if (column[y + 1] === regime) return;
        paths[regime] += `M${x} ${start}h1V${y + 1}h-1z`;
        edges += `M${x} ${y + 1}h1`;
        start = y + 1;
      });
    });
    return { paths, edges };
  }

  /** One cut through the diagram: the target against `setting`, with the others held. */
  class Panel {
    constructor(svg, labelTarget) {
      this.setting = svg.dataset.axis;
      this.axis = AXES[this.setting];
      this.cells = add(svg, "svg", {
        viewBox: `0 0 ${COLUMNS} ${ROWS}`,
        preserveAspectRatio: "none",
      });
      add(svg, "rect", { class: "explorer-rule", width: "100%", height: "100%" });
      for (const power of this.axis.ticks) {
        const x = percent(along(this.axis, power));
        add(svg, "line", { class: "explorer-rule", x1: x, x2: x, y1: "100%", y2: "102%" });
        addPower(svg, power, { x, y: "100%", dy: "1.6em", "text-anchor": "middle" });
      }
      for (const power of AXES.share.ticks) {
        const y = percent(1 - along(AXES.share, power));
        add(svg, "line", { class: "explorer-rule", x1: -4, x2: 0, y1: y, y2: y });
        if (labelTarget) addPower(svg, power, { x: -6, y, dy: "0.3em", "text-anchor": "end" });
      }
      this.point = add(svg, "circle", { class: "explorer-point", r: 6 });
    }

    colour(settings) {
      // The other settings only move the point, and the cells are the slow part.
      const shaping = ["dim", "forgetFraction", "epsilon", "delta", "regularised", "gaussian"];
      const held = shaping.map((name) => name === this.setting || settings[name]).join();
      if (held === this.held) return;
      this.held = held;
      let values = centres(this.axis, COLUMNS);
      if (this.setting === "dim") values = values.map((value) => BigInt(Math.round(value)));
      const shares = centres(AXES.share, ROWS).reverse();
      const { paths, edges } = outlines(regimes(settings, this.setting, values, shares));
      this.cells.replaceChildren();
      for (const [regime, d] of Object.entries(paths)) {
        add(this.cells, "path", { "data-regime": regime, d });
      }
      add(this.cells, "path", { class: "explorer-rule", d: edges });
    }

    /** Move the point. One that lies beyond the axes becomes a ring on the nearest edge. */
    mark(settings, e0) {
      const x = along(this.axis, Math.log10(Number(settings[this.setting])));
      const y = 1 - along(AXES.share, Math.log10(settings.excess) - Math.log10(e0));
      this.point.setAttribute("cx", percent(clamped(x)));
      this.point.setAttribute("cy", percent(clamped(y)));
      this.point.classList.toggle("explorer-beyond", x !== clamped(x) || y !== clamped(y));
    }
  }

  return { AXES, Panel };
})();
