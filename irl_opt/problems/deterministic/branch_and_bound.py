"""Branch and bound over the actions, whose leaves prove the upper bound.

A node excludes some pairs. Its bound is the value of the game in which the others may be mixed.
Where no move can fail, a pair is used fully or not at all, so its reduced cost may rule it out
(reduced-cost fixing). On a road network that leaves a narrow corridor, and cheap nodes.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from irl_opt.core.run import Run
from irl_opt.core.tolerances import LP_NOISE, TINY
from irl_opt.instance.instance import Instance
from irl_opt.mdp.model import Model
from irl_opt.mdp.submodel import branches, least_occupancy, submodel
from irl_opt.numerics.arithmetic import BoolArray, FloatArray, IntArray
from irl_opt.numerics.vectors import pack
from irl_opt.planning.tabular.evaluation import occupancy_of
from irl_opt.planning.tabular.proper_policies import ending_choice
from irl_opt.problems.maxmin.bounds import LowerBound, UpperBound
from irl_opt.problems.maxmin.rescaling import solve_game
from irl_opt.problems.maxmin.solution import GameSolution
from irl_opt.sets.certificate_parts import Entry
from irl_opt.sets.constrained_policies import policy_set_of
from irl_opt.sets.policy_set import PolicyPoint, TabularPolicySet
from irl_opt.sets.trust_region import worst_case_in

# By default the tree has this many pairs over all its nodes, within these numbers of nodes.
_TREE_PAIRS, _FEWEST_NODES, _MOST_NODES = 500_000, 50, 1000


class Submodel(NamedTuple):
    model: Model
    pairs: IntArray  # their positions in the whole model

    def restricted(self, allowed: BoolArray) -> Submodel | None:
        found = submodel(self.model, allowed)
        return found and Submodel(found[0], self.pairs[found[1]])


@dataclass(eq=False)
class Node:
    scope: Submodel  # the whole model, or what the last fixing above this node left of it
    allowed: BoolArray  # of the scope's pairs
    bound: float = -math.inf  # no policy of the node guarantees more
    proof: Callable[[], Entry] = dict
    pair: int | None = None  # to branch on: one child takes it, and the other does not
    part: Submodel | None = None  # what the allowed pairs reach, while the node may be fixed
    losses: FloatArray | None = None  # for the part's pairs: a policy that uses one loses so much
    children: tuple[Node, ...] = ()  # two after branching, and one after fixing
    kept: IntArray | None = None  # by the fixing

    def entries(self) -> Iterator[Entry]:
        """The tree in preorder."""
        stack = [self]
        while stack:
            node = stack.pop()
            if node.kept is not None:
                yield {**node.proof(), "kept": node.kept.tolist()}
            else:
                yield {"pair": node.pair} if node.children else node.proof()
            stack += reversed(node.children)


class BranchAndBound:
    def __init__(self, instance: Instance, relaxed: GameSolution) -> None:
        self._instance, self._game = instance, relaxed.game
        self._policies = relaxed.game.policies.tabular("deterministic = true")
        self.best: LowerBound | None = None
        self.nodes, self._closed = 0, -math.inf  # the highest bound of a leaf that cannot be split
        self._pairs = 0  # in all the nodes' scopes
        self._work = 0  # of all the nodes' planners, so that later ones use the compiled kernels
        self._open: list[tuple[float, int, Node]] = []
        model = self._policies.model
        self.root = self._node(Submodel(model, np.arange(model.pair_count)))

    @property
    def upper_bound(self) -> float:
        return max(self._closed, -self._open[0][0] if self._open else -math.inf)

    @property
    def finished(self) -> bool:
        return self.upper_bound <= self._enough

    def search(self, most_nodes: int | None, spared_seconds: float = 0.0) -> None:
        """Split the node with the highest bound, and of equals the newest."""
        run = self._game.run
        while self._open and -self._open[0][0] > self._enough:
            if run.stopped or self._is_full(most_nodes) or run.seconds_left < spared_seconds:
                return
            node = heapq.heappop(self._open)[2]
            if node.pair is None:
                self._closed = max(self._closed, node.bound)
            elif not self._fix(node):
                sides = branches(node.scope.model, node.allowed, node.pair)
                node.children = tuple(self._node(node.scope, side) for side in sides)
            node.part = node.losses = None
            run.record(self.best.worst.value if self.best else None, self.upper_bound)

    def offer(self, choice: IntArray) -> None:
        """Keep this policy if it ends, meets the constraints, and is the best so far."""
        self.best = self._improvement(self._policies, choice) or self.best

    def _is_full(self, most_nodes: int | None) -> bool:
        if most_nodes:
            return self.nodes >= most_nodes
        most_pairs = max(_TREE_PAIRS, _FEWEST_NODES * self._policies.model.pair_count)
        return self.nodes >= _MOST_NODES or self._pairs >= most_pairs

    def _improvement(self, policies: TabularPolicySet, choice: IntArray) -> LowerBound | None:
        game, model = self._game, policies.model
        policy = model.choosing(choice)
        if model.may_loop and (stuck := model.never_ending(policy)).any():
            policy = model.choosing(np.where(stuck, ending_choice(model), choice))
        occupancy = occupancy_of(model, policy)
        if not policies.allows(occupancy):
            return None
        point = PolicyPoint(model.features.rmatvec(occupancy), (), occupancy, policy)
        worst = worst_case_in(game.checking_lp, point.feature_expectations - game.baseline)
        if not worst or (self.best and worst.value <= self.best.worst.value):
            return None
        totals, collected = policies.magnitudes(point)
        return LowerBound(point, worst, totals + np.abs(game.baseline), collected)

    def _round(self, policies: TabularPolicySet, pairs: IntArray, occupancy: FloatArray) -> None:
        """Try each state's likeliest action, and its rarest: one of them may keep to a budget."""
        whole, rarity = self._policies.model, np.where(occupancy > LP_NOISE, -occupancy, -np.inf)
        likeliest, rarest = map(policies.model.best_pairs, (occupancy, rarity))
        for choice in [likeliest] if np.array_equal(likeliest, rarest) else [likeliest, rarest]:
            if found := self._improvement(policies, choice):
                taken = np.zeros(whole.pair_count)
                taken[pairs] = found.point.policy
                self.offer(whole.best_pairs(taken))

    def _fix(self, node: Node) -> bool:
        """Drop the pairs that cannot be in a better policy, if that halves the node's scope."""
        if self.best is None or node.part is None or node.losses is None:
            return False
        kept = node.losses < node.bound - self.best.worst.value
        if kept.all() or not node.part.model.states_with(kept).all():
            return False
        scope = node.part.restricted(kept)
        if scope is None or 2 * len(scope.pairs) > len(node.allowed):
            return False
        self._closed = max(self._closed, node.bound - float(node.losses[~kept].min()))
        node.kept, node.children = np.flatnonzero(kept), (self._node(scope),)
        return True

    @property
    def _enough(self) -> float:
        """A bound up to this leaves nothing to gain."""
        if self.best is None:
            return -math.inf
        scale = float(self.best.totals @ np.abs(self.best.worst.weights))
        return self.best.worst.value + 0.5 * self._game.run.tolerance * scale

    def _node(self, scope: Submodel, allowed: BoolArray | None = None) -> Node:
        node = Node(scope, np.ones(len(scope.pairs), bool) if allowed is None else allowed)
        self.nodes, self._pairs = self.nodes + 1, self._pairs + len(scope.pairs)
        if (part := scope.restricted(node.allowed)) is None:
            return node
        policies = policy_set_of(self._instance, part.model)
        policies.planner.work = self._work
        if clash := policies.clash:
            node.proof = lambda: clash.certificate
            return node
        run = Run(tolerance=self._game.run.tolerance)
        solution = solve_game(replace(self._game, policies=policies, run=run), bounds_only=True)
        self._work = policies.planner.work
        upper = self._past_the_best(solution) if solution.cone else solution.upper
        node.bound = math.inf
        if upper is not None and upper.bound is not None:
            node.bound, node.proof = upper.bound, self._proof(policies, upper)
            if least := least_occupancy(part.model):
                node.part = part
                node.losses = least * policies.reduced_costs(upper.response, upper.weights)
        occupancy = np.zeros(len(part.pairs))
        if solution.lower is not None and solution.lower.point.occupancy is not None:
            occupancy = solution.lower.point.occupancy
            self._round(policies, part.pairs, occupancy)
        if (pair := _branching_pair(part.model, occupancy)) is not None:
            node.pair = int(np.searchsorted(scope.pairs, part.pairs[pair]))
        heapq.heappush(self._open, (-node.bound, -self.nodes, node))
        return node

    def _proof(self, policies: TabularPolicySet, upper: UpperBound) -> Callable[[], Entry]:
        weights, rewards = upper.weights, self._game.rewards
        bounding = policies.certificate(upper.response, weights)
        return lambda: {
            "weights": pack(weights),
            "expert_values": rewards.membership(weights),
            **bounding,
        }

    def _past_the_best(self, solution: GameSolution) -> UpperBound | None:
        """Where every worst case is infinite: weights far enough out to close the node."""
        start, cone, game = solution.upper, solution.cone, solution.game
        if self.best is None or start is None or cone is None or cone.upper is None:
            return start
        steps = (self.best.worst.value - (start.bound or 0)) / (cone.upper.bound or -1)
        weights = start.weights + 2 * max(steps, 0) * cone.upper.weights
        plan = game.policies.best_response(weights)
        bound = (
            None if plan.upper_bound is None else plan.upper_bound - float(weights @ game.baseline)
        )
        return UpperBound(weights, plan, bound)


def _branching_pair(model: Model, occupancy: FloatArray) -> int | None:
    """The likeliest action of the state where the most occupancy goes to the others."""
    likeliest = model.best_pairs(occupancy)
    others = occupancy + TINY  # so that any state with a choice will do
    others[likeliest] = 0
    mixed = np.add.reduceat(others, model.first_pair[:-1])
    return int(likeliest[mixed.argmax()]) if mixed.any() else None
