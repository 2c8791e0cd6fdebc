"""`deterministic = true`, against brute force over all deterministic policies."""

import itertools

import generate
import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from small import choice, maxmin, mdp, simplex

import irl_opt
from irl_opt.mdp.model import resolve
from irl_opt.mdp.submodel import least_occupancy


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


def toll_roads(seed, side):
    """A street grid on which the quick roads are the dear ones. Tolls are whole numbers."""
    rng, roads = np.random.default_rng(seed), nx.DiGraph()
    for a, b in nx.convert_node_labels_to_integers(nx.grid_2d_graph(side, side)).edges:
        toll = int(rng.integers(1, 6))
        roads.add_edges_from([(a, b), (b, a)], toll=toll, minutes=rng.uniform(6, 9) - toll)
    return roads, side**2 - 1


def one_route(roads, goal, budget, **world):
    world = {"discount": 1, "start": 0, "goal": goal, "network": {"edges": roads}, **world}
    limit = {"terms": {"toll": 1}, "max": budget}
    problem = {"kind": "plan", "weights": {"minutes": -1}, "constraints": [limit]}
    return pure(irl_opt.build(mdps={"town": world}, problem=problem))


def quickest_within(roads, goal, budget):
    """A shortest path among the pairs of a junction and the toll paid so far."""
    paying = nx.DiGraph([((goal, paid), "end", {"minutes": 0}) for paid in range(budget + 1)])
    for a, b, road in roads.edges(data=True):
        for paid in range(budget + 1 - road["toll"]):
            paying.add_edge((a, paid), (b, paid + road["toll"]), minutes=road["minutes"])
    return nx.shortest_path_length(paying, (0, 0), "end", "minutes")


@pytest.mark.parametrize(
    ("seed", "horizon", "fixes"),
    [(0, None, True), (1, None, True), (2, None, False), (3, 40, True)],
)
def test_one_route_through_a_town_is_proven(seed, horizon, fixes):
    roads, goal = toll_roads(seed, 8 if horizon else 20)
    budget = nx.shortest_path_length(roads, 0, goal, "toll") + 11
    result = solved(one_route(roads, goal, budget, horizon=horizon))
    assert result.value == pytest.approx(-quickest_within(roads, goal, budget))
    assert any("kept" in node for node in result.certificate["tree"]) == fixes


def test_pairs_may_be_dropped_only_if_their_reduced_costs_rule_them_out():
    instance = pure(menu())
    saved = solved(instance).to_dict()
    (root,) = solved(pure(menu(), rounds=1), "approximate").certificate["tree"]
    only_c = {**root, "weights": {"entries": [1.0, 0.0]}, "values": {"entries": [0.0, 0.3]}}
    saved["certificate"]["tree"] = [root | {"kept": [0, 3]}, only_c]
    assert not irl_opt.verify(instance, saved)
    assert irl_opt.verify(instance, saved | {"status": "approximate", "upper_bound": 0.5})


def test_a_pair_that_may_be_used_rarely_is_not_ruled_out_by_its_full_loss():
    rare, sure = {"s": 0.01, "t": 0.99}, {"s": 1}
    moves = ("s", "a", "t", {"x": 1}), ("t", "a", "end", {"x": 1})
    for keys, least in [
        ({"start": sure}, 1),
        ({"start": rare}, 0.01),
        ({"start": sure, "discount": 0.5, "horizon": 2}, 0.25),
        ({"start": sure, "discount": 0.5}, 0),
    ]:
        world = maxmin(mdp(*moves) | keys, {"bounds": {"x": [0, 1]}}).world
        assert least_occupancy(resolve(world)) == least
