"""Minimax regret: against a MILP, with many vertices, beside maxmin, and with questions."""

import time
from dataclasses import replace
from functools import partial

import numpy as np
from generate import graph_problem, grid_problem
from harness import Table, agree, geometric_mean
from rivals.regan_boutilier import minimax_regret

import irl_opt

KIND = "minimax-regret"
RIVAL_SECONDS = 6


def run(bench):
    yield against_milp(bench)
    yield large(bench)
    yield true_regrets(bench)
    yield questions(bench)


def proven(instance):
    result = irl_opt.solve(instance)
    assert result.status == "optimal", result.status
    return result


def against_milp(bench):
    table = Table(
        "Minimax regret against constraint generation with a MILP",
        "Regan and Boutilier's method on HiGHS, with big-M values from the box, stopped after "
        f"{RIVAL_SECONDS} s. Our time includes the check of the certificate.",
        ["World", "States", "Free weights", "irl-opt", "MILP", "Ratio"],
    )
    cases = [("grid", grid_problem(bench.seed, side, 4, discount=0.95)) for side in (3, 4, 6, 10)]
    cases += [("graph", graph_problem(bench.seed, n, 5, epsilon=0.5)) for n in (10, 20, 50)]
    for name, problem in cases[:1] if bench.quick else cases:
        ours, result = bench.time(partial(proven, problem.instance(kind=KIND)))
        theirs, value = bench.time(partial(minimax_regret, problem, RIVAL_SECONDS), 1)
        if value is not None:
            agree(name, result.value, value, 1e-4)
        shown = f"over {RIVAL_SECONDS}" if value is None else theirs
        table.add(name, problem.world.size, len(problem.truth) - 1, ours, shown, theirs / ours)
    mean = geometric_mean(row[-1] for row in table.rows)
    table.remarks.append(f"The geometric mean is at least {mean:.3g}; the target is 10.")
    return table


def large(bench):
    table = Table(
        "Minimax regret with six free weights",
        "Slippery grids and random graphs, with two experts. Times include the check.",
        ["World", "States", "Experts' states", "Epsilon", "Seconds", "Status", "Gap", "Result, MB"],
    )
    side = 4 if bench.quick else 50
    cases = [("grid", *case) for case in [(5, 0.02), (5, 0.5), (10, 0.5), (50, 0.5)]]
    cases += [("graph", *case) for case in [(3, 0.5), (5, 0.02), (12, 0.02), (12, 0.5)]]
    for family, demo, epsilon in [("grid", 3, 0.02)] if bench.quick else cases:
        if family == "grid":
            problem = grid_problem(bench.seed, side, 7, epsilon=epsilon, demo_side=demo)
        else:
            problem = graph_problem(bench.seed, side**2, 7, epsilon=epsilon, demo_size=demo**2)
        seconds, result = bench.time(
            partial(irl_opt.solve, problem.instance(kind=KIND), time_limit=60), 1
        )
        gap = 1 - result.lower_bound / result.upper_bound
        size = len(result.to_json()) / 1e6
        table.add(family, side**2, demo**2, epsilon, seconds, result.status, gap, size)
    table.remarks.append("The target is 60 s.")
    return table


def true_regrets(bench):
    table = Table(
        "True regret of each criterion",
        "Means over 30 grids of 8 x 8 cells with four terrains, and two experts with epsilon 0.5.",
        ["Terrains seen", "maxmin", "minimax-regret"],
    )
    for seen in "all", "all but one":
        regrets = []
        for seed in range(bench.seed, bench.seed + (1 if bench.quick else 30)):
            problem = grid_problem(seed, 8, 5, epsilon=0.5)
            if seen == "all":
                demos = [grid_problem([seed, at], 5, 5).world for at in (1, 2)]
                problem = replace(
                    problem, experts=[replace(d, start=np.full(25, 0.04)) for d in demos]
                )
            truth = {f"f{j}": w for j, w in enumerate(problem.truth.tolist())}
            instances = (problem.instance(kind=k, true_weights=truth) for k in ("maxmin", KIND))
            regrets.append([proven(instance).details["regret"] for instance in instances])
        table.add(seen, *np.mean(regrets, axis=0).tolist())
    return table


def questions(bench):
    table = Table(
        "Questions that cut the regret to 1%",
        "Four free weights and truthful answers, in 10 worlds of each type.",
        ["Worlds", "Median", "Most", "Median seconds", "Most seconds"],
    )
    makers = {
        "10 x 10 grids, one expert": lambda seed: grid_problem(seed, 10, 5, 1, epsilon=2),
        "graphs of 30 states, no expert": lambda seed: graph_problem(seed, 30, 5, 0),
    }
    every = []
    for name, make in makers.items():
        seeds = range(bench.seed, bench.seed + (1 if bench.quick else 10))
        times = [interview(make(seed), 0.9 if bench.quick else 0.01) for seed in seeds]
        counts, seconds = [len(own) - 1 for own in times], np.concatenate(times)
        table.add(name, np.median(counts), max(counts), np.median(seconds), seconds.max())
        every += counts
    table.remarks.append(f"The median of all is {np.median(every):g}; the targets are 15 and 1 s.")
    return table


def interview(problem, share):
    """The seconds that each call of `ask` took."""
    instance, first, seconds = problem.instance(), None, []
    while True:
        started = time.perf_counter()
        query = irl_opt.ask(instance)
        seconds.append(time.perf_counter() - started)
        first = first or query["regret"]
        if query["regret"] <= share * first:
            return seconds
        pair = sorted(query["options"], key=lambda totals: -instance.vector(totals) @ problem.truth)
        instance = irl_opt.with_preference(instance, *pair)
