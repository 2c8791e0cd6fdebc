"""From a mixture of plans to one policy."""

import numpy as np
import pytest
from generate import grid_problem
from hypothesis import given
from hypothesis import strategies as st

import irl_opt
from irl_opt.mdp.planner import Plan
from irl_opt.sets import policy_set


@given(st.integers(0, 10**6))
def test_a_basic_mixture_has_few_plans_and_the_same_totals(seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(60, 4)) * [1, 1e12, 1e-12, 0]
    mixture = [(0.02, Plan(None, point, ray=number >= 50)) for number, point in enumerate(points)]
    basic = policy_set.basic_mixture(mixture)
    assert len(basic) <= 5 and sum(x for x, plan in basic if not plan.ray) == pytest.approx(1)
    totals = sum(x * plan.feature_expectations for x, plan in basic)
    assert np.all(np.abs(totals - 0.02 * points.sum(axis=0)) <= 1e-10 * np.abs(points).max(axis=0))


def test_a_large_world_evaluates_only_a_few_of_many_policies_again(monkeypatch):
    instance = grid_problem(0, 12, 4, mixed=True).instance(rounds=100)
    whole = irl_opt.solve(instance, method="fpl")
    evaluated, occupancy = [], policy_set.TabularPolicySet.occupancy
    monkeypatch.setattr(policy_set, "_KEPT_STATES", 0)
    monkeypatch.setattr(
        policy_set.TabularPolicySet,
        "occupancy",
        lambda self, plan: evaluated.append(plan) or occupancy(self, plan),
    )
    result = irl_opt.solve(instance, method="fpl")
    assert 0 < len(evaluated) <= 5 and irl_opt.verify(instance, result)
    assert result.value == pytest.approx(whole.value)
