"""Constraints on the policy, and one route within a budget, against general solvers."""

import itertools
from functools import partial

import numpy as np
import scipy.sparse as sp
from generate import graph_problem, grid_problem
from harness import Table, agree, geometric_mean
from scipy.optimize import milp
from scipy.spatial import Delaunay
from suites.maxmin import fastest_rival, fresh_solve

import irl_opt

TIGHTENING = 0.9  # of what the plain optimum collects
MILP_SECONDS = 30


def draw(seed, family, side):
    """The first problem from this seed on in which all three limits have a price."""
    for attempt in range(50):
        common = {"k": 8, "experts": 2, "mixed": True}
        if family == "grid":
            problem = grid_problem([seed, attempt], side, demo_side=12, **common)
        else:
            shape = {"demo_size": 144, "actions": 4, "successors": 4}
            problem = graph_problem([seed, attempt], side * side, **shape, **common)
        plain = problem.instance()
        totals = irl_opt.solve(plain).feature_expectations
        most = sorted(totals, key=totals.get)[-3:]
        limits = [{"terms": {name: 1}, "max": TIGHTENING * totals[name]} for name in most]
        limited = irl_opt.with_problem(plain, constraints=limits)
        result = irl_opt.solve(limited)
        if (
            result.status == "optimal"
            and np.count_nonzero(result.certificate["prices"]["entries"]) == 3
        ):
            return plain, limited
    raise AssertionError(f"no such {family} was drawn; try another seed")


def run(bench):
    yield three_constraints(bench)
    yield one_route(bench)


def three_constraints(bench):
    table = Table(
        "Three binding constraints",
        "The worlds of the suite `maxmin` with 8 features, 2 experts and a mixed optimum. The "
        "three features that the plain optimum collects most are each limited to 90% of that. The "
        "rival is the fastest general solver on the direct LP; if none finished, the ratio is a "
        "lower bound.",
        [
            "World",
            "States",
            "Plain (s)",
            "Constrained (s)",
            "Slower",
            "Rival",
            "Rival (s)",
            "Ratio",
        ],
    )
    side, slower, ahead = 10 if bench.quick else 100, [], []
    for family, number in itertools.product(("grid", "graph"), range(1 if bench.quick else 2)):
        plain, limited = draw(2 * bench.seed + number, family, side)
        free, _ = bench.time(lambda plain=plain: fresh_solve(plain))
        ours, result = bench.time(lambda limited=limited: fresh_solve(limited))
        theirs, rival = fastest_rival(bench, limited, result.value, np.clip(22 * ours, 5, 30))
        slower.append(ours / free)
        ahead.append(theirs / ours)
        table.add(
            family,
            side * side,
            free,
            ours,
            slower[-1],
            rival or "none finished",
            float(theirs),
            ahead[-1],
        )
    table.remarks.append(
        f"Geometric means: {geometric_mean(slower):.1f}x the plain problem's time, and "
        f"{geometric_mean(ahead):.0f}x ahead of the rival."
    )
    return table


def road_network(seed, size):
    """Random junctions, joined to their neighbours. Quick roads tend to be dear."""
    rng = np.random.default_rng(seed)
    places = np.vstack([[0, 0], [1, 1], rng.random((size - 2, 2))])
    first, neighbours = Delaunay(places).vertex_neighbor_vertices
    tails = np.repeat(np.arange(size), np.diff(first))
    lengths = np.linalg.norm(places[tails] - places[neighbours], axis=1)
    speeds = rng.uniform(1, 3, len(tails))
    tolls = lengths * speeds**2 * rng.random(len(tails))
    return {"from": tails, "to": neighbours, "minutes": 100 * lengths / speeds, "toll": tolls}


def by_milp(roads, budget):
    """The least minutes, with a binary for each road. None if HiGHS does not finish."""
    count = len(roads["to"])
    leaving, arriving = (
        sp.csr_array((np.ones(count), (roads[end], np.arange(count)))) for end in ("from", "to")
    )
    supply = np.append([1, -1], np.zeros(leaving.shape[0] - 2))
    found = milp(
        roads["minutes"],
        constraints=[(leaving - arriving, supply, supply), (roads["toll"][None], 0, budget)],
        integrality=1,
        bounds=(0, 1),
        options={"time_limit": MILP_SECONDS, "mip_rel_gap": 1e-7},
    )
    return found.fun if found.status == 0 else None


def one_route(bench):
    table = Table(
        "One route within a budget",
        "The quickest route across a planar network for half the tolls of the quickest of all. Our "
        f"time includes the check. The MILP runs on HiGHS for at most {MILP_SECONDS} s.",
        ["Junctions", "Status", "irl-opt (s)", "MILP (s)", "Ratio"],
    )
    for size, number in [(50, 0)] if bench.quick else itertools.product((1000, 10_000), range(3)):
        roads = road_network([bench.seed, number], size)
        world = {"discount": 1, "start": 0, "goal": 1, "network": {"edges": roads}}
        plan = {"kind": "plan", "weights": {"minutes": -1}}
        plain = irl_opt.build(mdps={"town": world}, problem=plan)
        budget = 0.5 * irl_opt.solve(plain).feature_expectations["toll"]
        limits = [{"terms": {"toll": 1}, "max": budget}]
        limited = irl_opt.with_problem(plain, constraints=limits, deterministic=True)
        ours, result = bench.time(partial(fresh_solve, limited))
        theirs, minutes = bench.time(partial(by_milp, roads, budget), 1)
        if minutes is not None and result.status == "optimal":
            agree(f"{size} junctions", -result.value, minutes, 1e-6)
        shown = f"over {MILP_SECONDS}" if minutes is None else theirs
        table.add(size, result.status, ours, shown, theirs / ours)
    return table
