"""Kind `minimax-regret`, against brute force and values derived by hand."""

import importlib
import json
from fractions import Fraction

import generate
import ill_scaled
import numpy as np
import pytest
import reference
import regret_reference
from scipy.spatial import HalfspaceIntersection
from small import choice, maxmin, mdp, simplex

import irl_opt
from irl_opt.core.run import Run
from irl_opt.numerics.double_description import DoubleDescription
from irl_opt.problems.regret import adversary
from irl_opt.problems.regret.regret_result import solve_regret

KIND = "minimax-regret"
BOTH = pytest.mark.parametrize("exact", [False, True])


def regret(world, weights, **problem):
    return irl_opt.with_problem(maxmin(world, weights), KIND, **problem)


def solved(instance, status="optimal", exact=False):
    """With no second attempt in rationals, which would hide a failure of floating point."""
    result = solve_regret(instance, Run(exact=exact))
    result.problem = KIND
    verdict = irl_opt.verify(instance, json.loads(result.to_json()))
    assert result.status == status and verdict and verdict.exact == exact, str(verdict)
    return result


def tiny(seed):
    shape = {"size": 4, "demo_size": 3, "actions": 2, "k": 4, "mixed": seed % 2}
    discount, epsilon = (0.5, 0.9, 1)[seed % 3], (0.3, 1, 0.1, 3)[seed % 4]
    return generate.graph_problem(seed, discount=discount, epsilon=epsilon, experts=1, **shape)


def earned(problem, policy):
    return reference.expectations(problem.world, reference.policy_table(problem.world, policy))


@pytest.mark.parametrize("seed", range(12))
def test_it_equals_an_lp_over_all_vertices(seed):
    problem, cap, rows = tiny(seed), None, []
    if seed >= 8:
        most = float(np.median(regret_reference.pure_expectations(problem.world)[:, 0]))
        cap, rows = (0, most), [{"terms": {"f0": 1}, "max": most}]
    least, worst_regret = regret_reference.regrets(problem, cap)
    instance = problem.instance(kind=KIND, constraints=rows)
    result = solved(instance, exact=seed % 4 == 1)
    own, rival = earned(problem, result.policy), earned(problem, result.details["rival_policy"])
    assert result.value == pytest.approx(least, abs=1e-7)
    assert worst_regret(own) == pytest.approx(least, abs=1e-7)
    assert (rival - own) @ instance.vector(result.weights) == pytest.approx(least, abs=1e-7)


def test_explain_gives_the_worst_regret_of_any_policy():
    problem, policy = tiny(1), {str(state): {"0": 0.3, "1": 0.7} for state in range(4)}
    expected = regret_reference.regrets(problem)[1](earned(problem, policy))
    found = irl_opt.explain(problem.instance(), policy, epsilons=[])["policy"]["regret"]
    assert found["value"] == pytest.approx(expected, abs=1e-7) and expected > 0.1


@BOTH
def test_two_routes(root, exact):
    result = solved(irl_opt.load(root / "instances/two-routes-regret.toml"), exact=exact)
    assert result.value == pytest.approx(20 / 3)
    assert result.policy["fork"]["top"] == pytest.approx(1 / 3)
    assert result.exact_value == ("20/3" if exact else None)


@BOTH
def test_each_group_has_its_own_weights(exact):
    """x >= 3/4 or x <= 1/4. With both ends in play, the even lottery loses 1/2."""
    world = choice(left={"x": 1}, right={"y": 1})
    said = [
        {"better": {"x": 1}, "worse": {"y": 3}, "group": "A"},
        {"better": {"y": 1}, "worse": {"x": 3}, "group": "B"},
    ]
    content = {"mdps": {"world": world}, "weights": simplex("x", "y"), "problem": {"kind": KIND}}
    both = solved(irl_opt.build(content, preferences=said), exact=exact)
    assert both.value == pytest.approx(0.5) and both.details["group"] in "AB"
    assert solved(irl_opt.build(content, preferences=said[:1])).value == pytest.approx(0, abs=1e-9)
    said[1]["group"], said[1]["margin"] = "A", 0.1
    solved(irl_opt.build(content, preferences=said), "inconsistent", exact)


@BOTH
@pytest.mark.parametrize("floor", [-1e6, -1e30, -np.inf])
def test_a_wide_bound_on_what_can_be_avoided(floor, exact):
    """The risky way is best by 1 if lava is free, so that is lost; left or right loses 1/2 more."""
    world = choice(left={"x": 1}, right={"y": 1}, risky={"x": 2, "y": 2, "lava": 1})
    weights = simplex("x", "y")
    weights["bounds"]["lava"] = [floor, 0]
    result = solved(regret(world, weights), exact=exact)
    assert result.value == pytest.approx(1.5, abs=3e-6 if floor == -1e6 else 1e-9)


