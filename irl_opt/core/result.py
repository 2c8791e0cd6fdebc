"""The answer to an instance, and its JSON form."""

from __future__ import annotations

import json
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field, fields
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple, Self

from irl_opt.core.deferred import Deferred
from irl_opt.core.errors import InputError
from irl_opt.core.files import write_whole

RESULT_FORMAT = 1


class Status(StrEnum):
    """Why a run ended."""

    OPTIMAL = "optimal"  # the gap is proven within the tolerance, or the fit converged
    APPROXIMATE = "approximate"  # did what was asked, which proves less than `optimal`
    INCONSISTENT = "inconsistent"  # no reward fits the evidence
    INFEASIBLE = "infeasible"  # no policy meets the constraints
    UNBOUNDED = "unbounded"  # there is no finite optimum
    NOT_ATTAINED = "not_attained"  # policies approach the upper bound, but none was found on it
    STALLED = "stalled"  # rounding errors stopped the progress
    ITERATION_LIMIT = "iteration_limit"
    TIME_LIMIT = "time_limit"
    INTERRUPTED = "interrupted"

    @property
    def solved(self) -> bool:
        return self in (Status.OPTIMAL, Status.APPROXIMATE)

    @property
    def has_no_optimum(self) -> bool:
        return self in (Status.INCONSISTENT, Status.INFEASIBLE, Status.UNBOUNDED)

    def __repr__(self) -> str:
        return repr(self.value)


class Round(NamedTuple):
    """One line of a run's history."""

    number: int
    seconds: float
    lower_bound: float | None
    upper_bound: float | None
    error: float | None


@dataclass(kw_only=True, repr=False)
class Result:
    """What a solver found. docs/results.md describes each field.

    Some are deferred: naming every action of a million states takes longer than finding them.
    """

    format: int = RESULT_FORMAT
    problem: str = ""
    method: str = ""
    backend: str = ""
    status: Status
    value: float | None = None
    lower_bound: float | None = None
    upper_bound: float | None = None
    exact_value: str | None = None
    weights: dict[str, float] | None = None
    feature_expectations: Deferred[Any] = Deferred()
    distance: float | None = None
    standard_errors: dict[str, float | None] | None = None
    log_likelihood: float | None = None
    seconds: float = 0.0
    notes: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)  # a kind's own figures, JSON-ready
    history: list[Round] = field(default_factory=list)
    reward: dict[str, float] | None = None
    episodes: Deferred[Any] = Deferred()
    values: Deferred[Any] = Deferred()
    policy: Deferred[Any] = Deferred()
    certificate: Deferred[Any] = Deferred()
    # The policy as an object that can act: an `mdp.Policy`, or a mixture of a planner's own.
    # It is not part of the JSON form.
    agent: Any = field(default=None, compare=False)

    @property
    def policy_is_deferred(self) -> bool:
        """Whether `policy` is still to be built from `agent`, which can then stand in for it."""
        return hasattr(self.agent, "json_pieces") and vars(self)["policy"] == self.agent.to_dict

    def to_dict(self, without: Container[str] = ()) -> dict[str, Any]:
        content = {name: getattr(self, name) for name in _JSON_KEYS if name not in without}
        return content | {"history": [entry._asdict() for entry in self.history]}

    def to_json(self) -> str:
        """One JSON object, with a line for each key."""
        return "".join(self.json_pieces())

    def json_pieces(self) -> Iterator[str]:
        """The same text, a piece at a time. An action for every state and step can be huge."""
        known, opening = self.to_dict(without=["policy"] * self.policy_is_deferred), "{"
        for key in _JSON_KEYS:
            yield f"{opening}\n  {json.dumps(key)}: "
            if key not in known:
                yield from self.agent.json_pieces()
            elif key == "certificate":
                yield _with_vectors(known[key])
            else:
                yield json.dumps(known[key], allow_nan=False)
            opening = ","
        yield "\n}\n"

    def save(self, path: str | Path) -> None:
        write_whole(path, self.json_pieces())

    @classmethod
    def from_dict(cls, content: Any) -> Self:
        if not isinstance(content, Mapping) or content.get("format") != RESULT_FORMAT:
            raise InputError(
                f"this is not a result in format {RESULT_FORMAT}; write one with `solve --out`"
            )
        known = {key: content[key] for key in _JSON_KEYS if key in content}
        try:
            known["status"] = Status(content["status"])
            known["history"] = [Round(**entry) for entry in content.get("history") or ()]
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"the result's status or history is damaged: {error}") from None
        return cls(**known)

    @classmethod
    def of(cls, record: Result) -> Self:
        """With the same fields. Those that are built on first use stay unbuilt."""
        result = cls.__new__(cls)
        vars(result).update(vars(record))
        return result

    def __copy__(self) -> Self:
        return self.of(self)

    def __getstate__(self) -> dict[str, Any]:
        return {entry.name: getattr(self, entry.name) for entry in fields(self)}

    def __repr__(self) -> str:
        return f"<Result of {self.problem} by {self.method}: {self.status}, value {self.value}>"


_JSON_KEYS = tuple(entry.name for entry in fields(Result) if entry.name != "agent")


def _with_vectors(content: Any) -> str:
    """As `json.dumps`, which takes six times as long as Pydantic over a list of floats."""
    from pydantic_core import to_json

    if not isinstance(content, dict):
        return json.dumps(content, allow_nan=False)
    parts = (
        f"{json.dumps(key)}: " + (to_json(own).decode() if key == "entries" else _with_vectors(own))
        for key, own in content.items()
    )
    return "{" + ", ".join(parts) + "}"
