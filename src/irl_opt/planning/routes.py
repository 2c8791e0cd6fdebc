"""The planner for an expert with many journeys through a network: all their best routes at once."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass

import numpy as np

from irl_opt.core.numbers import FLOAT, FloatArray
from irl_opt.mdp.routes import Network, Routes, Trips
from irl_opt.planning.planner import Plan

_ROUNDING = 1e-13  # a gain below this share of the largest cost is a rounding error
_KEPT_SEARCHES = 40


@dataclass(frozen=True, eq=False)
class _Search:
    weights: FloatArray
    routes: Routes
    totals: FloatArray  # routes x features


class Router:
    """Searches a network on behalf of all the planners of one expert, and keeps what it found."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._last: _Search | None = None
        self.known: deque[_Search] = deque(maxlen=_KEPT_SEARCHES)

    def has_searched(self, weights: FloatArray) -> bool:
        return self._last is not None and np.array_equal(weights, self._last.weights)

    def search(self, weights: FloatArray) -> _Search:
        if self._last is None or not self.has_searched(weights):
            features = self._network.features(FLOAT)
            costs = -(features @ weights)
            rounding = _ROUNDING * float(np.abs(costs).max())
            costs[(costs < 0) & (costs >= -rounding)] = 0
            routes = self._network.cheapest(costs, rounding)
            totals = routes.totals(features).to_scipy().toarray()
            self._last = _Search(weights.copy(), routes, totals)
            if not routes.loop:
                self.known.append(self._last)
        return self._last


class RoutePlanner:
    """A plan's policy is a list of edges for each journey or, for a ray, one list for the loop."""

    def __init__(self, trips: Trips, router: Router) -> None:
        self._router = router
        self._places, self._shares = trips.network.places(trips), trips.counts / trips.total

    def plan(self, weights: FloatArray, good_enough: float | None = None) -> Plan:
        router, places = self._router, self._places
        if good_enough is not None and router.known and not router.has_searched(weights):
            # Each journey's best among the routes found so far is often good enough.
            known = list(router.known)
            totals = np.array([search.totals[places] for search in known])
            best = (totals @ weights).argmax(axis=0)
            expectations = self._shares @ totals[best, np.arange(len(places))]
            if expectations @ weights > good_enough:
                return Plan(self._policy([known[number] for number in best]), expectations)

        search = router.search(weights)
        if search.routes.loop:
            loop = search.routes.edges.tolist()
            return Plan([loop], search.totals[0] / len(loop), ray=True)
        expectations = self._shares @ search.totals[places]
        policy = self._policy([search] * len(places))
        return Plan(policy, expectations, float(expectations @ weights))

    def _policy(self, searches: list[_Search]) -> list[list[int]]:
        chosen = zip((search.routes for search in searches), self._places.tolist(), strict=True)
        return [own.edges[own.offsets[at] : own.offsets[at + 1]].tolist() for own, at in chosen]
