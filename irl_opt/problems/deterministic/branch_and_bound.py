"""Branch and bound over the actions, whose leaves prove the upper bound.

A node excludes some pairs. Its bound is the value of the game in which the others may be mixed.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from irl_opt.core.run import Run
from irl_opt.core.tolerances import LP_FEASIBILITY, TINY
from irl_opt.evidence.policy_constraints import PolicyConstraints
from irl_opt.instance.instance import Instance
from irl_opt.mdp.submodel import branches, submodel
from irl_opt.numerics.arithmetic import BoolArray, FloatArray, IntArray
from irl_opt.numerics.vectors import pack
from irl_opt.planning.tabular.evaluation import occupancy_of
from irl_opt.planning.tabular.proper_policies import ending_choice
from irl_opt.problems.maxmin.bounds import LowerBound, UpperBound
from irl_opt.problems.maxmin.rescaling import solve_game
from irl_opt.problems.maxmin.solution import GameSolution
from irl_opt.sets.certificate_parts import Entry
from irl_opt.sets.constrained_policies import policy_set_of
from irl_opt.sets.policy_set import PolicyPoint
from irl_opt.sets.trust_region import worst_case_in


@dataclass(eq=False)
class Node:
    allowed: BoolArray
    bound: float = -math.inf  # no policy of the node guarantees more
    proof: Callable[[], Entry] = dict
    occupancy: FloatArray | None = None  # of its best randomised policy, on the whole model
    pair: int | None = None  # once it is split, the pair that one child takes
    children: tuple[Node, ...] = ()

    def entries(self) -> Iterator[Entry]:
        """The tree in preorder."""
        stack = [self]
        while stack:
            node = stack.pop()
            yield node.proof() if node.pair is None else {"pair": node.pair}
            stack += reversed(node.children)


class BranchAndBound:
    def __init__(self, instance: Instance, relaxed: GameSolution) -> None:
        self._instance, self._game = instance, relaxed.game
        self._model = relaxed.game.policies.tabular("deterministic = true").model
        self._constraints = PolicyConstraints.of(instance, self._model)
        self.best: LowerBound | None = None
        self.nodes, self._closed = 0, -math.inf  # the highest bound of a leaf that cannot be split
        self._work = 0  # of all the nodes' planners, so that later ones use the compiled kernels
        self._open: list[tuple[float, int, Node]] = []
        self.root = self._node(np.ones(self._model.pair_count, dtype=bool))

    @property
    def upper_bound(self) -> float:
        return max(self._closed, -self._open[0][0] if self._open else -math.inf)

    @property
    def finished(self) -> bool:
        return self.upper_bound <= self._enough

    def search(self, most_nodes: int, spared_seconds: float = 0.0) -> None:
        """Split the node with the highest bound, and of equals the newest."""
        run = self._game.run
        while self._open and -self._open[0][0] > self._enough:
            if run.stopped or self.nodes >= most_nodes or run.seconds_left < spared_seconds:
                return
            node = heapq.heappop(self._open)[2]
            if (pair := self._branching_pair(node)) is None:
                self._closed = max(self._closed, node.bound)
                continue
            sides = branches(self._model, node.allowed, pair)
            node.pair, node.children = pair, tuple(map(self._node, sides))
            run.record(self.best.worst.value if self.best else None, self.upper_bound)

    def offer(self, choice: IntArray) -> None:
        """Keep this policy if it ends, meets the constraints, and is the best so far."""
        game, model = self._game, self._model
        policy = model.choosing(choice)
        if model.may_loop and (stuck := model.never_ending(policy)).any():
            policy = model.choosing(np.where(stuck, ending_choice(model), choice))
        occupancy = occupancy_of(model, policy)
        if (constraints := self._constraints) is not None:
            sizes = abs(constraints.costs).rmatvec(occupancy) + np.abs(constraints.limits)
            if np.any(
                constraints.costs.rmatvec(occupancy) > constraints.limits + LP_FEASIBILITY * sizes
            ):
                return
        point = PolicyPoint(model.features.rmatvec(occupancy), (), occupancy, policy)
        worst = worst_case_in(game.checking_lp, point.feature_expectations - game.baseline)
        if worst and (self.best is None or worst.value > self.best.worst.value):
            totals, collected = game.policies.magnitudes(point)
            self.best = LowerBound(point, worst, totals + np.abs(game.baseline), collected)

    @property
    def _enough(self) -> float:
        """A bound up to this leaves nothing to gain."""
        if self.best is None:
            return -math.inf
        scale = float(self.best.totals @ np.abs(self.best.worst.weights))
        return self.best.worst.value + 0.5 * self._game.run.tolerance * scale

    def _node(self, allowed: BoolArray) -> Node:
        self.nodes += 1
        node = Node(allowed)
        if (found := submodel(self._model, allowed)) is None:
            return node
        part, pairs = found
        policies = policy_set_of(self._instance, part)
        policies.planner.work = self._work
        if clash := policies.clash:
            node.proof = lambda: clash.certificate
            return node
        run = Run(tolerance=self._game.run.tolerance)
        solution = solve_game(replace(self._game, policies=policies, run=run), bounds_only=True)
        self._work = policies.planner.work
        upper = self._past_the_best(solution) if solution.cone else solution.upper
        node.bound = math.inf if upper is None or upper.bound is None else upper.bound
        if upper is not None and upper.bound is not None:
            weights, rewards = upper.weights, self._game.rewards
            bounding = policies.certificate(upper.response, weights)
            node.proof = lambda: {
                "weights": pack(weights),
                "expert_values": rewards.membership(weights),
                **bounding,
            }
        node.occupancy = np.zeros(len(allowed))
        node.occupancy[pairs] = TINY  # which marks the pairs that can be used
        if solution.lower is not None and solution.lower.point.occupancy is not None:
            node.occupancy[pairs] += solution.lower.point.occupancy
            self.offer(self._model.best_pairs(node.occupancy))
        heapq.heappush(self._open, (-node.bound, -self.nodes, node))
        return node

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

    def _branching_pair(self, node: Node) -> int | None:
        """The likeliest action of the state where the most occupancy goes to the others."""
        model, occupancy = self._model, node.occupancy
        assert occupancy is not None
        likeliest = model.best_pairs(occupancy)
        others = occupancy.copy()
        others[likeliest] = 0
        mixed = np.add.reduceat(others, model.first_pair[:-1])
        return int(likeliest[mixed.argmax()]) if mixed.any() else None
