// A form that asks for one prediction, and asks again whenever the model changes.

import { Problem } from "../api.js";
import { gauge, html, notice, refill, table } from "../dom.js";
import { Field } from "../field.js";
import * as format from "../format.js";
import { probabilities } from "../spec.js";
import { Card } from "./card.js";

const SHOWN_CLASSES = 6;

export class TrialCard extends Card {
  #fields;
  #size;
  /** What the fields that the user has edited held when the form was last sent. */
  #sent = new Map();
  #isAsked = false;
  #answer = html("div", { class: "answer" });

  constructor(page) {
    super(page, "Try a prediction", "trial");
    const { inputs, size } = page.state.traits;
    this.#fields = inputs.map((input) => new Field(input));
    this.#size = size && new Field({ name: size, type: "number" });
    const submit = (event) => {
      event.preventDefault();
      this.#send();
    };
    const input = () => this.#answer.classList.add("stale");
    const fields = html(
      "div",
      { class: "fields" },
      this.#all.map((field) => field.element),
    );
    this.lay(
      [],
      html("form", { submit, input }, fields, html("button", { class: "primary" }, "Predict")),
      this.#answer,
    );
  }

  get #all() {
    return this.#size ? [...this.#fields, this.#size] : this.#fields;
  }

  #send() {
    this.#sent = new Map(
      this.#all.filter((field) => field.isEdited).map((field) => [field, field.value]),
    );
    this.#isAsked = true;
    this.#answer.classList.remove("stale");
    // Only the answer to a press is read out; live ones would never let a screen reader rest.
    this.#answer.setAttribute("aria-live", "polite");
    this.redraw();
  }

  async draw({ traits, inputs }) {
    const isAsked = this.#isAsked;
    this.#isAsked = false;
    if (!isAsked) this.#answer.removeAttribute("aria-live");
    this.#fields.forEach((field, i) => field.suggest(inputs[i]));
    this.#size?.suggest({ typical: 1 });
    const valueOf = (field) => (this.#sent.has(field) ? this.#sent.get(field) : field.typical);
    if (
      this.#fields.some((field) => valueOf(field) === undefined) &&
      !isAsked &&
      !this.#sent.size
    ) {
      return refill(
        this.#answer,
        html("p", { class: "note" }, "Fill in the inputs, and press Predict."),
      );
    }
    const entries = (fields) => fields.map((field) => [field.name, valueOf(field) ?? null]);
    const question = { x: Object.fromEntries(entries(this.#fields)) };
    if (this.#size) question[traits.size] = valueOf(this.#size);
    try {
      const prediction = await this.page.api.predict(question);
      const answer = (traits.outcome === "quantity" ? quantity : classes)(traits, prediction);
      refill(
        this.#answer,
        answer,
        prediction.warnings.map((each) => notice(each, "warning")),
      );
      if (isAsked)
        this.page.hold(new Map(entries(this.#fields.filter((field) => this.#sent.has(field)))));
    } catch (error) {
      if (!(error instanceof Problem) || !(error.isFinal || isAsked)) throw error;
      refill(this.#answer, notice(error, "bad"));
    }
  }
}

const headline = (name, value) =>
  html("p", { class: "headline" }, html("small", {}, name), html("b", {}, value));

function quantity({ target }, { mean, interval, mean_interval: inner }) {
  const line = (name, value) => html("div", {}, html("dt", {}, name), html("dd", {}, value));
  return [
    headline(`Expected ${target}`, format.within(inner.lower, inner.upper)(mean)),
    html(
      "dl",
      {},
      line("Next row, 95%", format.span(interval)),
      line("Mean, 95%", format.span(inner)),
    ),
  ];
}

function classes(traits, prediction) {
  const ranked = probabilities(traits, prediction).sort((a, b) => b[1] - a[1]);
  const cells = ([name, p]) => [format.shortened(name, 40), gauge(p)];
  return [
    headline(`Likeliest ${traits.target}`, format.shortened(String(prediction.label ?? "–"), 40)),
    ranked.length > 0 && table(["Class", "Probability"], ranked.slice(0, SHOWN_CLASSES).map(cells)),
  ];
}
