"""Tune a costly experiment in 25 runs: the temperature and the time that give the most yield.

With a server running:

    python examples/tune_experiment.py
"""

import argparse
import math
import random
import sys
import uuid

import httpx

RUNS = 25
NOISE = random.Random(0)


def run_experiment(celsius: float, minutes: float) -> float:
    """Stands in for the laboratory: 90% at 172 °C and 38 minutes, measured to about 0.5."""
    heat, time = (celsius - 172) / 45, (minutes - 38) / 30
    return 90 * math.exp(-(heat**2 + heat * time + time**2)) + NOISE.gauss(0, 0.5)


def tune(client: httpx.Client, model: str) -> None:
    spec = {"kind": "gp", "inputs": ["celsius", "minutes"], "target": "yield"}
    client.put(model, json=spec)

    search = {"bounds": {"celsius": [120, 220], "minutes": [10, 60]}, "goal": "max", "seed": 1}
    tried = []
    for _ in range(RUNS):
        x = client.post(f"{model}/choose", json=search).json()["x"]
        client.post(f"{model}/observe", json={"x": x, "y": run_experiment(**x)})
        tried.append(x)

    predictions = client.post(f"{model}/predict", json={"x": tried}).json()["predictions"]
    x, best = max(zip(tried, predictions, strict=True), key=lambda pair: pair[1]["mean"])
    band = best["mean_interval"]
    print(f"Use {x['celsius']:.0f} degrees for {x['minutes']:.0f} minutes.")
    print(f"Expect a yield of {band['lower']:.1f} to {band['upper']:.1f}.")


def exit_on_error(response: httpx.Response) -> None:
    if response.is_error:
        response.read()
        sys.exit(response.json()["detail"])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--url", default="http://localhost:8000")
    url, model = parser.parse_args().url, f"/v1/models/example-{uuid.uuid4().hex}"
    hooks = {"response": [exit_on_error]}
    with httpx.Client(base_url=url, timeout=60, trust_env=False, event_hooks=hooks) as client:
        try:
            tune(client, model)
        except httpx.ConnectError:
            sys.exit(f"No server answers at {url}. Start one with: make serve")
        client.delete(model)


if __name__ == "__main__":
    main()
