// A titled panel of a model's page. A subclass has `draw(state)`, which fills it.

import { Problem } from "../api.js";
import { html, refill } from "../dom.js";
import { count } from "../format.js";
import { areKnown } from "../inputs.js";
import { oneAtATime } from "../pacing.js";

/** Thrown by `draw` to say why there is nothing to show. */
export class Nothing extends Error {}

function need(isThere, { diagnostics }) {
  if (!diagnostics.rows) throw new Nothing("No rows yet.");
  if (!isThere) throw new Nothing("This appears after a few more rows.");
}

export const needScores = (state) => need(state.diagnostics.scored, state);

export const needInputs = (state) => need(areKnown(state.inputs), state);

/** Plots have only the rows that were scored. Says so while the others are many enough to miss. */
export function aboutUnscored({ diagnostics: { rows, scored, latest } }) {
  const isNoticed = scored === latest.length && rows - scored > rows / 10;
  return isNoticed && `Not drawn: ${count(rows - scored, "row")} that came too early to be scored.`;
}

export class Card {
  #controls = html("div", { class: "controls" });
  #content = html("div");
  #empty = html("p", { class: "empty" }, "Loading…");
  #note = html("p", { class: "note" });

  constructor(page, title, look = "") {
    this.page = page;
    const head = html("div", { class: "head" }, html("h2", {}, title), this.#controls);
    const attributes = { class: `card ${look}`, "aria-label": title };
    this.element = html("section", attributes, head, this.#content, this.#empty, this.#note);
  }

  lay(controls, ...content) {
    this.#controls.append(...controls.map((control) => control.element));
    this.#content.append(...content);
  }

  /** Gives false if it failed in a way that another try may mend. */
  redraw = oneAtATime(async () => {
    try {
      this.#show(null, await this.draw(this.page.state));
      return true;
    } catch (error) {
      if (error instanceof Problem && error.isGeneral) return false;
      if (!(error instanceof Nothing || error instanceof Problem)) throw error;
      this.#show(error.message, null);
      return error instanceof Nothing || error.isFinal;
    }
  });

  #show(reason, note) {
    this.#content.hidden = reason !== null;
    refill(this.#empty, reason);
    refill(this.#note, [note].flat().filter(Boolean).join(" ") || null);
  }
}