@BOTH
def test_weights_with_no_bounds_that_the_evidence_limits(exact):
    weights = {
        "bounds": {"x": [-np.inf, np.inf], "one": [1, 1]},
        "constraints": [{"terms": {"x": 1}, "min": -1, "max": 3}],
    }
    result = solved(regret(choice(go={"x": 1, "one": 1}, stay={"one": 1}), weights), exact=exact)
    assert result.value == pytest.approx(3 / 4)  # p * 1 = (1 - p) * 3


@BOTH
def test_problems_with_no_optimum(exact):
    world, free = choice(left={"x": 1}, right={"y": 1}), {"x": [-np.inf, 0], "y": [-np.inf, 0]}
    assert "x and y" in solved(regret(world, {"bounds": free}), "unbounded", exact).notes[0]
    loop = mdp(("s", "stay", "s", {"x": 1}), ("s", "go", "end", {"y": 1}))
    assert "looping" in solved(regret(loop, {}), "unbounded", exact).notes[0]
    too_much = [{"terms": {"x": 1}, "min": 2}]
    solved(regret(world, {}, constraints=too_much), "infeasible", exact)


@BOTH
def test_a_loop_that_an_expert_shows_not_to_pay(exact):
    world = mdp(
        ("s", "stay", "s", {"x": 1, "y": 0.3}), ("s", "a", "end", {"y": 1}), ("s", "b", "end", {})
    )
    expert = {"policy": {"s": "a"}, "epsilon": 0.5}
    instance = irl_opt.with_problem(maxmin(world, {}, [expert]), KIND)
    assert solved(instance, exact=exact).value == pytest.approx(1 / 3)  # y lies in [-1/2, 1]


@pytest.mark.parametrize("seed", [9, 18, 19, 30, 75])
def test_ill_scaled_problems(seed):
    content = ill_scaled.draw(seed)
    instance = irl_opt.with_problem(irl_opt.build(**content), KIND)
    result, truth = irl_opt.solve(instance), solved(instance, exact=True)
    assert result.status == "optimal" and irl_opt.verify(instance, result)
    assert result.value == pytest.approx(float(Fraction(truth.exact_value)), rel=1e-6)


def test_a_regret_is_not_lost_in_two_huge_returns():
    """Every route pays the toll of 1e18, and the two-route regret of 20/3 comes on top."""
    world = mdp(
        ("fork", "top", "end", {"x": 100, "y": 70, "toll": 1}),
        ("fork", "bottom", "end", {"x": 90, "y": 90, "toll": 1}),
    )
    bounds = {"x": [0, 1], "y": [0, 1], "toll": [-1e18, -1e18]}
    whole = {"terms": {"x": 1, "y": 1}, "min": 1, "max": 1}
    result = irl_opt.solve(regret(world, {"bounds": bounds, "constraints": [whole]}))
    assert (result.status, result.value) == ("optimal", pytest.approx(20 / 3))


@pytest.mark.parametrize("seed", [1, 3])
def test_bounds_are_true_when_there_are_too_many_vertices(monkeypatch, seed):
    problem = tiny(seed)
    least, worst_regret = regret_reference.regrets(problem)
    monkeypatch.setattr(adversary, "MOST_VERTICES", 0)
    result = solved(problem.instance(kind=KIND), "approximate")
    assert result.lower_bound <= least + 1e-9
    assert worst_regret(earned(problem, result.policy)) <= result.value == result.upper_bound


def test_a_stopped_run_has_true_bounds():
    problem = tiny(1)
    instance, (least, worst_regret) = problem.instance(kind=KIND), regret_reference.regrets(problem)
    result = irl_opt.solve(instance, time_limit=0)
    assert result.status == "time_limit" and irl_opt.verify(instance, result)
    assert result.lower_bound <= least + 1e-9
    assert worst_regret(earned(problem, result.policy)) <= (result.upper_bound or np.inf)


def test_false_results_are_refused():
    instance = tiny(1).instance(kind=KIND)
    text = solved(instance).to_json()
    step = 1e-5 * json.loads(text)["value"]

    def shift(*keys, by):
        return lambda result: result.update({key: result[key] + by for key in keys})

    def other_policy(result):
        mixed = next(actions for actions in result["policy"].values() if len(actions) == 2)
        mixed["0"], mixed["1"] = mixed["0"] + 1e-4, mixed["1"] - 1e-4

    def orthant(result):
        return result["certificate"]["groups"][0]["orthants"][0]

    def deeper_cut(result):
        next(cut for cut in orthant(result)["cuts"] if "row" in cut)["row"]["entries"][-1] += 1e-5

    for forge in (
        shift("value", by=step),
        shift("value", "lower_bound", "upper_bound", by=-step),
        shift("lower_bound", by=step),
        shift("upper_bound", by=-step),
        other_policy,
        deeper_cut,
        lambda result: orthant(result).update(cuts=orthant(result)["cuts"][:2]),
        lambda result: orthant(result).update(vertices=orthant(result)["vertices"][:1]),
        lambda result: result["weights"].update(f0=1.001),
        lambda result: result["details"].update(rival_policy=result["policy"]),
        lambda result: result.update(status="unbounded"),
    ):
        forge(result := json.loads(text))
        assert not irl_opt.verify(instance, result)


