// The posterior of a group's parameter, as `{at, range}`: its density, and where nearly all of it
// lies. Null while it is improper.

import { logGamma } from "./maths.js";

const REACH = 4.5;

/** a·log(x), which is 0 for a = 0 even at x = 0. */
const timesLog = (a, x) => (a === 0 ? 0 : a * Math.log(x));

export function beta({ alpha, beta }) {
  if (!(alpha > 0 && beta > 0)) return null;
  const mean = alpha / (alpha + beta);
  const reach = REACH * Math.sqrt((mean * (1 - mean)) / (alpha + beta + 1));
  const constant = logGamma(alpha + beta) - logGamma(alpha) - logGamma(beta);
  return {
    at: (x) => Math.exp(constant + timesLog(alpha - 1, x) + timesLog(beta - 1, 1 - x)),
    range: [Math.max(mean - reach, 0), Math.min(mean + reach, 1)],
  };
}

export function gamma({ shape, rate }) {
  if (!(shape > 0 && rate > 0)) return null;
  const reach = REACH * Math.sqrt(shape);
  const constant = shape * Math.log(rate) - logGamma(shape);
  return {
    at: (x) => Math.exp(constant + timesLog(shape - 1, x) - rate * x),
    range: [Math.max(shape - reach, 0) / rate, (shape + reach) / rate],
  };
}

/** Of the mean, under a normal-inverse-gamma. */
export function student({ mean, count, shape, scale }) {
  if (!(count > 0 && shape > 0 && scale > 0)) return null;
  const spread = Math.sqrt((2 * scale) / count);
  const reach = REACH * Math.sqrt(scale / shape / count);
  const constant = logGamma(shape + 0.5) - logGamma(shape) - Math.log(Math.sqrt(Math.PI) * spread);
  return {
    at: (x) => Math.exp(constant - (shape + 0.5) * Math.log1p(((x - mean) / spread) ** 2)),
    range: [mean - reach, mean + reach],
  };
}
