"""What a user waits for besides solving: start-up, summaries, pictures, reports and batches."""

import json
import os
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
from harness import Table, agree

import irl_opt

INSTANCES = Path(__file__).resolve().parents[2] / "instances"


def run(bench):
    yield start_up(bench)
    yield showing(bench)
    yield batches(bench)


def start_up(bench):
    table = Table(
        "Start-up",
        "Whole processes, each with an empty numba cache; the median of 5.",
        ["Command", "Seconds", "Target", "Peak MB"],
    )
    result = bench.folder / "lunch.json"
    commands = [
        (["--help"], 0.3),
        (["solve", "--help"], 0.3),
        (["solve", INSTANCES / "two-routes.toml"], 1.0),
        (["solve", INSTANCES / "lava.toml"], 1.0),
        (["solve", INSTANCES / "lunch.toml", "--exact", "--out", result], 1.0),
        (["verify", INSTANCES / "lunch.toml", result], 1.0),
        (["solve", INSTANCES / "lava.toml", "--plot", bench.folder / "lava.png"], None),
        (["solve", INSTANCES / "lava.toml", "--report", bench.folder / "lava.html"], None),
    ]
    bare = bench.process([sys.executable, "-c", "import numpy, scipy.sparse"])
    missed = []
    for number, (arguments, target) in enumerate(commands):
        runs = []
        for repeat in range(1 if bench.quick else 5):
            with patch.dict(os.environ, NUMBA_CACHE_DIR=str(bench.folder / f"{number}-{repeat}")):
                runs.append(bench.command(*arguments))
        assert not any(finished.status for finished in runs), arguments
        shown = f"`{' '.join(getattr(word, 'name', word) for word in arguments)}`"
        seconds = float(np.median([finished.seconds for finished in runs]))
        table.add(shown, seconds, target, runs[0].megabytes)
        missed += [shown] * (target is not None and seconds > target)
    table.remarks.append(
        f"Python with NumPy and SciPy alone starts in {bare.seconds:.2f} s. "
        + (f"Over target: {', '.join(missed)}." if missed else "All targets are met.")
    )
    return table


def field(seed, side):
    """The content of an instance file: a slippery map of five terrains, in patches."""
    rng = np.random.default_rng(seed)
    patch_of = np.arange(side) * 10 // side
    cells = rng.choice(list("abcde"), (10, 10))[np.ix_(patch_of, patch_of)]
    costs = rng.uniform(0.1, 1, 5).round(2).tolist()
    grid = {"grid": list(map("".join, cells)), "terrains": {c: c for c in "abcde"}, "slip": 0.1}
    world = {"discount": 0.999, "start": [0, 0], "goal": [side - 1, side - 1], "map": grid}
    bounds = {name: [-2 * cost, -cost] for name, cost in zip("abcde", costs, strict=True)}
    return {"mdps": {"field": world}, "weights": {"bounds": bounds | {"goal": [1, 1]}}}


def showing(bench):
    table = Table(
        "Showing a result",
        "Seconds from Python, warm, for maxmin on a slippery map. The report includes `verify`.",
        ["Cells", "Solve", "Summary", "PNG", "SVG", "PDF", "Report", "Report kB"],
    )
    for side in (10,) if bench.quick else (50, 160, 500):
        table.add(side * side, *_show(bench, irl_opt.build(field(bench.seed, side))))
    return table


def _show(bench, instance):
    seconds, result = bench.time(lambda: irl_opt.solve(instance), 2)
    times = [seconds, bench.time(lambda: irl_opt.summary(instance, result))[0]]
    for ending in "png", "svg", "pdf":
        path = bench.folder / f"picture.{ending}"
        times.append(bench.time(lambda path=path: irl_opt.plot(instance, result, path), 2)[0])
    seconds, page = bench.time(lambda: irl_opt.report(instance, result), 2)
    assert "✓ Verified" in page
    return *times, seconds, len(page) // 1000


def batches(bench):
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    table = Table(
        "Many files",
        f"Seconds for `irl-opt solve --json` on slippery maps, with {cores} of the cores. "
        "The figure for one command a file is scaled up from the first three files.",
        ["Files", "Cells in each", "One command a file", "`--jobs 1`", "`--jobs 2`"],
    )
    for count, side in [(3, 10)] if bench.quick else [(20, 10), (200, 10), (12, 100)]:
        files = [bench.folder / f"field-{side}-{number}.json" for number in range(count)]
        for number, file in enumerate(files):
            file.write_text(json.dumps(field(bench.seed + number, side)))
        bench.command("solve", files[0])  # so that no timed run compiles
        alone = [bench.command("solve", file, "--json") for file in files[:3]]
        together = [bench.command("solve", *files, "--json", "--jobs", jobs) for jobs in (1, 2)]
        values = [
            [json.loads(line)["value"] for line in run.output.splitlines()] for run in together
        ]
        for one, two in zip(*values, strict=True):
            agree("--jobs 2", two, one, 1e-9)
        for single, one in zip(alone, values[0], strict=False):
            agree("a batch", one, single.json()["value"], 1e-9)
        separately = count * float(np.mean([single.seconds for single in alone]))
        table.add(count, side * side, separately, *(run.seconds for run in together))
    return table
