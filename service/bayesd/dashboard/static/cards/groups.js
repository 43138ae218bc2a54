// The posterior of each group of a conjugate model, as in an A/B test.

import { around } from "../charts/axes.js";
import { Chart, swatch } from "../charts/chart.js";
import { band, colour, line } from "../charts/marks.js";
import { Choice, Filter } from "../controls.js";
import { beta, gamma, student } from "../densities.js";
import { gauge, html, refill, table } from "../dom.js";
import * as format from "../format.js";
import { evenly, extent, sum } from "../maths.js";
import { Card, Nothing } from "./card.js";

const SHOWN = 7;
const FAMILIES = {
  beta_binomial: { density: beta, label: (target) => `Chance of ${target}`, isShare: true },
  gamma_poisson: { density: gamma, label: (target) => `Rate of ${target}` },
  normal_inverse_gamma: { density: student, label: (target) => `Mean of ${target}` },
  dirichlet_multinomial: { density: beta, label: (target) => `Chance of ${target}`, isShare: true },
};

const nameOf = ({ x }) =>
  Object.values(x)
    .map((level) => level ?? "(missing)")
    .join(", ") || "all";

/** One class against the rest, which is a beta. */
function marginal({ rows, parameters: { concentration }, mean, variance }, name) {
  const alpha = concentration[name];
  const parameters = { alpha, beta: sum(Object.values(concentration)) - alpha };
  return { rows, parameters, mean: mean[name], variance: variance[name] };
}

export class GroupsCard extends Card {
  #class = new Choice("Class", this.redraw);
  #filter = new Filter("Find a group", this.redraw);
  #chart = new Chart();
  #table = html("div");

  constructor(page) {
    super(page, "Groups", "groups");
    this.lay([this.#class, this.#filter], this.#chart.element, this.#table);
  }

  draw({ traits, posterior }) {
    const family = FAMILIES[traits.kind];
    const { all, heading, target } = this.#contenders(traits, posterior);
    if (!all.length) throw new Nothing("No rows yet.");
    const isRanked = all.length > 1 && "probability_best" in all[0];
    const shown = this.#filter
      .pick(all, SHOWN, (each) => (isRanked ? each.probability_best : each.mean) ?? -1)
      .map((each, i) => ({ ...each, color: colour(i), density: family.density(each.parameters) }));
    if (!shown.length) throw new Nothing("No group matches.");
    const proper = shown.filter((each) => each.density);
    this.#chart.element.hidden = !proper.length;
    if (proper.length) this.#chart.draw(densities(proper, family.label(target), family.isShare));
    refill(this.#table, standings(shown, heading, family.isShare, isRanked));
    return [
      shown.length < all.length &&
        `${shown.length} of ${format.number(all.length)}: those likeliest to be the highest.`,
      proper.length < shown.length && "A group has no curve while its posterior is improper.",
    ];
  }

  /** What is compared: the groups or, in a Dirichlet model without inputs, the classes. */
  #contenders({ inputs, target, outcome }, { groups, classes = [] }) {
    const heading = inputs.map((input) => input.name).join(", ") || "Group";
    const named = (each) => groups.map((group) => ({ ...each(group), name: nameOf(group) }));
    if (outcome !== "classes") return { all: named((group) => group), heading, target };
    if (!classes.length || !groups.length) return { all: [] };
    if (!inputs.length) {
      return {
        all: classes.map((name) => ({ ...marginal(groups[0], name), name })),
        heading: "Class",
        target,
      };
    }
    const chosen = this.#class.offer(classes);
    return {
      all: named((group) => marginal(group, chosen)),
      heading,
      target: `${target} = ${chosen}`,
    };
  }
}

function densities(groups, label, isShare) {
  const domain = extent(groups.flatMap(({ density }) => density.range));
  // Each on a grid of its own as well, so that a narrow one beside a wide one keeps its peak.
  const curves = groups.map(({ density }) =>
    [...evenly(...domain, 100), ...evenly(...density.range, 120)]
      .sort((a, b) => a - b)
      .map((x) => [x, density.at(x)]),
  );
  // Not at the very ends, where a density may have a pole.
  const peaks = groups.map(({ density }) =>
    Math.max(
      ...evenly(...density.range, 80)
        .slice(1, -1)
        .map(density.at),
    ),
  );
  const show = isShare ? format.percent : format.within(...domain);
  return {
    x: { label, isShare, domain: around(domain, 0) },
    y: { label: "Posterior density", domain: [0, 1.1 * (extent(peaks)?.[1] || 1)] },
    marks: groups.flatMap(({ color }, i) => [
      band(
        "band",
        curves[i].map(([x, y]) => [x, 0, y]),
        color,
      ),
      line("curve", curves[i], color),
    ]),
    readings: groups.map(({ name, mean, density }) => ({
      x: mean,
      y: density.at(mean),
      text: `${name}\nMean ${show(mean)}`,
    })),
    along: "xy",
  };
}

function standings(groups, heading, isShare, isRanked) {
  const [factor, unit] = isShare ? [100, "%"] : [1, ""];
  const cells = ({ name, color, rows, mean, variance, probability_best: best }) => {
    const std = Math.sqrt(variance ?? NaN);
    const show = (value, as) =>
      Number.isFinite(value) ? as(factor * value) + unit : format.number(null);
    return [
      [swatch("dots", color), format.shortened(name, 60)],
      format.number(rows),
      show(mean, format.within(factor * (mean - std), factor * (mean + std))),
      show(std, (value) => format.number(value, 2)),
      ...(isRanked ? [gauge(best)] : []),
    ];
  };
  return table(
    [heading, "Rows", "Mean", "± std", ...(isRanked ? ["P(highest)"] : [])],
    groups.map(cells),
  );
}
