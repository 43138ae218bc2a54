"""What forgetting costs for each row, and how soon it recovers from an abrupt change."""

import time

import numpy as np

from bayesd.core.rows import Rows
from bayesd.spec import Spec, parse_spec
from bayesd.tables.shaped import read_shaped

FIXED_GP = {"kernel": {"type": "matern52", "lengthscale": 1, "variance": 1}, "mean": 0}
COSTS = (
    # Kind, inputs, half-life, rows before the timing, rows timed, more of the spec.
    ("linear", 10, 200, 4000, 400, {}),
    ("linear", 300, 2000, 20_000, 600, {}),
    ("logistic", 10, 200, 6000, 400, {}),
    ("gp", 2, 50, 1000, 40, FIXED_GP | {"noise": {"std": 0.5}}),
    ("gp", 2, 200, 2000, 60, FIXED_GP | {"noise": {"std": 0.5}, "budget": 500}),
    ("beta_binomial", 0, 200, 1000, 400, {}),
)
HALF_LIFE, NOISE, SEEDS = 100, 0.5, 20


def spec_of(kind: str, inputs: int, **fields: object) -> Spec:
    return parse_spec({"kind": kind, "inputs": [f"x{i}" for i in range(inputs)], **fields})


def rows_of(spec: Spec, x: np.ndarray, y: np.ndarray) -> Rows:
    return read_shaped(spec.row_schema(), x.tolist(), {"y": y.tolist()}).rows


def milliseconds_a_row(spec: Spec, before: int, timed: int) -> float:
    """With the refits that a server would run in the background."""
    random = np.random.default_rng(0)
    x = random.normal(size=(before + timed, len(spec.inputs)))
    y = x[:, :1].sum(axis=1) + random.normal(0, NOISE, len(x))
    rows = rows_of(spec, x, y if spec.kind in ("linear", "gp") else 1 * (y > 0))
    model = spec.build().learn(rows[:before])
    began = time.process_time()
    for row in range(before, len(rows)):
        model = model.learn(rows[row : row + 1])
        if model.wants_refit:
            model = model.refit(quick=True)
    return 1e3 * (time.process_time() - began) / timed


def recovery(seed: int) -> list[float]:
    """The RMSE over the noise, 0 to 7 half-lives after five standard normal weights are redrawn."""
    random, spec = (
        np.random.default_rng(seed),
        spec_of("linear", 5, forget={"half_life": HALF_LIFE}),
    )

    def drawn(weights: np.ndarray, count: int) -> Rows:
        x = random.normal(size=(count, 5))
        return rows_of(spec, x, x @ weights + random.normal(0, NOISE, count))

    old, new = random.normal(size=(2, 5))
    model, fresh, errors = spec.build().learn(drawn(old, 20 * HALF_LIFE)), drawn(new, 5000), []
    for _ in range(8):
        errors.append(np.sqrt(np.mean((model.predict(fresh.inputs).mean - fresh.target) ** 2)))
        for _ in range(HALF_LIFE // 10):
            model = model.learn(drawn(new, 10))
    return [error / NOISE for error in errors]


def main() -> None:
    print("| Kind | Inputs | Budget | Half-life | Without, ms | With, ms |")
    print("|---" * 6 + "|")
    for kind, inputs, half_life, before, timed, fields in COSTS:
        without, forgetful = (
            milliseconds_a_row(spec_of(kind, inputs, forget=forget, **fields), before, timed)
            for forget in (None, {"half_life": half_life})
        )
        budget = fields.get("budget", 2000 if kind == "gp" else "")
        print(f"| `{kind}` | {inputs} | {budget} | {half_life} | {without:.2g} | {forgetful:.2g} |")
    errors = np.array([recovery(seed) for seed in range(SEEDS)])
    print("\n| Half-lives since | " + " | ".join(map(str, range(8))) + " |")
    print("|---" * 9 + "|")
    for name, figures in (("Median", np.median(errors, axis=0)), ("Worst", errors.max(axis=0))):
        print(f"| {name} | " + " | ".join(f"{figure:.2f}" for figure in figures) + " |")


if __name__ == "__main__":
    main()
