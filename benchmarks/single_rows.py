"""Single rows over HTTP: bayesd, its rival and a bare app in turn, with wrk for the load."""

import argparse
from statistics import median

from benchmarks.harness import Load, observations, paired, serving

WORK = [("observe", 32), ("observe", 1), ("predict", 32)]


def main(rounds: int = 5, seconds: int = 3) -> None:
    rows = observations(2000)
    bodies = {"observe": rows, "predict": [{"x": row["x"]} for row in rows]}
    with (
        serving() as ours,
        serving(app="benchmarks.rival:app") as rival,
        serving(app="benchmarks.bare:app") as bare,
    ):
        ours.create("plain")
        ours.create("forgetting", forget={"half_life": 1000})
        sides = [(ours, "plain"), (rival, "plain"), (bare, "plain"), (ours, "forgetting")]
        ours.warm_up()
        print("| Work | Connections | bayesd | Rival | Ratio | Bare app | With `forget` |")
        print("|---|---|---|---|---|---|---|")
        for route, connections in WORK:
            loads: list[list[Load]] = [[] for _ in sides]
            for _ in range(rounds):
                for (server, model), found in zip(sides, loads, strict=True):
                    requests = ((f"{model}/{route}", body) for body in bodies[route])
                    found.append(server.load(requests, connections, seconds))
            rates = [[load.rate for load in found] for found in loads]
            cells = [
                f"{median(rate):,.0f}/s, p99 {median(load.p99 for load in found):.1f} ms"
                for rate, found in zip(rates, loads, strict=True)
            ]
            cells.insert(2, paired(rates[0], rates[1]))
            print(f"| `{route}` | {connections} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=3)
    main(**vars(parser.parse_args()))
