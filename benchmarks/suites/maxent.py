"""MaxEnt against econirl and imitation, and the other statistical kinds on their own."""

import json
import time
from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from generate import World, graph_world, grid_moves
from harness import HERE, Table, agree
from soft_reference import (
    borlange_file,
    bus_world,
    instance_of,
    named,
    pair_features,
    soft_optimal,
    vector,
)

import irl_opt

FEATURES, EPISODES, HORIZON = 8, 200, 50
CAP = 35  # seconds for a rival's whole process
INSTALLS = {"econirl": [["econirl==0.1.1"]], "imitation": [["torch==2.13.0"], ["imitation==1.0.1"]]}
MODELS = "horizon 50", "discounted, matching", "discounted, likelihood"


def run(bench):
    yield against_rivals(bench)
    if bench.data and not bench.quick:
        yield published_data(bench)
    yield alone(bench)


def against_rivals(bench):
    table = Table(
        "MaxEnt against econirl 0.1.1 and imitation 1.0.1",
        f"Slippery grids with {FEATURES} random features and {EPISODES} sampled episodes; discount "
        "0.95, or 1 with the horizon. Seconds for one warm fit, without reading or converting the "
        "data. The rivals are tuned, start near the answer and stop at a tolerance of 1e-4; "
        "irl-opt has its defaults. imitation has no infinite horizon. The weights are checked to "
        "agree to 2e-3.",
        ["model", "states", "irl-opt", "econirl", "imitation", "faster rival / irl-opt", "target"],
    )
    for model in MODELS:
        for side in (4,) if bench.quick else (10, 32):
            compare(bench, table, model, side)
    return table


def compare(bench, table, model, side):
    horizon, likelihood = HORIZON if model == MODELS[0] else None, model == MODELS[2]
    world, rows = demonstrations(bench.seed, side, horizon)
    if likelihood:
        expert = {"trajectories": rows}
    else:  # as the rivals count them: the mean step, times the discounted length of an episode
        shares = world.discount ** rows["step"]
        mean = shares @ world.features[rows["state"]] / shares.sum()
        expert = {"feature_expectations": named(mean * (horizon or 1 / (1 - world.discount)))}
    seconds, result = fit(bench, instance_of(world, expert, horizon=horizon))
    path = save(bench, world, rows, np.full(FEATURES, -0.5), horizon, likelihood)
    names = () if bench.quick else ("econirl", "imitation")[: 2 if horizon else 1]
    times = {name: rival(bench, name, path, result) for name in names}
    cells = [shown(*times[name]) if name in times else None for name in INSTALLS]
    table.add(model, world.size, seconds, *cells, *verdict(times.values(), seconds, world.size))


def published_data(bench):
    table = Table(
        "MaxEnt on published data",
        "Seconds for one warm fit. Those of irl-opt include three kinds of standard error, and "
        "econirl's none. It has no model of many goals with stopping as a choice.",
        ["data", "irl-opt", "econirl", "econirl / irl-opt", "target"],
    )
    for name, groups in ("group 4", [4]), ("groups 1-4", [1, 2, 3, 4]):
        world, rows = bus_world(bench.data, groups)
        seconds, result = fit(
            bench, instance_of(world, {"trajectories": rows, "independent": True})
        )
        path = save(bench, world, rows, np.array([8.0, 2.0]), None, True)
        theirs = rival(bench, "econirl", path, result)
        table.add(f"Rust, {name}", seconds, shown(*theirs), *verdict([theirs], seconds, world.size))
    path = borlange_file(bench.data, bench.folder)
    seconds, result = fit(bench, irl_opt.load(path))
    agree("Borlänge", result.log_likelihood, -6302.929422, 1e-9)
    table.add("Borlänge", seconds, None, None, met(seconds < 2, "2 s"))
    whole = bench.command("solve", path, "--json")
    table.remarks.append(
        f"From the command line Borlänge takes {whole.seconds:.2f} s, start-up and reading "
        f"included, of which the fit is {whole.json()['seconds']:.2f} s."
    )
    return table


