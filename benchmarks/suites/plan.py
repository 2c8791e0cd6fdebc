"""Kind `plan` against QuantEcon and mdpsolver."""

import json

import numpy as np
import scipy.sparse as sp
from generate import World, graph_moves, grid_moves
from harness import HERE, Table, agree, geometric_mean

import irl_opt

ACCURACY = 1e-8  # relative to the largest value
# For each family, the settings of modified policy iteration that suit each rival best.
SETTINGS = {
    "grid": {"quantecon": [100, 50], "mdpsolver": [["gs", 20]]},
    "long route": {"quantecon": [50, 20, 100], "mdpsolver": [["gs", 20]]},
    "random graph": {"quantecon": [5, 10], "mdpsolver": [["standard", 5]]},
}


def draw(rng, family, side):
    size = side * side
    start = np.append(np.full(size - 1, 1 / (size - 1)), 0)
    if family == "random graph":
        return World(graph_moves(rng, size), rng.random((5 * size, 1)), start, 0.99)
    low, high, discount = (-1, 1, 0.99) if family == "grid" else (-1, -0.5, 0.9999)
    rewards = np.append(rng.uniform(low, high, size - 1), 0)
    return World(grid_moves(side, 0.1), rewards[:, None], start, discount, [size - 1])


def save_for_rivals(world, accuracy, path):
    """They have no terminal states, so the last one loops and pays nothing."""
    moves, rewards = world.moves, world.features[:, 0]
    if world.terminal:
        loops = np.arange(moves.shape[0] - 4, moves.shape[0]), np.full(4, world.size - 1)
        moves = moves + sp.csr_array((np.ones(4), loops), shape=moves.shape)
        rewards = np.repeat(rewards, 4)
    arrays = {"data": moves.data, "indices": moves.indices, "indptr": moves.indptr}
    numbers = {"size": world.size, "discount": world.discount, "accuracy": accuracy}
    np.savez(path, rewards=rewards, **arrays, **numbers)


def run(bench):
    table = Table(
        "Planning for known weights",
        "Seconds from arrays already in each tool's form, to 1e-8 of the largest value. "
        "Each rival gets its best of several settings of modified policy iteration. Grids slip 10% "
        "and have random rewards at discount 0.99; on long routes every cell costs, at discount "
        "0.9999; random graphs have 5 actions and 10 successors. mdpsolver is stopped once it is "
        "the slower rival, and is not given a million states, for want of memory in its lists.",
        ["World", "States", "irl-opt", "QuantEcon", "mdpsolver", "Ratio to the better"],
    )
    python = None
    if not bench.quick:
        python = bench.rival("planners", ["quantecon==0.11.4", "mdpsolver==0.10.2"])
    rng, path, ratios = np.random.default_rng(bench.seed), bench.folder / "mdp.npz", []
    for family, settings in SETTINGS.items():
        for side in [40] if bench.quick else [100, 316, 1000]:
            world = draw(rng, family, side)
            problem = {"kind": "plan", "weights": {"f0": 1}}
            instance = irl_opt.build(mdps={"world": world.mdp()}, problem=problem)

            def solve(instance=instance):
                instance.world.resolved.clear()
                return irl_opt.solve(instance)

            ours, result = bench.time(solve, repeats=5)
            largest = max(map(abs, result.values.values()))
            assert result.upper_bound - result.lower_bound <= 2 * ACCURACY * largest
            save_for_rivals(world, ACCURACY * largest, path)
            times = {}
            for name in [] if python is None else settings if side < 1000 else ["quantecon"]:
                limit = 5 * times["quantecon"] + 20 if times else 240
                command = (
                    python,
                    HERE / "rivals/planners.py",
                    name,
                    path,
                    json.dumps(settings[name]),
                )
                for line in bench.process(command, limit).output.splitlines():
                    seconds, _, value = json.loads(line)
                    agree(f"{name} on {family}", result.value, value, 1e-6)
                    times[name] = min(seconds, times.get(name, seconds))
            ratios.append(min(times.values(), default=ours) / ours)
            table.add(family, side * side, ours, *map(times.get, settings), ratios[-1])
    table.remarks.append(
        f"Geometric mean **{geometric_mean(ratios):.1f}x**, and at least {min(ratios):.1f}x; "
        "the target is 2x, and slower on none."
    )
    yield table
