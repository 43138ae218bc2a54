// How well rows were predicted before they were learned, from the first to the last.

import { around } from "../charts/axes.js";
import { Chart } from "../charts/chart.js";
import { dots, line } from "../charts/marks.js";
import { Choice } from "../controls.js";
import { number, percent } from "../format.js";
import { Card, needScores } from "./card.js";

function scoresFor({ outcome }) {
  const isQuantity = outcome === "quantity";
  const baseline = isQuantity ? "Running mean" : "Class rates";
  return {
    "Mean error": { field: "mae", baseline, rival: (stretch) => stretch.baseline_mae, from: 0 },
    "Log score": { field: "log_score" },
    ...(isQuantity
      ? {
          Coverage: {
            field: "coverage",
            baseline: "The 90% promised",
            rival: () => 0.9,
            isShare: true,
          },
        }
      : { Accuracy: { field: "accuracy", isShare: true } }),
  };
}

export class HistoryCard extends Card {
  #score = new Choice("Score", this.redraw);
  #chart = new Chart();

  constructor(page) {
    super(page, "Score over time");
    this.lay([this.#score], this.#chart.element);
  }

  draw(state) {
    needScores(state);
    const scores = scoresFor(state.traits);
    const label = this.#score.offer(Object.keys(scores));
    const { field, baseline, rival, isShare, from } = scores[label];
    const { history } = state.diagnostics;
    const ours = history.map((stretch) => [stretch.rows, stretch[field]]);
    const theirs = rival ? history.map((stretch) => [stretch.rows, rival(stretch)]) : [];
    const values = isShare ? [0, 1] : [from, ...[...ours, ...theirs].map(([, y]) => y)];
    const show = isShare ? percent : number;
    this.#chart.draw({
      x: { label: "Rows learned", isWhole: true, domain: [0, 1.03 * history.at(-1).rows] },
      y: { label, isShare, domain: around(values) },
      marks: [
        line("rival", theirs),
        line("curve", ours),
        dots(
          "dots",
          ours.slice(-1).map((p) => [...p, 4]),
        ),
      ],
      legend: [["curve", "This model"], rival && ["rival", baseline]],
      readings: ours.map(([x, y]) => ({
        x,
        y,
        text: `Up to row ${number(x)}\n${label} ${show(y)}`,
      })),
    });
    return "Each row is predicted before it is learned.";
  }
}
