// What a Gaussian process has learned about its own scales.

import { html, refill, table } from "../dom.js";
import { count, number } from "../format.js";
import { Card } from "./card.js";

const MOST_LINES = 16;

/** `[name, value]` for each hyperparameter, through sums and products. */
function hyperparameters({ type, inputs, of, ...values }) {
  if (of) return of.flatMap(hyperparameters);
  return Object.entries(values).flatMap(([name, value]) =>
    Array.isArray(value)
      ? value.map((each, i) => [`${type} ${name}, ${inputs?.[i] ?? i + 1}`, each])
      : [[`${type} ${name}`, value]],
  );
}

function formula({ type, of }) {
  if (!of) return type;
  const parts = of.map((part) => (part.type === "sum" ? `(${formula(part)})` : formula(part)));
  return parts.join(type === "sum" ? " + " : " × ");
}

export class KernelCard extends Card {
  #table = html("div");

  constructor(page) {
    super(page, "Kernel");
    this.lay([], this.#table);
  }

  draw({ posterior: { kernel, mean, noise, log_evidence, points, exact } }) {
    const all = hyperparameters(kernel);
    const lines = [
      ...all.slice(0, MOST_LINES),
      ["Prior mean", mean],
      ...(noise ? [["Noise standard deviation", noise.std]] : []),
      ["Log evidence", log_evidence],
    ];
    refill(
      this.#table,
      table(
        ["Quantity", "Value"],
        lines.map(([name, value]) => [name, number(value)]),
      ),
    );
    return [
      `${formula(kernel)}, on ${count(points, "point")}${exact ? ": every row is kept" : ""}.`,
      all.length > MOST_LINES && `The first ${MOST_LINES} of ${all.length} hyperparameters.`,
    ];
  }
}
