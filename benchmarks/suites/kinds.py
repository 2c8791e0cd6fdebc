"""Every kind and method at three sizes, from Python and from the command line."""

import csv
import json
from dataclasses import replace
from functools import partial

import numpy as np
from generate import graph_world, grid_world
from harness import Table, agree, cell
from soft_reference import pair_features, soft_optimal
from suites.maxmin import fresh_solve

import irl_opt
from irl_opt.problems.registry import KINDS

FEATURES, EPISODES, STEPS = 6, 200, 100
SIZES = 25, 2_500, 25_000
PATIENCE = 20  # seconds; a method that is stopped gets no larger instance
LOGGED = "maxent", "gail", "cloning", "scores"  # the kinds whose expert is a log of episodes
ELSEWHERE = "minimax-regret", "cvar"  # they have suites of their own
CASES = [
    (name, method, {})
    for name, kind in KINDS.items()
    for method in kind.methods
    if name not in ELSEWHERE
]
CASES.insert(CASES.index(("maxent", "newton", {})) + 1, ("maxent", "newton", {"entropy": "paths"}))


def run(bench):
    for shape in "grids", "random graphs":
        yield at_three_sizes(bench, shape)


def at_three_sizes(bench, shape):
    sizes = SIZES[:1] if bench.quick else SIZES
    table = Table(
        f"Every kind and method, on {shape}",
        f"Each cell has the figures for about {' / '.join(map(cell, sizes))} states, with "
        f"{FEATURES} features, discount 0.95 and default settings. The expert acts in the same "
        f"MDP, and is optimal or, for the last four kinds, a log of {EPISODES} episodes. Python is "
        "a warm `solve`. The command starts up, reads CSV files and writes a result. Growth is "
        f"from the second size to the third. A star marks a run stopped after {PATIENCE} s.",
        ["Kind", "Method", "Python (s)", "Command (s)", "Peak MB", "Growth in time"],
    )
    documents = [write_tables(bench, shape, size) for size in sizes]
    optima = {}
    for kind, method, settings in CASES:
        python, command, memory, growth = [], [], [], None
        for size, document in zip(sizes, documents, strict=True):
            seconds, result, finished = measure(bench, document(kind, settings), method)
            if stopped := result.status == "time_limit":
                seconds = f"{cell(seconds)}*"
            elif result.status == "optimal" and kind not in LOGGED:
                problem = kind, size, result.details.get("l1")  # whose default `pdhg` finds roughly
                agree(method, optima.setdefault(problem, result.value), result.value, 1e-5)
            if len(python) == 2 and not stopped:
                growth = seconds / python[1]
            python.append(seconds)
            command.append(finished.seconds)
            memory.append(round(finished.megabytes))
            if stopped:
                break
        figures = (" / ".join(map(cell, figures)) for figures in (python, command, memory))
        table.add(", ".join([kind, *settings.values()]), method, *figures, growth)
    return table


def measure(bench, document, method):
    path, saved = bench.folder / "instance.json", bench.folder / "result.json"
    path.write_text(json.dumps(document))
    instance = irl_opt.load(path)
    solve = partial(fresh_solve, instance, method=method, time_limit=PATIENCE)
    seconds, result = bench.time(solve, repeats=2)
    options = "--method", method, "--time-limit", PATIENCE, "--out", saved
    finished = bench.command("solve", path, *options)
    written = json.loads(saved.read_text())
    if result.value is not None and "time_limit" not in (result.status, written["status"]):
        agree(f"{method} from the command line", result.value, written["value"], 1e-6)
    return seconds, result, finished


def write_tables(bench, shape, size):
    """Save an MDP and a log as CSV files. Returns the instance that uses them, for any kind."""
    rng = np.random.default_rng([bench.seed, size])
    if shape == "grids":
        world = grid_world(rng, round(size**0.5), FEATURES, 0.95)
        truth = np.append(-rng.uniform(0.5, 3, FEATURES - 1), 3)
    else:
        world = graph_world(rng, size, FEATURES, 0.95)
        truth = rng.uniform(-1, 1, FEATURES)
    names = [f"f{j}" for j in range(FEATURES)]

    def save(name, **columns):
        with (bench.folder / f"{name}-{size}.csv").open("w", newline="") as file:
            rows = zip(*(column.tolist() for column in columns.values()), strict=True)
            csv.writer(file).writerows([columns, *rows])
        return f"{name}-{size}.csv"

    moves, owners = world.moves.tocoo(), np.arange(world.features.shape[0])
    state, action = np.divmod(moves.row, world.actions)
    transitions = save(
        "moves", state=state, action=action, next_state=moves.col, probability=moves.data
    )
    keys = {"state": owners}
    if len(owners) > world.size:
        keys["state"], keys["action"] = np.divmod(owners, world.actions)
    world = replace(world, features=world.features.toarray())
    features = save("features", **keys, **dict(zip(names, world.features.T, strict=True)))
    mdp = {"discount": world.discount, "start": "uniform", "terminal": world.terminal}
    mdp |= {"transitions": transitions, "features": features}

    log = soft_optimal(world, truth, tolerance=1e-4).simulate(rng, EPISODES, STEPS)
    rewards = (pair_features(world) @ truth)[log["state"] * world.actions + log["action"]]
    scores = np.bincount(log["episode"], rewards * world.discount ** log["step"])
    logged = {"trajectories": save("log", **log, score=scores[log["episode"]])}
    weights = dict(zip(names, truth.tolist(), strict=True))

    def document(kind, settings):
        # The last weight is known, which gives the others their scale.
        bounds = {name: [-3, 3] for name in names} | {names[-1]: [truth[-1]] * 2}
        return {
            "problem": {"kind": kind, "weights": weights, **settings},
            "weights": {"bounds": bounds} if kind == "maxmin" else {},
            "mdps": {"world": mdp},
            "experts": [logged if kind in LOGGED else {"optimal_for": weights, "epsilon": 0.1}],
        }

    return document
