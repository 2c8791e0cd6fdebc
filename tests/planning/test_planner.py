"""The planner and its linear solver, against figures worked by hand and dense linear algebra."""

import itertools

import numpy as np
import pytest
import reference
import scipy.sparse as sp
from generate import World, graph_world, grid_world
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.sparse.linalg import spsolve
from small import mdp, plan

from irl_opt.mdp.model import resolve
from irl_opt.mdp.reachability import proper_pairs
from irl_opt.numerics.lu import factorise
from irl_opt.numerics.sparse import Sparse
from irl_opt.planning.tabular import evaluation
from irl_opt.planning.tabular.evaluation import Chain
from irl_opt.planning.tabular.extrapolation import ValueHistory
from irl_opt.planning.tabular.policy_iteration import TabularPlanner


def random_world(seed, discount):
    rng = np.random.default_rng(seed)
    if seed % 2:
        return rng, graph_world(rng, int(rng.integers(2, 60)), 3, discount, successors=6)
    return rng, grid_world(rng, int(rng.integers(2, 9)), 3, discount, rng.choice([0, 0.1, 0.6]))


worlds = st.builds(random_world, st.integers(0, 10**6), st.sampled_from([0, 0.5, 0.99, 0.9999, 1]))


@given(worlds, st.booleans())
def test_warm_plans_match_a_linear_program(drawn, compiled):
    rng, world = drawn
    planner = TabularPlanner(resolve(world.mdp()), compiled=compiled)
    for _ in range(3):
        weights = rng.uniform(-1, 0 if world.discount == 1 else 1, 3) * (rng.random(3) < 0.8)
        best = pytest.approx(world.start @ reference.best_values(world, weights), 1e-8, 1e-8)
        found = planner.plan(weights)
        assert (weights @ found.feature_expectations, found.upper_bound) == (best, best)


@given(worlds)
def test_the_iterative_solver_matches_the_dense_one(drawn):
    rng, world = drawn
    model = resolve(world.mdp())
    moves = model.chain(model.normalise(rng.random(model.pair_count)))
    matrix = np.eye(model.state_count) - model.discount * moves.to_scipy().toarray()
    chain, rhs = Chain(moves, model.discount, compiled=True), rng.normal(size=(len(matrix), 2))
    for ours, system in (chain.values(rhs), matrix), (chain.visits(rhs), matrix.T):
        exact = np.linalg.solve(system, rhs)
        np.testing.assert_allclose(ours, exact, atol=1e-8 * np.abs(exact).max())


def test_values_are_not_cut_short_once_the_policy_is_right():
    world = mdp(
        (0, 0, {0: 0.5, 1: 0.5}, {"r": 5}),
        (0, 1, 1, {"r": 10}),
        (1, 0, {0: 0.8, 1: 0.2}, {"r": -1}),
        (1, 1, {0: 0.1, 1: 0.9}, {"r": 2}),
        discount=0.99,
    )
    result = plan(world, r=1)
    assert result.policy == {"0": {"1": 1}, "1": {"0": 1}}
    assert result.values == pytest.approx({"0": 392.299107, "1": 386.160714}, abs=1e-6)


def test_discount_one_ignores_a_loop_that_costs_and_reports_one_that_gains():
    def looping(pay):
        return mdp(("s", "loop", "s", {"r": pay}), ("s", "try", {"s": 0.5, "end": 0.5}, {"r": -1}))

    for pay in -1, 0:
        result = plan(looping(pay), r=1)
        assert (result.value, result.policy) == (pytest.approx(-2), {"s": {"try": 1}})
    result = plan(looping(1), r=1)
    assert (result.status, result.value) == ("unbounded", None)
    assert "loop through s" in result.notes[0]


def test_a_terminal_state_pays_when_reached_on_the_last_step_and_no_other_does():
    def line(horizon):
        world = mdp(("a", "go", "b", {}), ("b", "go", "end", {}), discount=0.5, horizon=horizon)
        paid = {"a": 1, "b": 10, "end": 100}
        return world | {"features": [{"state": state, "r": r} for state, r in paid.items()]}

    assert [plan(line(horizon), r=1).value for horizon in (1, 2, 3)] == [1, 31, 31]
    assert len(plan(line(3), r=1).policy) == 3


def test_a_policy_that_all_but_loops_leaves_no_trace_in_later_plans():
    world = grid_world(np.random.default_rng(0), 9, 3, discount=1)
    planner = TabularPlanner(resolve(world.mdp()))
    assert planner.plan(np.array([1.0, -1, 0])).ray
    assert planner.plan(np.array([1.0, 1, 0])).ray
    costs = np.array([-1.0, -2, 0])
    best = world.start @ reference.best_values(world, costs)
    assert planner.plan(costs).upper_bound == pytest.approx(best)


