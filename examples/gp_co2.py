"""Forecast atmospheric CO2 with a composed kernel: a trend, a season that drifts, and wiggles.

The series is Keeling and Whorf's from Mauna Loa, as statsmodels ships it. With a server running,
this learns the months before 1992, and forecasts the ten years after:

    python examples/gp_co2.py co2.png
"""

import statsmodels.api as sm
from matplotlib.figure import Figure

from plotting import band, parse_arguments, temporary_model

# A kernel sees a timestamp in years. The starts say which part is meant for which scale.
TREND = {"type": "rbf", "lengthscale": {"start": 50}}
SEASON = {
    "type": "product",
    "of": [
        {"type": "rbf", "lengthscale": {"start": 100}, "variance": {"start": 5}},
        {"type": "periodic", "period": 1, "variance": 1},
    ],
}
WIGGLES = {"type": "rational_quadratic", "lengthscale": {"start": 1}, "variance": {"start": 0.5}}
SPEC = {
    "kind": "gp",
    "inputs": {"month": "timestamp"},
    "kernel": {"type": "sum", "of": [TREND, SEASON, WIGGLES]},
    "noise": {"std": {"start": 0.2}},
}


def main() -> None:
    arguments = parse_arguments(__doc__)
    monthly = sm.datasets.co2.load_pandas().data["co2"].resample("MS").mean().dropna()
    past, future = monthly[:"1991"], monthly["1992":]
    with temporary_model(arguments.url, SPEC) as (client, name):
        client.observe(name, past.index, past)
        client.refit(name)
        predictions = client.predict_many(name, future.index).predictions

    pairs = list(zip(predictions, future, strict=True))
    error = sum(abs(each.mean - y) for each, y in pairs) / len(pairs)
    hits = sum(each.interval.lower <= y <= each.interval.upper for each, y in pairs)
    print(f"Mean error {error:.2f} ppm; 95% intervals cover {hits} of {len(pairs)} months")

    figure = Figure(figsize=(10, 5), layout="constrained")
    axes = figure.subplots()
    axes.plot(past, "k.", ms=2, label="learned")
    band(axes, future.index, predictions, "interval", "95% interval")
    axes.plot(future, ".", color="tab:orange", ms=3, label="held out")
    axes.set(title="CO₂ at Mauna Loa", xlabel="year", ylabel="parts per million")
    axes.legend()
    figure.savefig(arguments.picture, dpi=100)
    print(f"Wrote {arguments.picture}")


if __name__ == "__main__":
    main()
