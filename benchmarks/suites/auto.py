"""Whether `auto` picks the quickest of the maxmin methods."""

import itertools

from generate import graph_problem, grid_problem
from harness import Table, agree
from suites.maxmin import fresh_solve

import irl_opt


def run(bench):
    irl_opt.solve(grid_problem(0, side=40).instance())  # loads the compiled kernels
    table = Table(
        "`auto` against our own methods",
        "Seconds from Python, on mixed optima. `lazy` and `direct` are stopped after 5 s.",
        ["World", "States", "k", "direct", "lazy", "cuts", "auto", "auto / best"],
    )
    shapes = [(3, 3), (6, 4), (10, 6), (10, 30), (20, 6), (20, 20), (20, 100), (35, 40), (50, 6)]
    for (side, k), family in itertools.product(
        shapes[: 2 if bench.quick else None], ("grid", "graph")
    ):
        make, size = (grid_problem, side) if family == "grid" else (graph_problem, side * side)
        instance = make(bench.seed, size, k, mixed=True).instance()
        optimum, times = irl_opt.solve(instance).value, {}
        for method in "direct", "lazy", "cuts", "auto":
            times[method], result = bench.time(
                lambda instance=instance, method=method: fresh_solve(
                    instance, method=method, time_limit=5
                )
            )
            if result.status == "optimal":
                agree(method, optimum, result.value, 1e-7)
        table.add(family, side * side, k, *times.values(), times["auto"] / min(times.values()))
    yield table