def alone(bench):
    table = Table(
        "The statistical kinds at larger sizes",
        "The same grids and episodes, and a random graph with 3 actions and 3 successors each.",
        ["kind", "MDP", "states", "rounds", "seconds", "target"],
    )

    def add(kind, shape, instance, method=None):
        seconds, result = fit(bench, instance, method)
        size = instance.world.state_count
        target = met(seconds < 30, "30 s") if size >= 100_000 else None
        table.add(kind, shape, size, len(result.history), seconds, target)

    for side in (5,) if bench.quick else (32, 100, 317):
        world, rows = demonstrations(bench.seed, side)
        expert = {"trajectories": rows}
        add("maxent", "grid", instance_of(world, expert))
        if side > 100:
            continue
        add("maxent, paths", "grid", instance_of(world, expert, entropy="paths"))
        add("gail", "grid", instance_of(world, expert, kind="gail"))
        add("cloning, logistic", "grid", instance_of(world, expert, kind="cloning"), "logistic")
        scored = {"trajectories": rows | {"score": rows["episode"] % 7}}
        add("scores", "grid", instance_of(world, scored, kind="scores"))
    rng = np.random.default_rng(bench.seed)
    world = graph_world(rng, 30 if bench.quick else 100_000, FEATURES, 0.95)
    expert = soft_optimal(world, rng.uniform(-1, 1, FEATURES), tolerance=1e-3)
    add(
        "maxent", "graph", instance_of(world, {"trajectories": expert.simulate(rng, EPISODES, 100)})
    )
    return table


def demonstrations(seed, side, horizon=None):
    """The last cell pays nothing and cannot be left, since the rivals have no terminal states."""
    rng, size = np.random.default_rng(seed), side * side
    features = rng.random((size, FEATURES)) * (np.arange(size) < size - 1)[:, None]
    loops = np.ones(4), (4 * size - 1 - np.arange(4), np.full(4, size - 1))
    moves = grid_moves(side, 0.1) + sp.csr_array(loops, shape=(4 * size, size))
    world = World(moves, features, np.full(size, 1 / size), 1 if horizon else 0.95)
    expert = soft_optimal(world, rng.uniform(-1, -0.5, FEATURES), horizon, tolerance=1e-5)
    rows = expert.simulate(rng, EPISODES, horizon or 100)
    return replace(
        world, start=np.bincount(rows["state"][:EPISODES], minlength=size) / EPISODES
    ), rows


def fit(bench, instance, method=None):
    irl_opt.solve(instance, method=method, time_limit=0)  # loads what the fit needs
    seconds, result = bench.time(lambda: irl_opt.solve(instance, method=method))
    assert result.status.solved, result.notes
    return seconds, result


def save(bench, world, rows, first, horizon, likelihood):
    path, moves = bench.folder / "problem.npz", world.moves.tocoo()
    order = np.argsort(rows["episode"], kind="stable")
    np.savez(
        path,
        features=pair_features(world).reshape(world.size, world.actions, -1),
        rows=moves.row,
        columns=moves.col,
        chances=moves.data,
        start=world.start,
        discount=world.discount,
        horizon=horizon or 0,
        likelihood=likelihood,
        first=first,
        **{column: rows[column][order] for column in ("episode", "state", "action")},
    )
    return path


def rival(bench, name, path, ours):
    """The rival's seconds, and whether they are only how long its fit had run at the cap."""
    python = bench.rival(name, *INSTALLS[name])
    finished = bench.process([python, HERE / "rivals" / f"maxent_{name}.py", path], limit=CAP)
    lines = finished.output.splitlines()
    if finished.timed_out:
        return time.time() - float(lines[0]) if lines else 0.0, True
    if finished.status:
        raise RuntimeError(f"{name} failed on {path}")
    seconds, weights = json.loads(lines[-1])
    for own, theirs in zip(vector(ours.weights), weights, strict=True):
        agree(name, own, theirs, 2e-3)
    return seconds, False


def shown(seconds, capped):
    return f"over {seconds:.0f}" if capped else seconds


def verdict(times, ours, states):
    if not times:
        return None, None
    (seconds, capped), target = min(times), 10 if states >= 1000 else 2
    if capped and seconds / ours < target:
        return None, "not known: the rival reached its cap"
    return shown(seconds / ours, capped), met(seconds / ours >= target, f"{target}x")


def met(reached, target):
    return f"{target}: {'met' if reached else 'missed'}"
