// The rows that the model least expected, which is where mistakes in the data show.

import { html, refill, table } from "../dom.js";
import * as format from "../format.js";
import { Card, needScores } from "./card.js";

export class SurprisesCard extends Card {
  #table = html("div", { class: "scrolls" });

  constructor(page) {
    super(page, "Surprises");
    this.lay([], this.#table);
  }

  draw(state) {
    needScores(state);
    const { inputs, outcome, target } = state.traits;
    const show = (value) =>
      outcome === "quantity" ? format.number(value, 4) : format.shortened(String(value), 24);
    const cells = ({ row, x, y, predicted, probability }) => [
      [`Row ${format.number(row)}`, html("small", {}, format.row(inputs, x, 3))],
      show(y),
      show(predicted),
      format.percent(probability),
    ];
    const headings = ["Least expected", format.shortened(target, 24), "Predicted", "Chance"];
    refill(this.#table, table(headings, state.diagnostics.surprises.slice(0, 6).map(cells)));
  }
}
