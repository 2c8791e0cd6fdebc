"""True results are accepted and false ones refused. `reference` judges which are false."""

import copy
import json
import re
import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import reference
from generate import graph_problem, grid_problem, varied_problem
from hypothesis import given, settings
from hypothesis import strategies as st

import irl_opt
from irl_opt.checker import verify


def saved(result):
    return json.loads(result.to_json())


def failing(verdict):
    assert not verdict
    return {check.claim for check in verdict.failures}


@cache
def solved(seed, exact=False):
    """Discounts below 1, for which the reference can evaluate any policy."""
    make = graph_problem if seed % 2 else grid_problem
    size = {"size": 7, "demo_size": 5} if seed % 2 else {"side": 4, "demo_side": 3}
    problem = make(seed, experts=1 + seed % 2, mixed=True, epsilon=0.1, discount=0.9, **size)
    return problem, saved(irl_opt.solve(problem.instance(), exact=exact))


@given(st.integers(0, 10**6), st.sampled_from(["direct", "lazy", "cuts"]), st.integers(-1, 1))
def test_true_results_verify_at_any_scale(seed, method, power):
    instance = varied_problem(seed).scaled(1e9**power).instance()
    result = irl_opt.solve(instance, method=method)
    verdict = verify(instance, result)
    assert verdict, str(verdict)
    assert verify(instance, saved(result)) == verdict


def test_a_result_in_memory_is_checked_as_it_now_stands():
    instance = solved(0)[0].instance()
    result = irl_opt.solve(instance)
    assert verify(instance, result) and verify(solved(0)[0].instance(), irl_opt.solve(instance))
    for state, actions in result.policy.items():
        result.policy[state] = {min(set(instance.world.actions) - set(actions)): 1.0}
    assert not verify(instance, result)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "fpl"},
        {"method": "ellipsoid"},
        {"backend": "pyomo"},
        {"backend": "cvxpy:CLARABEL"},
        {"method": "cuts", "time_limit": 0},
        {"method": "direct", "time_limit": 0},
        {"method": "cuts", "tolerance": 0.05},
    ],
)
def test_every_method_and_stopped_run_carries_a_certificate(options):
    instance = solved(0)[0].instance(**{"rounds": 20} if options.get("method") == "fpl" else {})
    assert verify(instance, irl_opt.solve(instance, **options))


def test_an_expert_known_through_cuts():
    instance = grid_problem(3, side=5, experts=1, mixed=True, demo_side=17).instance()
    result = irl_opt.solve(instance, method="cuts")
    assert result.certificate["multipliers"]["flows"][0]["entries"] and verify(instance, result)


def falsehood(problem, result):
    """By how much the result's worst claim is wrong, relative to the scale of the tolerance."""
    optimum = reference.maxmin_value(problem)
    worst = reference.worst_case(problem, result["policy"])
    weights = np.array(list(result["weights"].values()))
    earned = reference.expectations(
        problem.world, reference.policy_table(problem.world, result["policy"])
    )
    wrongs = [
        abs(result["value"] - worst),
        result["lower_bound"] - worst,
        optimum - result["upper_bound"],
        problem.world.start @ reference.best_values(problem.world, weights) - result["upper_bound"],
        np.abs(earned - list(result["feature_expectations"].values())).max(),
        problem.floor @ (problem.truth - weights),
        np.maximum(problem.lower - weights, weights - problem.upper).max(),
    ]
    for demo in problem.experts:
        shown = reference.expectations(demo, reference.best_policy(demo, problem.truth))
        best = demo.start @ reference.best_values(demo, weights)
        wrongs.append(best - shown @ weights - problem.epsilon)
    return max(wrongs) / max(abs(optimum), 10)