def test_a_distant_prize_takes_few_rounds_in_any_order_of_states(monkeypatch):
    """RiverSwim: swimming up gains 0.55 of a state a step, and only the top pays."""
    size, discount = 20_000, 0.9999
    names, cells = np.random.default_rng(0).permutation(size), np.arange(size)
    down, up = names[np.maximum(cells - 1, 0)], names[np.minimum(cells + 1, size - 1)]
    rows = np.concatenate([2 * names, *[2 * names + 1] * 3])
    entries = np.repeat([1, 0.6, 0.35, 0.05], size), (rows, np.concatenate([down, up, names, down]))
    pay = np.zeros((2 * size, 1))
    pay[2 * names[0]], pay[2 * names[-1] + 1] = 0.005, 1
    world = World(sp.csr_array(entries), pay, np.full(size, 1 / size), discount)
    rounds, evaluate = [], Chain.values
    monkeypatch.setattr(Chain, "values", lambda *given: rounds.append(1) or evaluate(*given))
    found = TabularPlanner(resolve(world.mdp())).plan(np.ones(1))
    swimming = sp.eye_array(size) - discount * world.moves[1::2]
    assert found.values == pytest.approx(spsolve(swimming.tocsc(), pay[1::2, 0]), rel=1e-9)
    assert len(rounds) < 40


@pytest.mark.parametrize("discount", [0.99, 0.9999])
def test_a_leap_misled_by_cliffs_is_put_right(discount):
    rng = np.random.default_rng(1)
    world = grid_world(rng, 40, 3, discount, slip=0.3)
    weights = np.array([-1.0, -300, 50])
    values = TabularPlanner(resolve(world.mdp())).plan(weights).values
    ahead = (world.moves @ values).reshape(-1, 4).max(axis=1)
    assert world.features @ weights + discount * ahead == pytest.approx(values, abs=1e-6)


@settings(max_examples=300)
@given(
    st.lists(
        st.lists(st.sets(st.integers(0, 3), max_size=2), min_size=1, max_size=2),
        min_size=4,
        max_size=4,
    )
)
def test_the_proper_pairs_are_those_of_some_policy_that_surely_ends(states):
    pairs = [(state, targets) for state, actions in enumerate(states) for targets in actions]
    safe = set()
    for policy in itertools.product(*states):
        moves = np.array([[target in targets for target in range(4)] for targets in policy])
        reach = np.linalg.matrix_power(moves | np.eye(4, dtype=bool), 4)
        may_end = reach @ ~moves.any(axis=1)
        safe |= {state for state in range(4) if may_end[reach[state]].all()}
    table = np.array([[float(target in targets) for target in range(4)] for _, targets in pairs])
    found = proper_pairs(Sparse.from_dense(table), np.array([state for state, _ in pairs]))
    assert found.tolist() == [{state, *targets} <= safe for state, targets in pairs]


def test_values_are_extrapolated_almost_exactly_while_the_policy_stays_the_same():
    rng = np.random.default_rng(0)
    successor_features, history = rng.normal(size=(50, 3)), ValueHistory(np.ones(3), 50)
    assert history.extrapolate(np.ones(3)) is None
    *known, new = 1 + 0.01 * rng.normal(size=(15, 3))
    for weights in known:
        history.add(weights, successor_features @ weights)
    assert history.extrapolate(new) == pytest.approx(successor_features @ new, abs=1e-5)


@given(worlds)
@example(random_world(262143, 0.99))
def test_a_guess_from_weights_of_any_size_leaves_the_plan_right(drawn):
    rng, world = drawn
    planner = TabularPlanner(resolve(world.mdp()), compiled=True)
    for _ in range(6):
        weights = -rng.random(3) * 10.0 ** rng.choice([-9, 0, 0, 20])
        unit = np.abs(weights).max()
        best = world.start @ reference.best_values(world, weights / unit)
        assert planner.plan(weights).upper_bound / unit == pytest.approx(best, 1e-7, 1e-8)


def test_a_small_world_whose_factors_fill_in_soon_goes_to_the_iterative_solver(monkeypatch):
    rng, factorised = np.random.default_rng(0), []
    monkeypatch.setattr(
        evaluation, "factorise", lambda *a, **k: factorised.append(a) or factorise(*a, **k)
    )
    planner = TabularPlanner(resolve(graph_world(rng, 1200, 3, 0.95).mdp()))
    for _ in range(20):
        planner.plan(rng.normal(size=3))
    assert 0 < len(factorised) < 20
