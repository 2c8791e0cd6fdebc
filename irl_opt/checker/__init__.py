"""The checker: an instance and a result in, a verdict out.

It solves nothing, and imports no solver, planner or formulation. All that it shares with them is
the reading of the instance. docs/verification.md gives the mathematics.
"""

from __future__ import annotations

import gc
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from irl_opt.checker.audit import Audit, Refusal
from irl_opt.checker.renumbering import Renumbered, former_positions
from irl_opt.checker.verdict import Verdict
from irl_opt.core.errors import InputError, listing
from irl_opt.core.result import Result
from irl_opt.core.tolerances import DEFAULT_TOLERANCE
from irl_opt.evidence.baseline import bounded_baseline, shifted_figures
from irl_opt.instance.demand import with_od_pair
from irl_opt.instance.instance import Instance
from irl_opt.instance.loading import load_as
from irl_opt.instance.uncertain import robust_variant
from irl_opt.problems.registry import KINDS

CHECKERS = {name: kind.checker for name, kind in KINDS.items() if kind.checker}


def verify(
    instance: Instance | str | os.PathLike[str],
    result: Result | Mapping[str, Any] | str | os.PathLike[str],
    *,
    tolerance: float = DEFAULT_TOLERANCE,
) -> Verdict:
    """Check a result's claims against an instance. The verdict is true if all of them hold.

    Args:
        result: A `Result`, its dictionary, or the path of its JSON file.
        tolerance: Relative, as in `solve`. An exact result is checked with none.
    """
    if not 0 < tolerance < 1:
        raise InputError(f"the tolerance is {tolerance}; give a number between 0 and 1")
    instance = load_as(instance)
    content = _claims(result) if isinstance(result, Result) else read_result(result)
    verdict = _check(instance, Audit(content, tolerance))
    if not verdict and (positions := former_positions(instance)):
        audit = Audit(content, tolerance)
        audit.certificate = Renumbered(audit.certificate, positions)
        verdict = _check(instance, audit) or verdict
    if verdict or verdict.exact:
        return verdict
    return _check(instance, Audit(content, tolerance, sharp=True))


def _check(instance: Instance, audit: Audit) -> Verdict:
    kind = str(audit.result.get("problem"))
    try:
        if kind not in CHECKERS:
            able = listing(CHECKERS, len(CHECKERS))
            raise Refusal("problem", f"kind {kind} has no certificate to check; {able} have one")
        if audit.certificate.content is None:
            raise Refusal("certificate", "the result carries none, so nothing in it is proven")
        instance, constant, _ = bounded_baseline(_in_own_world(load_as(instance, kind), audit))
        if constant:
            audit.result = {**audit.result, **shifted_figures(audit.result, constant)}
            audit.notes.append(
                f"The figures above include the {float(constant):.6g} that the result subtracts "
                "for the baseline's sampling error."
            )
        stricter = KINDS[kind].deterministic if instance.problem.deterministic else None
        stricter = robust_variant(instance, exact=audit.exact) or stricter
        with np.errstate(all="ignore"):  # an overflow ends in NaN, which passes no comparison
            resolve_name(stricter[1] if stricter else CHECKERS[kind])(instance, audit)
    except Refusal as refusal:
        audit.checks.append(refusal.check)
    if audit.assumed:
        audit.notes.append(
            "With discount 1 nothing bounds an episode, so rounding errors were counted over "
            f"{audit.assumed_steps:,.0f} steps. A result from --exact is checked with no such rule."
        )
    tolerance = None if audit.exact else audit.tolerance
    return Verdict(kind, tuple(audit.checks), tolerance, tuple(audit.notes))


def _in_own_world(instance: Instance, audit: Audit) -> Instance:
    """A result from a table of origins and destinations says which pair it is for."""
    details = audit.result.get("details")
    if not isinstance(details, Mapping) or (pair := details.get("od_pair")) is None:
        return instance
    try:
        instance = with_od_pair(instance, pair)
    except (InputError, KeyError, TypeError):
        raise Refusal("details", "its od_pair is not a trip in this instance") from None
    audit.notes.append(f"This result is for the trip from {instance.world.name} in {pair['mdp']}.")
    return instance


def _claims(result: Result) -> Mapping[str, Any]:
    """The fields that are checked. Naming every state would take longer than the check."""
    policy = result.agent if result.policy_is_deferred else result.policy
    return result.to_dict(without=("values", "episodes", "policy")) | {"policy": policy}


def read_result(result: Any) -> Mapping[str, Any]:
    if isinstance(result, str | os.PathLike):
        try:
            with _without_collection():
                result = json.loads(Path(result).read_bytes())
        except OSError as error:
            raise InputError(f"cannot read {result}: {error.strerror}") from None
        except (ValueError, RecursionError) as error:
            cure = "write it again with `solve --out`"
            raise InputError(f"{result} is not a whole JSON result ({error}); {cure}") from None
    Result.from_dict(result)  # refuses another format, and an unknown status
    return result


@contextmanager
def _without_collection() -> Iterator[None]:
    """Searching a million new dictionaries for cycles takes half as long as making them."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
