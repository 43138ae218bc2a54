// The little mathematics that turns a posterior's parameters into shapes.

const Z_975 = 1.959963984540054;

export const evenly = (low, high, n) =>
  Array.from({ length: n }, (_, i) => low + ((high - low) * i) / (n - 1));

export const sum = (values) => values.reduce((total, value) => total + value, 0);

/** The least and the greatest of the finite values, or null without any. */
export function extent(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    if (Number.isFinite(value)) [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  return low <= high ? [low, high] : null;
}

/** Stirling's series, after stepping up to where it is good to 1e-10. */
export function logGamma(x) {
  if (x < 10) return logGamma(x + 1) - Math.log(x);
  const series = 1 / (12 * x) - 1 / (360 * x ** 3) + 1 / (1260 * x ** 5);
  return (x - 0.5) * Math.log(x) - x + Math.log(2 * Math.PI) / 2 + series;
}

/**
 * Half a 95% interval, in standard deviations, of a Student-t with over 2 degrees of freedom.
 * The Cornish-Fisher expansion is within 1% there, and within 0.01% from 5 on.
 */
export function halfWidth95(freedom = Infinity) {
  const z = Z_975;
  const terms = [
    z,
    (z ** 3 + z) / 4,
    (5 * z ** 5 + 16 * z ** 3 + 3 * z) / 96,
    (3 * z ** 7 + 19 * z ** 5 + 17 * z ** 3 - 15 * z) / 384,
    (79 * z ** 9 + 776 * z ** 7 + 1482 * z ** 5 - 1920 * z ** 3 - 945 * z) / 92160,
  ];
  return sum(terms.map((term, power) => term / freedom ** power)) * Math.sqrt(1 - 2 / freedom);
}

/** The outline of the smallest region that holds `mass` of a normal or Student-t pair. */
export function ellipse({ means, stds, correlation, freedom = Infinity }, mass) {
  const normal = -2 * Math.log(1 - mass);
  const radius = Math.sqrt(
    freedom < Infinity ? (freedom - 2) * Math.expm1(normal / freedom) : normal,
  );
  const lag = Math.acos(Math.max(-1, Math.min(1, correlation)));
  return evenly(0, 2 * Math.PI, 97).map((angle) => [
    means[0] + radius * stds[0] * Math.cos(angle),
    means[1] + radius * stds[1] * Math.cos(angle - lag),
  ]);
}

export function correlationOf(first, second) {
  const [a, b] = [first, second].map((values) => {
    const mean = sum(values) / values.length;
    return values.map((value) => value - mean);
  });
  const dot = (u, v) => sum(u.map((value, i) => value * v[i]));
  return dot(a, b) / Math.sqrt(dot(a, a)) / Math.sqrt(dot(b, b));
}
