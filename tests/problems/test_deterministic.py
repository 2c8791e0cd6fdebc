"""`deterministic = true`, against brute force over all deterministic policies."""

import itertools

import generate
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from small import choice, maxmin, mdp, simplex

import irl_opt


def pure(instance, **settings):
    return irl_opt.with_problem(instance, deterministic=True, **settings)


def solved(instance, status="optimal", **options):
    result = irl_opt.solve(instance, **options)
    assert result.status == status and irl_opt.verify(instance, result)
    return result


def menu():
    """Tossing a coin between a and b guarantees 1/2. Of single dishes, c is best, with 0.3."""
    dishes = choice(a={"x": 1}, b={"y": 1}, c={"x": 0.3, "y": 0.4})
    return maxmin(dishes, simplex("x", "y"))


@pytest.mark.parametrize("backend", ["highs", "cvxpy", "pyomo"])
def test_one_dish_and_what_it_costs(backend):
    result = solved(pure(menu()), backend=backend)
    assert result.value == pytest.approx(0.3) and result.policy == {"s": {"c": 1}}
    assert result.details["cost_of_determinism"] == pytest.approx(0.2) and "costs 0.2" in str(
        result
    )


@pytest.mark.parametrize("backend", ["highs", "cvxpy", "pyomo"])
def test_the_milp_alone_finds_it_and_is_not_called_optimal(backend):
    result = solved(pure(menu(), rounds=1), "approximate", backend=backend)
    assert (result.method, result.value) == ("milp", pytest.approx(0.3))
    assert result.upper_bound == pytest.approx(0.5)
    assert not irl_opt.verify(pure(menu()), result.to_dict() | {"status": "optimal"})


def test_false_results_are_refused():
    instance, lottery = pure(menu()), solved(menu())
    assert not irl_opt.verify(instance, lottery)
    saved = solved(instance).to_dict()
    for key, error in ("value", 1e-5), ("upper_bound", -1e-5), ("lower_bound", 1e-5):
        assert not irl_opt.verify(instance, saved | {key: saved[key] + error})
    tree = saved["certificate"]["tree"]
    for cut in tree[:-1], tree[1:], tree[-1:]:
        assert not irl_opt.verify(
            instance, saved | {"certificate": saved["certificate"] | {"tree": cut}}
        )


def test_constraints_that_only_a_lottery_meets():
    half = [{"terms": {"x": 1}, "min": 0.45, "max": 0.55}]
    solved(pure(menu(), constraints=half), "infeasible")
    solved(irl_opt.with_problem(menu(), constraints=half))


def test_plan_with_a_budget_takes_one_road():
    roads = choice(
        fast={"minutes": 10, "toll": 8}, slow={"minutes": 30}, fair={"minutes": 28, "toll": 2}
    )
    problem = {"kind": "plan", "weights": {"minutes": -1}, "deterministic": True}
    assert solved(irl_opt.build(mdps={"m": roads}, problem=problem)).value == -10
    problem["constraints"] = [{"terms": {"toll": 1}, "max": 2}]
    assert solved(irl_opt.build(mdps={"m": roads}, problem=problem)).value == pytest.approx(-28)


def test_a_loop_that_gains_cannot_be_left_by_a_deterministic_policy():
    world = mdp(("s", "play", "s", {"fun": 1}), ("s", "leave", "end", {"fun": 2}))
    assert solved(pure(maxmin(world, {"bounds": {"fun": [1, 2]}}))).value == pytest.approx(2)


def test_an_infinite_bound_rules_out_a_branch():
    dishes = choice(a={"x": 1}, b={"y": 1}, c={"x": 0.3, "y": 0.4}, d={"x": 1, "y": 1, "bad": 1})
    weights = simplex("x", "y")
    weights["bounds"]["bad"] = [None, 0]
    assert solved(pure(maxmin(dishes, weights))).value == pytest.approx(0.3)


def test_a_solver_without_integers_says_so():
    assert solved(pure(menu()), backend="clarabel").method == "branch-and-bound"
    result = solved(pure(menu(), rounds=1), "approximate", backend="clarabel")
    assert any("no integer variables" in note for note in result.notes)


@given(st.integers(0, 10**6), st.sampled_from([0.9, 1]), st.booleans())
@settings(max_examples=15)
def test_the_optimum_is_that_of_brute_force(seed, discount, limited):
    problem = generate.graph_problem(seed, 5, k=3, experts=0, discount=discount, actions=2)
    world, corners = problem.world, np.array([[1, a, b] for a in (-1, 1) for b in (-1, 1)])
    world.features = world.features.toarray() - 0.3 * (world.features.toarray() != 0)
    states, points = world.size - len(world.terminal), []
    for actions in itertools.product(range(2), repeat=states):
        rows = 2 * np.arange(states) + actions
        moves = np.eye(states) - discount * world.moves[rows][:, :states]
        points.append(np.linalg.solve(moves.T, world.start[:states]) @ world.features[rows])
    limit = np.median([point[0] for point in points]) + 1e-6 if limited else np.inf
    best = max((corners @ point).min() for point in points if point[0] <= limit)
    constraints = [{"terms": {"f0": 1}, "max": limit}] * limited
    result = solved(problem.instance(deterministic=True, constraints=constraints))
    assert result.value == pytest.approx(best, abs=1e-7)
