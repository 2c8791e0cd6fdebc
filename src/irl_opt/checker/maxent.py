"""Kind `maxent`: the soft Bellman equation holds at the weights, and the gradient vanishes there.

Each expert's term is target.w - u.V(w). For recorded choices n, the target is F'n and u = B'n;
otherwise they are the feature expectations and the start. The gradient is target - F'x, where x
follows the soft policy and B'x = u.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from irl_opt.checker.audit import Audit, Part, Refusal, show
from irl_opt.checker.bellman import episode_steps, returned_policy
from irl_opt.checker.evidence import expert_behaviour
from irl_opt.checker.policy import stated_policy
from irl_opt.core.numbers import FloatArray
from irl_opt.instance.claims import stated_constraints
from irl_opt.instance.instance import Expert, Instance
from irl_opt.mdp.empirical import model_pairs
from irl_opt.mdp.model import Model, resolve

_NOISE = 1e-12  # left by the multipliers in a feature that pays nothing
_GRADIENT = 100  # tolerances, relative to the most that the experts' steps could pay


class _Term(NamedTuple):
    value: float
    gradient: FloatArray
    sizes: FloatArray
    policy: FloatArray


def check_maxent(instance: Instance, audit: Audit) -> None:
    if audit.exact or not covered(instance):
        raise Refusal("problem", "no maxent certificate covers this instance")
    weights, ridge = audit.named("weights", instance.features), float(instance.problem.ridge)
    proofs = audit.certificate["experts"].each(len(instance.experts))
    experts = zip(instance.experts, proofs, strict=True)
    terms = {expert: _term(expert, instance, weights, proof, audit) for expert, proof in experts}

    objective = sum(term.value for term in terms.values()) - ridge / 2 * weights @ weights
    sampled = [term.value for expert, term in terms.items() if expert.trajectories is not None]
    value = objective if sampled else -objective
    audit.set_scale(value, 1.0)
    audit.between("value", value, value, f"the objective is {show(value)}")
    if sampled:
        total = sum(sampled)
        audit.between("log_likelihood", total, total, f"that of the choices is {show(total)}")
    gradient = sum(term.gradient for term in terms.values()) - ridge * weights
    sizes = np.sum([term.sizes for term in terms.values()], axis=0)
    _check_stationary(instance, weights, gradient, _GRADIENT * audit.tolerance * sizes, audit)

    local = [
        t for e, t in terms.items() if "policy" in audit.certificate and e.mdp is instance.world
    ]
    if local:
        model = resolve(instance.world)
        returned_policy(model, audit)
        same = np.abs(stated_policy(model, audit) - local[0].policy).max() <= audit.tolerance
        audit.check("policy", same, "it is the soft-optimal one", "it is not soft-optimal")
    unchecked = "The distance and standard errors" + ("" if local else ", and the policy,")
    audit.notes.append(f"{unchecked} are not checked, and nor is it that the optimum is global.")


def covered(instance: Instance) -> bool:
    """Whether this checker can follow the fit: causal entropy, and every recorded action known."""
    problem = instance.problem
    for expert in instance.experts:
        if (rows := expert.trajectories) is None:
            continue
        if rows.goals is not None or problem.estimator != "likelihood":
            return False
        shown = (rows.pairs >= 0) | (rows.next_states >= 0)
        if np.any(model_pairs(rows, resolve(expert.mdp))[shown] < 0):
            return False
    return bool(instance.experts) and problem.entropy == "causal"


def target_and_sources(model: Model, expert: Expert) -> tuple[FloatArray, FloatArray]:
    """F'n and B'n for an expert's recorded choices n."""
    assert expert.trajectories is not None
    taken = model_pairs(expert.trajectories, model)
    counts = np.bincount(taken[taken >= 0], minlength=model.pair_count).astype(float)
    return model.features.weigh_rows(counts), model.bellman.weigh_rows(counts)


def _term(
    expert: Expert, instance: Instance, weights: FloatArray, proof: Part, audit: Audit
) -> _Term:
    model = resolve(expert.mdp)
    steps, rewards = episode_steps(model, audit), model.features @ weights
    values = proof["soft_values"].vector(model.state_count)
    policy = np.exp(model.action_values(rewards, values) - values[model.pair_state])
    residual = np.abs(np.log(np.add.reduceat(policy, model.first_pair[:-1]))).max()
    scale = max(np.abs(rewards).max(), 1)
    allowed = max(audit.tolerance * scale / steps, 5000 * audit.rounding * np.abs(values).max())
    found = f"the soft Bellman residual is {show(residual, 2)}"
    audit.check(expert.name, residual <= min(allowed, audit.tolerance * scale), found)

    if expert.trajectories is None:
        target, sources = expert_behaviour(expert, instance, proof, audit)[0].features, model.start
    else:
        target, sources = target_and_sources(model, expert)
    flow = proof["soft_visits"].vector(model.state_count)[model.pair_state] * model.normalise(
        policy
    )
    rows = len(expert.trajectories.states) if expert.trajectories else min(flow.sum(), steps)
    if (
        not np.abs(model.bellman.weigh_rows(flow) - sources).sum() * steps
        <= _GRADIENT * audit.tolerance * rows
    ):
        raise Refusal(expert.name, "the certificate's visits do not follow from the soft policy")
    gradient = target - model.features.weigh_rows(flow)
    return _Term(
        target @ weights - sources @ values, gradient, rows * model.largest_features, policy
    )


def _check_stationary(
    instance: Instance, weights: FloatArray, gradient: FloatArray, allowed: FloatArray, audit: Audit
) -> None:
    """Karush, Kuhn and Tucker's conditions: only constraints that bind may hold the gradient."""
    rows = stated_constraints(instance)
    for row, amount in zip(rows, audit.certificate["multipliers"].amounts(len(rows)), strict=True):
        slack = row.coefficients @ weights - row.bound
        room = audit.tolerance * np.abs(row.coefficients) @ (np.abs(weights) + 1)
        if not slack >= -room:
            raise Refusal("weights", f"they break {row.name}")
        held = amount * row.coefficients * (slack <= room)
        gradient, allowed = gradient + held, allowed + _NOISE
    for j, name in enumerate(instance.features):
        low, high = instance.weights.bounds.get(name, (None, None))
        above = np.inf if low is None else weights[j] - float(low)
        below = np.inf if high is None else float(high) - weights[j]
        if min(above, below) < 0:
            raise Refusal("weights", f"{name} lies outside its bounds")
        if (below if gradient[j] > 0 else above) == 0:
            gradient[j] = 0
    worst = int(np.argmax(np.abs(gradient) - allowed))
    still = (
        f"the objective still has slope {show(gradient[worst], 3)} in {instance.features[worst]}"
    )
    audit.check("status", np.all(np.abs(gradient) <= allowed), "the gradient vanishes", still)
