"""Borlänge from the command line: flows, safe routes for many trips, and `explain`."""

import csv
import random
import tomllib
from json import dumps

from harness import HERE, Table, agree


def run(bench):
    table = Table(
        "Borlänge from the command line",
        "Whole processes, after one run that compiles the kernels. The safe routes are for a "
        "random sample of the recorded origin-destination pairs.",
        ["Task", "Seconds", "Target", "Peak MB"],
    )
    if bench.data is None or bench.quick:
        table.remarks.append("Not run: it needs the data, and has no quick form.")
        yield table
        return
    folder = bench.folder
    (folder / "data").symlink_to(bench.data)
    text = (HERE.parent / "instances/needs-data/borlange.toml").read_text(encoding="utf-8")
    (safe := folder / "safe.toml").write_text(text, encoding="utf-8")
    content = tomllib.loads(text)
    fitted = {"problem": {"kind": "maxent"}, "mdps": {"town": content["mdps"]["town"]}}
    (fit := folder / "fit.json").write_text(dumps(fitted | {"experts": content["experts"]}))
    with (bench.data / "borlange/routes.csv").open() as stream:
        trips = [
            f"{r['link']},{r['destination']}" for r in csv.DictReader(stream) if r["step"] == "0"
        ]
    pairs = random.Random(bench.seed).sample(sorted(set(trips)), 200)
    for name, rows in ("demand", trips), ("pairs", pairs):
        (folder / f"{name}.csv").write_text("\n".join(["start,goal", *rows]))
    result, out = folder / "result.json", folder / "out.csv"
    bench.command("solve", fit, "--out", result)
    bench.command("solve", safe)

    def timed(task, target, *arguments):
        finished = bench.command(*arguments)
        assert finished.status == 0, task
        table.add(task, finished.seconds, target, round(finished.megabytes))
        return finished

    demand = "--demand", folder / "demand.csv"
    timed(f"Flows of {len(trips):,} trips", 3, "predict", fit, result, *demand, "--flows", out)
    rows = csv.DictReader(out.read_text().splitlines())
    agree(
        "arrivals", sum(float(r["flow"]) for r in rows if r["action"] == "stop"), len(trips), 1e-9
    )
    timed("Safe routes for 200 pairs", 20, "routes", safe, folder / "pairs.csv", "--out", out)
    regret = timed("Minimax regret", 10, "solve", safe, "--problem", "minimax-regret", "--json")
    agree("the regret", regret.json()["value"], 0.551316, 1e-5)
    explained = timed("`explain`", 6, "explain", safe, "--json").json()
    agree("the guarantee", explained["guarantee"], content["expected"]["value"], 1e-6)
    timed("`verify` of the fit", None, "verify", fit, result)
    yield table