def change(problem, result, what, size, rng):
    result, world = copy.deepcopy(result), problem.world
    if what in ("value", "lower_bound", "upper_bound"):
        result[what] += size
    elif what in ("weights", "feature_expectations"):
        result[what][rng.choice(list(result[what]))] += size
    elif what == "policy":
        state, other = rng.choice(list(result["policy"])), str(rng.integers(world.actions))
        chances = {action: p * (1 - abs(size)) for action, p in result["policy"][state].items()}
        result["policy"][state] = chances | {other: chances.get(other, 0) + abs(size)}
    elif what == "epsilon":
        problem = replace(problem, epsilon=problem.epsilon * (1 + size))
    elif what == "bounds":
        problem = replace(problem, lower=problem.lower - abs(size))
    elif what == "discount":
        problem = replace(problem, world=replace(world, discount=0.9 + size / 20))
    else:
        target = world if what == "world" else problem.experts[0]
        features = target.features.copy()
        features.data[rng.integers(features.nnz)] += size
        target = replace(target, features=features)
        parts = (
            {"world": target} if what == "world" else {"experts": [target, *problem.experts[1:]]}
        )
        problem = replace(problem, **parts)
    return problem, result


OF_RESULT = ["value", "lower_bound", "upper_bound", "weights", "feature_expectations", "policy"]
OF_INSTANCE = ["epsilon", "bounds", "discount", "world", "demo"]


@pytest.mark.parametrize("what", OF_RESULT + OF_INSTANCE)
def test_a_false_result_is_refused(what):
    false = []

    @settings(max_examples=16)
    @given(st.integers(0, 10**6))
    def tamper(seed):
        rng = np.random.default_rng(seed)
        size = float(rng.choice([-1, 1]) * 10 ** rng.uniform(-5.5, -0.1))
        problem, result = change(*solved(seed % 4, seed % 5 == 0), what, size, rng)
        if falsehood(problem, result) > 3e-7:
            false.append(seed)
            assert not verify(problem.instance(), result)

    tamper()
    assert false


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_refusals_do_not_depend_on_the_units(scale):
    instance = solved(0)[0].scaled(scale).instance()
    result = saved(irl_opt.solve(instance))
    assert failing(verify(instance, result | {"value": result["value"] + 1e-5 * scale})) == {
        "value"
    }


def test_an_exact_result_has_no_tolerance():
    problem, result = solved(0, True)
    instance = problem.instance()
    assert verify(instance, result).exact and verify(instance, result)
    top, bottom = result["exact_value"].split("/")
    assert failing(verify(instance, result | {"exact_value": f"{top}1/{bottom}0"})) == {
        "exact_value"
    }
    assert failing(verify(instance, result | {"value": np.nextafter(result["value"], 0)})) == {
        "value"
    }
    assert not verify(
        replace(problem, world=replace(problem.world, discount=0.9 + 2e-16)).instance(), result
    )
    rough = solved(0)[1] | {"exact_value": result["exact_value"]}
    assert failing(verify(instance, rough)) == {"exact_value"}


def test_status_is_not_taken_on_trust():
    instance = solved(0)[0].instance(rounds=3)
    result = saved(irl_opt.solve(instance, method="fpl"))
    assert verify(instance, result) and result["status"] != "optimal"
    for status in "optimal", "inconsistent", "unbounded":
        assert not verify(instance, result | {"status": status})
    result["certificate"]["solved_to"] = 0.9
    assert failing(verify(instance, result | {"value": result["value"] + 1e-4})) == {"value"}


def loop(discount, gain, **parts):
    """One state, which can loop for `gain` or leave for 1."""
    rows = [("loop", "s", gain), ("leave", "end", 1)]
    mdp = {
        "discount": discount,
        "start": "s",
        "terminal": ["end"],
        "transitions": [
            {"state": "s", "action": a, "next_state": to, "probability": 1} for a, to, _ in rows
        ],
        "features": [{"state": "s", "action": a, "f": amount} for a, _, amount in rows],
    }
    return irl_opt.build(mdps={"m": mdp}, **{"weights": {"bounds": {"f": [1, 2]}}} | parts)


PLAN = {"problem": {"kind": "plan", "weights": {"f": 1}}}


