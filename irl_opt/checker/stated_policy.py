"""The result's policy, read strictly: it is refused for what an instance's would be forgiven."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import chain, compress
from typing import Any

import numpy as np

from irl_opt.checker.audit import Audit, Refusal, rounded
from irl_opt.core.errors import InputError
from irl_opt.core.tolerances import EXACT_PROBABILITY, PROBABILITY_ROUNDING
from irl_opt.instance.io.names import name_of
from irl_opt.mdp.estimate import OTHER_STATES
from irl_opt.mdp.mdp import MDP
from irl_opt.mdp.model import Model
from irl_opt.mdp.policy import Policy
from irl_opt.mdp.uncertainty import LikelihoodBall
from irl_opt.numerics.arithmetic import Array, FloatArray, IntArray, Numbers, sum_by


def stated_policy(model: Model, audit: Audit) -> Array:
    """The result's policy, as a probability for each pair. An exact one has the certificate's
    fractions in the states where it randomises."""
    mdp = model.mdp
    table = np.concatenate([_checked(row, mdp) for row in _rows(audit.result.get("policy"), mdp)])
    try:
        policy = Policy(mdp, Numbers(table)).on_model(model)
    except InputError as error:
        raise Refusal("policy", str(error)) from None
    if not audit.exact or "exact_policy" not in audit.certificate:
        return policy
    fractions, exact = audit.certificate["exact_policy"], policy.copy()
    for pair in range(model.pair_count):
        state, action = model.pair_label(pair)
        if state in fractions:
            probabilities = fractions[state]
            exact[pair] = (
                probabilities[action].rational() if action in probabilities else policy[pair] * 0
            )
    totals = sum_by(model.pair_state, exact - policy, model.state_count)
    if (
        np.any(exact < 0)
        or np.any(totals != 0)
        or not rounded(abs(exact - policy)).max() < EXACT_PROBABILITY
    ):
        raise Refusal("policy", "its decimals are not those of the certificate's fractions")
    return exact


def _rows(given: Any, mdp: MDP) -> Iterable[FloatArray]:
    """For each step, a probability for each pair."""
    if isinstance(given, Policy):
        if given.mdp is mdp:
            return map(given.at, range(given.steps))
        given = given.to_dict()
    steps = given if mdp.horizon is not None else [given]
    if not isinstance(steps, list) or len(steps) != (mdp.horizon or 1):
        raise Refusal("policy", "it is not a list with one policy for each step of the horizon")
    acting_states = list(compress(mdp.states, (~mdp.terminal).tolist()))
    return (_probabilities(step, mdp, acting_states) for step in steps)


def _positions(names: list[str], index: Mapping[str, int]) -> IntArray:
    """Names have one identity, as in an instance: "2.0" is "2", and "(3, 4)" is "3,4"."""
    try:
        return np.fromiter(map(index.__getitem__, names), int)
    except KeyError:
        spelt = (name if name in index else name_of(name.strip("()").split(",")) for name in names)
        return np.fromiter(map(index.__getitem__, spelt), int)


def _probabilities(named: Any, mdp: MDP, acting_states: list[str]) -> FloatArray:
    """From {state: {action: probability}} to a probability for each pair."""
    try:
        if isinstance(mdp.uncertainty, LikelihoodBall) and OTHER_STATES not in mdp.state_index:
            # Other states are worth the least possible, whatever is done there.
            named = {state: own for state, own in named.items() if state != OTHER_STATES}
        states = np.flatnonzero(~mdp.terminal)
        if (names := list(named.keys())) != acting_states:  # as a result lists them, usually
            states = _positions(names, mdp.state_index)
        counts = np.fromiter(map(len, named.values()), int)
        states = np.repeat(states, counts)
        acting = ~np.isin(states, mdp.absorbing)  # whatever is done there, the episode is over
        actions = list(compress(chain.from_iterable(named.values()), acting.tolist()))
        states = states[acting]
        pairs = mdp.find_pairs(states, _positions(actions, mdp.action_index))
        probabilities = np.fromiter(chain.from_iterable(map(dict.values, named.values())), float)[
            acting
        ]
    except KeyError as error:
        raise Refusal("policy", f"the instance has no state or action {error}") from None
    except (AttributeError, TypeError, ValueError, OverflowError):
        raise Refusal("policy", "it is not of the form {state: {action: probability}}") from None
    if np.any(pairs < 0):
        state = mdp.states[states[pairs.argmin()]]
        raise Refusal("policy", f"it takes an action that state {state!r} does not offer")
    return sum_by(pairs, probabilities, mdp.pair_count)


def _checked(table: FloatArray, mdp: MDP) -> FloatArray:
    missing = np.abs(sum_by(mdp.pair_state, table, mdp.state_count) - 1)
    invalid = ~(missing < PROBABILITY_ROUNDING) & ~mdp.terminal
    invalid[mdp.pair_state[table < 0]] = True
    if invalid.any():
        state = mdp.states[invalid.argmax()]
        raise Refusal("policy", f"it gives state {state!r} no probabilities that add up to 1")
    return table
