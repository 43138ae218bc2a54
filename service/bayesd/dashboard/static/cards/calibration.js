// Whether the model's probabilities come true.

import { Chart } from "../charts/chart.js";
import { band, dots, line } from "../charts/marks.js";
import { Choice } from "../controls.js";
import { percent } from "../format.js";
import { Card, needScores } from "./card.js";

const SHARES = { isShare: true, domain: [-0.04, 1.04] };

export class CalibrationCard extends Card {
  #rows = new Choice("Rows", this.redraw);
  #chart = new Chart();

  constructor(page) {
    super(page, "Calibration");
    this.lay([this.#rows], this.#chart.element);
  }

  draw(state) {
    needScores(state);
    const { diagnostics, traits } = state;
    const hasOlder = diagnostics.scored > diagnostics.recent.scored;
    const isAll = this.#rows.offer(hasOlder ? ["Recent", "All"] : []) === "All";
    const { calibration } = isAll ? diagnostics : diagnostics.recent;
    if (traits.outcome !== "quantity") {
      this.#chart.draw(reliability(calibration.filter((bin) => bin.share > 0)));
      return "On the diagonal, what is called 70% likely happens 70% of the time.";
    }
    this.#chart.draw(histogram(calibration));
    return "Level bars are right. A U means that intervals are too narrow, and a hump too wide.";
  }
}

function histogram(bins) {
  const top = Math.max(0.2, ...bins.map((bin) => bin.observed));
  const bar = ({ lower, upper, observed }) =>
    band("band solid", [
      [lower + 0.006, 0, observed],
      [upper - 0.006, 0, observed],
    ]);
  return {
    x: { label: "Outcome’s place in its prediction", isShare: true, domain: [0, 1] },
    y: { label: "Share of rows", isShare: true, domain: [0, 1.08 * top] },
    marks: [
      bins.map(bar),
      line("rival", [
        [0, bins[0].expected],
        [1, bins[0].expected],
      ]),
    ],
    legend: [
      ["band solid", "Observed"],
      ["rival", "Expected"],
    ],
    readings: bins.map(({ lower, upper, observed }) => ({
      x: (lower + upper) / 2,
      y: observed,
      text: `${percent(lower)} to ${percent(upper)}\n${percent(observed)} of the rows`,
    })),
  };
}

function reliability(bins) {
  const points = bins.map(({ expected, observed, share }) => [
    expected,
    observed,
    3 + 8 * Math.sqrt(share),
  ]);
  return {
    x: { label: "Probability given", ...SHARES },
    y: { label: "How often it happened", ...SHARES },
    marks: [
      line("rival", [
        [0, 0],
        [1, 1],
      ]),
      line("draw", points),
      dots("dots", points),
    ],
    legend: [
      ["dots", "Observed, larger with more rows"],
      ["rival", "Expected"],
    ],
    readings: bins.map(({ expected, observed, share }) => ({
      x: expected,
      y: observed,
      text: `Given ${percent(expected)}, happened ${percent(observed)}\n${percent(share)} of the rows`,
    })),
  };
}