@pytest.mark.parametrize("parts", [{}, PLAN])
def test_a_small_residual_counts_at_every_step(parts):
    result = irl_opt.solve(loop(0.999999, 1e-6, **parts))
    assert verify(loop(0.999999, 1e-6, **parts), result)
    assert not verify(loop(0.999999, 1.001e-6, **parts), result)  # now looping earns 1.001


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("parts", [{}, PLAN])
def test_discount_one(parts, exact):
    bounded, unbounded = loop(1, 0, **parts), loop(1, 1e-3, **parts)
    finite, endless = (saved(irl_opt.solve(one, exact=exact)) for one in (bounded, unbounded))
    assert (finite["value"], endless["status"]) == (1, "unbounded")
    assert verify(bounded, finite) and verify(unbounded, endless)
    assert not verify(loop(1, 1e-9, **parts), finite) and not verify(bounded, endless)
    assert failing(verify(bounded, finite | {"policy": {"s": {"loop": 1}}})) == {"policy"}


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(("discount", "gain"), [(0.5, 1), (1, 1)])
def test_no_consistent_reward(discount, gain, exact):
    def instance(gain):
        return loop(discount, gain, experts=[{"policy": {"s": "leave"}, "epsilon": 0.1}])

    result = saved(irl_opt.solve(instance(gain), exact=exact))
    assert result["status"] == "inconsistent" and verify(instance(gain), result)
    assert failing(verify(instance(0), result)) == {"status"}
    assert failing(verify(instance(gain), result | {"value": 1.0})) == {"value"}


@pytest.mark.parametrize("exact", [False, True])
def test_a_baseline_is_worked_out_afresh(exact):
    def instance(action):
        return loop(0.5, 1, problem={"baseline": {"s": action}})

    result = irl_opt.solve(instance("leave"), exact=exact)
    assert result.value == pytest.approx(1) and verify(instance("leave"), result)
    assert not verify(instance("loop"), result)


def test_the_result_names_the_kind():
    both = loop(0.5, 1, problem={"weights": {"f": 3}})
    result = saved(irl_opt.solve(irl_opt.with_problem(both, "plan")))
    assert result["value"] == 6 and verify(both, result)
    assert not verify(both, result | {"problem": "maxmin"})
    assert "no certificate" in verify(both, result | {"problem": "gail"}).headline


def places(content, path=()):
    yield path
    if isinstance(content, dict | list):
        for key in list(content if isinstance(content, dict) else range(len(content)))[:30]:
            if len(path) < 4 or key in (0, "entries", "at", "denominator"):
                yield from places(content[key], (*path, key))


JUNK = [
    None,
    "x",
    "1/0",
    "9" * 400,
    -1,
    1e300,
    10**400,
    float("nan"),
    True,
    [],
    [[1], 2],
    {},
    {"a": 1},
]


@settings(max_examples=250)
@given(st.integers(0, 10**9))
def test_damage_never_crashes_or_passes_a_false_value(seed):
    rng = np.random.default_rng(seed)
    result = copy.deepcopy(solved(1, seed % 2 == 0)[1])
    result["value"] += 1
    paths = [path for path in places(result) if path and path[0] not in ("history", "details")]
    *route, last = paths[rng.integers(len(paths))]
    holder = result
    for key in route:
        holder = holder[key]
    holder[last] = JUNK[rng.integers(len(JUNK))]
    try:
        assert not verify(small_instance(), result)
    except irl_opt.InputError:
        assert last in ("format", "status")


@cache
def small_instance():
    return solved(1)[0].instance()


def test_files(tmp_path):
    path, text = tmp_path / "result.json", json.dumps(solved(1)[1])
    for content in text[:200], "[]", "":
        path.write_text(content)
        with pytest.raises(irl_opt.InputError, match="solve --out"):
            verify(small_instance(), path)
    path.write_text(text)
    assert verify(small_instance(), path)


def test_checking_loads_no_solver(root, tmp_path):
    source, path = root / "instances" / "lava.toml", tmp_path / "result.json"
    irl_opt.solve(irl_opt.load(source)).save(path)
    script = (
        "import sys; from irl_opt.checker import verify\n"
        "assert verify(*sys.argv[1:]); print(*sys.modules)"
    )
    command = [sys.executable, "-c", script, source, path]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    barred = ("highspy", "cvxpy", "pyomo", "numba", "scipy.optimize")
    ours = tuple(f"irl_opt.{part}" for part in ("planning", "programs", "sets", "problems"))
    declarations = re.compile(r"irl_opt\.problems(\.registry|\.\w+\.settings)?")
    folders = {f"irl_opt.problems.{path.name}" for path in (root / "irl_opt/problems").glob("*/")}
    loaded = [name for name in loaded if name not in folders and not declarations.fullmatch(name)]
    assert not [name for name in loaded if name.startswith(barred + ours)]