@pytest.mark.parametrize("size", [2, 3, 5])
def test_double_description_finds_the_vertices_that_qhull_does(size):
    """Whole coefficients put many vertices on more hyperplanes than they need."""
    normals = np.random.default_rng(size).integers(-2, 3, (12, size)).astype(float)
    polyhedron = DoubleDescription(-np.ones(size), np.ones(size))
    for normal in normals:
        polyhedron.cut(normal, -2.0)
    for axis in range(size):
        polyhedron.cut_to_bound(axis)
    rows = np.vstack([-normals[normals.any(axis=1)] / 2, np.eye(size), -np.eye(size)])
    theirs = HalfspaceIntersection(np.column_stack([rows, -np.ones(len(rows))]), np.zeros(size))
    apart = np.abs(polyhedron.points[:, None] - theirs.intersections).max(axis=2)
    assert not polyhedron.is_ray.any()
    assert apart.min(axis=0).max() < 1e-9 and apart.min(axis=1).max() < 1e-9


@pytest.mark.parametrize(
    ("name", "form"), [("two-routes", "lazy"), ("town-roads", "direct"), ("budget", "direct")]
)
def test_the_stand_alone_model_agrees(root, monkeypatch, name, form):
    monkeypatch.syspath_prepend(root / "models")
    path, model = root / f"instances/{name}.toml", importlib.import_module("minimax_regret_cvxpy")
    value, _ = getattr(model, form)(importlib.import_module("maxmin_data").read(path), "HIGHS")
    assert solved(irl_opt.with_problem(irl_opt.load(path), KIND)).value == pytest.approx(value)


def test_only_the_plans_that_the_certificate_needs_count_against_its_size(monkeypatch):
    monkeypatch.setattr(adversary, "MOST_VALUES", 0)  # which leaves room for 100 plans
    result = solved(generate.graph_problem(3, 10, 5).instance(kind=KIND))
    assert result.details["planner_calls"] > 150


def watched_at_home(seed, size, k):
    """The expert acts in the world itself, and the weights have the default box."""
    rng = np.random.default_rng(seed)
    world = generate.grid_world(rng, size, k, 0.95).mdp()
    truth = dict(zip(world.features, [*(-rng.uniform(0.5, 3, k - 1)).tolist(), 3], strict=True))
    expert = {"optimal_for": truth, "epsilon": 0.1}
    return irl_opt.build(mdps={"home": world}, experts=[expert], problem={"kind": KIND})


@pytest.mark.parametrize("seed", range(3))
def test_with_an_expert_in_the_world_the_least_regret_is_that_in_rationals(seed):
    instance = watched_at_home(seed, 3, 3)
    assert solved(instance).value == pytest.approx(solved(instance, exact=True).value)


def test_an_expert_in_the_world_proves_its_epsilon_without_vertices():
    instance = watched_at_home(0, 8, 8)
    result = solved(instance)
    assert result.value == pytest.approx(0.1)
    assert result.certificate["groups"][0]["affine"]["condition"] == 0
    assert not irl_opt.verify(irl_opt.with_epsilon(instance, 0.2), result)


def test_a_stopped_search_is_no_worse_than_the_expert_in_the_world():
    instance = watched_at_home(0, 8, 8)
    result = irl_opt.solve(instance, time_limit=0)
    assert result.upper_bound == pytest.approx(0.1) and irl_opt.verify(instance, result)


def test_an_expert_in_another_mdp_proves_nothing_of_the_world():
    world = choice(a={"x": 1}, b={"y": 1})
    problem, expert = {"kind": KIND, "mdp": "home"}, {"policy": {"s": "a"}, "epsilon": 0.1}

    def watched_in(place, **mdps):
        experts = [expert | {"mdp": place}]
        return irl_opt.build(mdps={"home": world, **mdps}, experts=experts, problem=problem)

    forged = json.loads(solved(watched_in("home")).to_json())
    nothing = {"stated": {"entries": []}, "conditions": {"entries": [0.0]}}
    nothing["flows"] = [{"at": [], "entries": []}]
    forged["certificate"]["groups"][0]["affine"] = {"condition": 0, "multipliers": nothing}
    verdict = irl_opt.verify(watched_in("away", away=choice(a={"x": 1}, b={"y": 0.5})), forged)
    assert "not about the best return in the world" in str(verdict)
