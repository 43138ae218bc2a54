"""Watch a Gaussian process learn y = sin(2πx) + noise under the exponential kernel.

With a server running, this draws the band and some sampled functions after 1, 2, 4 and 25 rows:

    python examples/gp_sine.py sine.png
"""

import numpy as np
from matplotlib.figure import Figure

from plotting import band, parse_arguments, temporary_model

NOISE = 0.15
SPEC = {
    "kind": "gp",
    "inputs": ["x"],
    "kernel": {"type": "exponential", "lengthscale": 0.5, "variance": 1},
    "noise": {"std": NOISE},
    "mean": 0,
}


def main() -> None:
    arguments = parse_arguments(__doc__)
    random = np.random.default_rng(3)
    x = random.random(25)
    y = np.sin(2 * np.pi * x) + random.normal(0, NOISE, len(x))
    grid = np.linspace(0, 1, 200)

    figure = Figure(figsize=(10, 7), layout="constrained")
    panels = figure.subplots(2, 2, sharex=True, sharey=True)
    with temporary_model(arguments.url, SPEC) as (client, name):
        sent = 0
        for count, axes in zip((1, 2, 4, 25), panels.flat, strict=True):
            client.observe(name, x[sent:count], y[sent:count])
            sent = count
            predictions = client.predict_many(name, grid).predictions
            band(axes, grid, predictions, "mean_interval", "95% band for the function")
            draws = client.sample(name, 3, grid, seed=count).draws
            lines = axes.plot(grid, np.transpose(draws), color="tab:orange", lw=0.6, alpha=0.7)
            lines[0].set_label("sampled functions")
            axes.plot(grid, np.sin(2 * np.pi * grid), "k--", lw=1, label="sin(2πx)")
            axes.plot(x[:count], y[:count], "ko", ms=4, label="rows")
            axes.set(title=f"After {count} row{'s' * (count > 1)}", xlabel="x", ylabel="y")
            axes.label_outer()
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    figure.savefig(arguments.picture, dpi=100)
    print(f"Wrote {arguments.picture}")


if __name__ == "__main__":
    main()
