"""The ellipsoid method and follow the perturbed leader: their times, and how FPL's gap falls."""

from functools import partial

import numpy as np
from generate import graph_problem, grid_problem
from harness import Table, agree, geometric_mean

import irl_opt

TARGET = 10  # seconds, on the paper's grid


def run(bench):
    # Load the compiled planner, so that no timing includes that.
    irl_opt.solve(grid_problem(bench.seed, 8 if bench.quick else 50).instance())
    yield times(bench)
    yield gaps(bench)
    yield defaults(bench)


def check(name, result, optimum):
    """The bounds must hold the optimum, whatever else is reported."""
    agree(name, min(result.lower_bound, optimum), result.lower_bound, 1e-7)
    agree(name, max(result.upper_bound, optimum), result.upper_bound, 1e-7)


def relative_gap(result, optimum):
    return 100 * (result.upper_bound - result.lower_bound) / abs(optimum)


def times(bench):
    table = Table(
        "The paper's methods",
        "Seconds in `solve`. Grids have 5 terrains and a goal, slip 0.1 and discount 0.99, and one "
        "expert in a 10 x 10 grid. *Mixed* instances need a policy that randomises. `fpl` has at "
        "most 1,000 rounds. Every answer is checked against `cuts`.",
        ["Instance", "Method", "Seconds", "Rounds", "Planner calls", "Gap (%)", "Status"],
    )
    grid = partial(grid_problem, bench.seed, k=6, experts=1, demo_side=10)
    graph = partial(graph_problem, bench.seed, experts=1, mixed=True, epsilon=1)
    cases = {
        "graph, 20 states, k = 3": graph(20, k=3),
        "10 x 10 grid, mixed": grid(side=10, mixed=True),
    }
    if not bench.quick:
        cases |= {
            "graph, 100 states, k = 10": graph(100, k=10),
            "graph, 100 states, k = 20": graph(100, k=20),
            "50 x 50 grid": grid(side=50),
            "50 x 50 grid, mixed": grid(side=50, mixed=True),
            "158 x 158 grid, mixed": grid(side=158, mixed=True),
        }
    slowest = {"ellipsoid": 0.0, "fpl": 0.0}
    for name, problem in cases.items():
        optimum = irl_opt.solve(problem.instance(), method="cuts").value
        variants = [("ellipsoid", {}), ("fpl", {"rounds": 50 if bench.quick else 1000})]
        variants += [("ellipsoid", {"nested": True})] * (len(problem.truth) <= 3)
        for method, settings in variants:
            solve = partial(
                irl_opt.solve, problem.instance(**settings), method=method, time_limit=30
            )
            seconds, result = bench.time(solve, repeats=1)
            check(name, result, optimum)
            counts = result.details["rounds"], result.details["planner_calls"]
            label = method + ", nested" * ("nested" in settings)
            table.add(name, label, seconds, *counts, relative_gap(result, optimum), result.status)
            if name.startswith("50 x 50"):
                slowest[method] = max(slowest[method], seconds)
    table.remarks += [
        f"`{method}` on the 50 x 50 grid: at most {seconds:.2g} s; the target of {TARGET} s is "
        f"{'met' if seconds < TARGET else 'missed'}."
        for method, seconds in slowest.items()
        if seconds
    ]
    return table


def mixed_problems(bench, count):
    for seed in range(bench.seed, bench.seed + (1 if bench.quick else count)):
        yield grid_problem(seed, 10, k=6, mixed=True, epsilon=0.3)
        yield graph_problem(seed, 100, k=6, mixed=True, epsilon=1)


def gaps(bench):
    limits = [10, 30] if bench.quick else [100, 1000, 10_000]
    problems = list(mixed_problems(bench, 2))
    optima = [irl_opt.solve(problem.instance(), method="direct").value for problem in problems]
    table = Table(
        "FPL's gap against the number of rounds",
        f"The gap between the proven bounds, in per cent of the direct LP's value, over "
        f"{len(problems)} grids and graphs of 100 states and 6 features, with the constraint that "
        "makes policies mix. A slope of -0.5 is a fall like 1/sqrt(T).",
        ["Perturbation", "Mean", *(f"T = {limit:,}" for limit in limits), "Slope"],
    )
    for perturbation in "paper", "scaled":
        found = np.empty((len(limits), len(problems)))
        for row, column in np.ndindex(found.shape):
            instance = problems[column].instance(rounds=limits[row], perturbation=perturbation)
            result = irl_opt.solve(instance, method="fpl", seed=bench.seed)
            check(perturbation, result, optima[column])
            found[row, column] = max(relative_gap(result, optima[column]), 1e-5)  # the tolerance
        for name, mean in ("arithmetic", np.mean), ("geometric", geometric_mean):
            means = [float(mean(row)) for row in found]
            slope = np.polyfit(np.log(limits), np.log(means), 1)[0]
            table.add(perturbation, name, *means, float(slope))
    return table


def defaults(bench):
    table = Table(
        "FPL with default settings",
        "The same kinds of instance. The loss is the optimum less the policy's guarantee.",
        ["Instances", "Within 1%", "Largest loss (%)", "Median rounds", "Most rounds"],
    )
    losses, rounds = [], []
    for problem in mixed_problems(bench, 10):
        instance = problem.instance()
        optimum = irl_opt.solve(instance, method="direct").value
        result = irl_opt.solve(instance, method="fpl", seed=bench.seed)
        check("fpl", result, optimum)
        losses.append(100 * (optimum - result.value) / abs(optimum))
        rounds.append(result.details["rounds"])
    within = sum(loss <= 1 for loss in losses)
    table.add(len(losses), within, max(losses), int(np.median(rounds)), max(rounds))
    return table
