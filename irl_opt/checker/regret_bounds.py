"""Upper bounds on a policy's worst regret over one consistent set."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from irl_opt.checker.audit import Audit, Part, Refusal
from irl_opt.checker.bellman import best_return
from irl_opt.checker.consistent_weights import ConsistentWeights
from irl_opt.checker.intervals import Expectations
from irl_opt.checker.side_constraints import AllowedPolicies
from irl_opt.core.tolerances import SUM_ROUNDING
from irl_opt.mdp.model import Model
from irl_opt.numerics.arithmetic import FloatArray, Scalar, sum_by, widest_of
from irl_opt.numerics.double_description import DoubleDescription, orthants
from irl_opt.numerics.sparse import Sparse


def regret_bound(
    policies: AllowedPolicies, facts: ConsistentWeights, earned: Expectations, proof: Part
) -> Scalar | None:
    """None if the proof gives no finite bound."""
    if "affine" in proof and not policies.audit.exact:
        bound = _by_expert if "condition" in proof["affine"] else _affine
        return bound(policies.model, facts, earned, proof["affine"], policies.audit)
    if "orthants" not in proof:
        return None
    split = [part.index(len(facts.features)) for part in proof["split"].each()]
    if not all(facts.lower[axis] < 0 < facts.upper[axis] for axis in split):
        raise proof["split"].damaged("a weight does not take both signs")
    parts, boxes = (
        proof["orthants"].each(2 ** len(split)),
        orthants(facts.lower, facts.upper, split),
    )
    bounds = [
        _over_vertices(policies, replace(facts, lower=lower, upper=upper), earned, part)
        for part, (lower, upper) in zip(parts, boxes, strict=True)
    ]
    return highest(bounds)


def highest(bounds: list[Scalar]) -> Scalar | None:
    """None stands for infinity, and NaN proves nothing."""
    return max(bounds) if all(x is not None and x == x for x in bounds) else None


def _over_vertices(
    policies: AllowedPolicies, facts: ConsistentWeights, earned: Expectations, proof: Part
) -> Scalar | None:
    """Prove each cut, and find the vertices afresh. The regret is convex, so it peaks at one."""
    audit, size = policies.audit, len(facts.features)
    polyhedron = DoubleDescription(facts.lower, facts.upper)
    if not np.all(np.abs(polyhedron.corner) < polyhedron.far):
        raise proof.damaged("its orthant has no corner")
    for cut in proof["cuts"].each():
        if "bound" in cut:
            polyhedron.cut_to_bound(cut["bound"].index(size))
            continue
        row = cut["row"].vector(size + 1)
        least = facts.least(Expectations.of(row[:-1]), cut["multipliers"], audit)
        if least is None or not least >= row[-1]:
            raise Refusal("upper_bound", "a cut is not shown to hold for all consistent weights")
        polyhedron.cut(row[:-1], row[-1])
    count = len(polyhedron.vertices)
    planned = {part["vertex"].index(count): part for part in proof["vertices"].each()}
    bounds: list[Scalar] = []
    for number in range(count):
        if number in planned:
            best = policies.best_return(polyhedron.point(number), planned[number])
            bounds.append(
                best if best is not None and abs(best) < polyhedron.far else polyhedron.far
            )
        else:
            bounds.append(polyhedron.interpolated(number, bounds))
    if (rays := polyhedron.is_ray).all():
        return 0  # no weights here are consistent
    last, points = np.array(bounds, polyhedron.points.dtype)[polyhedron.current], polyhedron.points
    regrets = last - points @ earned.features + np.abs(points) @ earned.errors
    finite = np.all(last < polyhedron.far) and np.all(regrets[rays] <= 0)
    return regrets[~rays].max() if finite else None


def highest_rewards(
    model: Model, successors: FloatArray | None, lower: FloatArray, upper: FloatArray
) -> FloatArray:
    """For each pair, the most of (F - BZ)w in a box. Z has a row here for each feature."""
    shaped, errors = model.features, np.zeros(model.pair_count)
    if successors is not None:
        shaping = np.column_stack([model.bellman @ row for row in successors])
        shaped = (shaped - Sparse.from_dense(shaping)).merged()
        errors = (
            2 * SUM_ROUNDING * (abs(model.bellman) @ (widest_of(lower, upper) @ np.abs(successors)))
        )
    terms = np.maximum(*(shaped.values * side[shaped.columns] for side in (lower, upper)))
    return errors + sum_by(shaped.rows, terms + SUM_ROUNDING * np.abs(terms), model.pair_count)


def _by_expert(
    model: Model, facts: ConsistentWeights, earned: Expectations, proof: Part, audit: Audit
) -> float | None:
    """best(w) <= w.mu_E + epsilon, if the expert acts in the world itself."""
    condition, expert = facts.conditions[proof["condition"].index(len(facts.conditions))][0]
    if condition.model is not model or condition.factor != 1 or facts.hull:
        raise proof.damaged("its condition is not about the best return in the world")
    least = facts.least(earned - expert, proof["multipliers"], audit)
    return None if least is None else condition.epsilon - least


def _affine(
    model: Model, facts: ConsistentWeights, earned: Expectations, proof: Part, audit: Audit
) -> float | None:
    """best(w) <= d.Zw + the best return under the highest rewards."""
    size, box = len(facts.features), [facts.lower.copy(), facts.upper.copy()]
    for end in proof["ranges"].each():
        axis, side = end["weight"].index(size), int(end["sign"].content != 1)
        sign = -1 if side else 1
        least = facts.least(
            Expectations.of(sign * np.eye(1, size, axis)[0]), end["multipliers"], audit
        )
        if least is not None and least > sign * box[side][axis]:
            box[side][axis] = sign * least
    successors, direction = None, earned
    if "successor_features" in proof:
        successors = proof["successor_features"].vector(size * model.state_count).reshape(size, -1)
        totals = np.abs(successors) @ model.start
        direction -= Expectations.of(successors @ model.start, totals=totals)
    rewards = Sparse.from_dense(highest_rewards(model, successors, *box).reshape(-1, 1))
    best = best_return(replace(model, features=rewards), np.ones(1), proof["values"], audit)
    least = facts.least(direction, proof["multipliers"], audit)
    return None if best is None or least is None or not best - least < np.inf else best - least
