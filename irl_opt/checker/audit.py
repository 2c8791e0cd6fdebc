"""One check in progress: reading an untrusted result, and comparing its claims with proofs."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from irl_opt.checker.verdict import Check
from irl_opt.core.tolerances import ASSUMED_STEPS, SUM_ROUNDING
from irl_opt.numerics.arithmetic import EXACT, FLOAT, Array, Scalar, as_floats
from irl_opt.numerics.vectors import read_rational, unpack


class Refusal(Exception):
    """A failure past which nothing more can be checked."""

    def __init__(self, claim: str, detail: str) -> None:
        self.check = Check(claim, False, detail)


class Part:
    """A piece of a certificate. Whatever is missing or malformed in it is a refusal."""

    def __init__(self, content: Any, place: str, exact: bool) -> None:
        self.content, self._place, self._exact = content, place, exact

    def __contains__(self, key: str) -> bool:
        return isinstance(self.content, Mapping) and self.content.get(key) is not None

    def __getitem__(self, key: str) -> Part:
        if key not in self:
            raise self.damaged(f"it has no {key!r}")
        return Part(self.content[key], f"{self._place}.{key}", self._exact)

    def each(self, count: int | None = None) -> list[Part]:
        if not isinstance(self.content, list) or count not in (None, len(self.content)):
            raise self.damaged("it is not a list" + (f" of {count}" if count is not None else ""))
        return [Part(x, f"{self._place}[{i}]", self._exact) for i, x in enumerate(self.content)]

    def vector(self, size: int) -> Array:
        try:
            return unpack(self.content, size, EXACT if self._exact else FLOAT)
        except ValueError as error:
            raise self.damaged(str(error)) from None

    def amounts(self, size: int) -> Array:
        """A vector with no negative entry."""
        if np.any((vector := self.vector(size)) < 0):
            raise self.damaged("it has a negative entry")
        return vector

    def index(self, count: int) -> int:
        if type(self.content) is not int or not 0 <= self.content < count:
            raise self.damaged(f"it is not a whole number below {count}")
        return self.content

    def rational(self) -> Scalar:
        try:
            return read_rational(self.content)
        except ValueError as error:
            raise self.damaged(str(error)) from None

    def damaged(self, why: str) -> Refusal:
        return Refusal(
            "certificate", f"{self._place} is damaged, or is for another instance: {why}"
        )


class Audit:
    def __init__(self, result: Mapping[str, Any], tolerance: float, sharp: bool = False) -> None:
        self.result, content = result, result.get("certificate")
        self.sharp = sharp  # whether error bounds are worth more work; see `residuals`
        self.exact = isinstance(content, Mapping) and content.get("arithmetic") == "exact"
        self.arithmetic = EXACT if self.exact else FLOAT
        self.certificate = Part(content, "certificate", self.exact)
        self.tolerance: Scalar = 0 if self.exact else tolerance
        self.rounding: Scalar = 0 if self.exact else SUM_ROUNDING
        self.slack: Scalar = 0  # by how much a claim about the value may miss; see `set_scale`
        self.largest_scale = np.inf  # a limit on that of the slack
        self.slight: Array = np.zeros(0)  # of the first features, too little to move the value
        self.assumed_steps = ASSUMED_STEPS
        self.assumed = False  # whether some proof rests on that number
        self.checks: list[Check] = []
        self.notes: list[str] = []

    def set_scale(self, *sizes: Scalar) -> None:
        """They must be the checker's own figures, so that a result cannot widen its tolerance."""
        self.slack = (
            0 if self.exact else self.tolerance * min(max(map(abs, sizes)), self.largest_scale)
        )

    def expect_weights(self, sizes: Array) -> None:
        """Say how large the weights can be. This only spares work on errors that cannot matter."""
        if self.sharp and isinstance(value := self.result.get("value"), float):
            self.slight = abs(value) / sizes

    def check(self, claim: str, holds: Any, found: str, otherwise: str | None = None) -> None:
        self.checks.append(Check(claim, bool(holds), found if holds else otherwise or found))

    def number(self, key: str) -> float:
        return _finite(self.result.get(key), key)

    def named(self, key: str, names: Sequence[str]) -> Array:
        """The floats that the result gives for these names, and for no others."""
        given = self.result.get(key)
        if not isinstance(given, Mapping) or set(given) != set(names):
            raise Refusal(key, "it does not name the same things as the instance")
        return np.array([_finite(given[name], key) for name in names])

    def claimed(self, key: str, names: Sequence[str]) -> Array:
        """As `named`, or in an exact check the fractions in `exact_<key>`, which must round so."""
        floats = self.named(key, names)
        if not self.exact:
            return floats
        fractions = np.array(
            [self.certificate[f"exact_{key}"][n].rational() for n in names], object
        )
        if not np.array_equal(rounded(fractions), floats):
            raise Refusal(key, "its decimals are not those of the certificate's fractions")
        return fractions

    def matches(
        self, key: str, names: Sequence[str], found: Array, allowed: Array | Scalar
    ) -> None:
        """Check named numbers. In an exact check, each must be the float nearest to the truth."""
        misses = np.abs(self.named(key, names) - rounded(found)) - rounded(allowed)
        worst = int(misses.argmax()) if len(names) else 0
        wrong = f"{names[worst]} is {show(found[worst])}, not as stated" if len(names) else ""
        self.check(key, np.all(misses <= 0), "they are as recomputed", wrong)

    def between(self, key: str, least: Scalar | None, most: Scalar | None, found: str) -> None:
        """Check that the result's number lies within proven limits, to within the slack."""
        stated = self.number(key)
        slack = max(
            float(self.slack),
            self.tolerance * min(abs(rounded(x)) for x in (least, most) if x is not None),
        )
        high_enough = least is None or stated >= rounded(least) - slack
        low_enough = most is None or stated <= rounded(most) + slack
        self.check(key, high_enough and low_enough, found, f"{stated:.12g} is stated, but {found}")

    def bounds(self, lower: Scalar, upper: Scalar | None, at_least: str, at_most: str) -> None:
        """Check both bounds, `status` and `exact_value`, given proven bounds on the optimum.

        `at_least` and `at_most` say what was proven, in words that the numbers complete.
        """
        if self.result.get("lower_bound") is not None:
            self.between(
                "lower_bound", None, lower, f"the proof shows that {at_least} {show(lower)}"
            )
        if self.result.get("upper_bound") is not None:
            if upper is None:
                raise Refusal("upper_bound", "the certificate does not prove one")
            found = f"the proof shows that {at_most} {show(upper)}"
            self.between("upper_bound", max(upper, lower), None, found)
        gap = None if upper is None else upper - lower
        if self.result.get("status") == "optimal":
            found = "no gap is proven" if gap is None else f"the proven gap is {show(abs(gap), 2)}"
            closed = gap is not None and gap <= 2 * self.slack  # the solver's tolerance, and ours
            if gap is not None and not closed and not self.exact:
                closed = self._meets_own_tolerance(gap)
            self.check("status", closed, f"optimal: {found}", f"optimal is stated, but {found}")
        self.exact_value(lower if gap == 0 else None)

    def no_optimum(self, status: str, proven: Any, reason: str) -> None:
        """Check a result that says there is no optimum, and so must give none."""
        proven = proven and self.result["status"] == status
        self.check("status", proven, f"{status}: {reason}", f"it is not proven that {reason}")
        for key in "value", "lower_bound", "upper_bound", "exact_value", "policy":
            if self.result.get(key) is not None:
                self.check(key, False, f"a result that is {status} has none")

    def exact_value(self, proven: Scalar | None) -> None:
        if (text := self.result.get("exact_value")) is None:
            return
        if not self.exact or proven is None:
            self.check("exact_value", False, "the certificate proves no exact value")
            return
        try:
            equal = read_rational(text) == proven
        except ValueError:
            equal = False
        self.check("exact_value", equal, "it is the optimum", "it is not the optimum")

    def _meets_own_tolerance(self, gap: float) -> bool:
        """A looser solve claims less by `optimal`. That is checked, said, and loosens no more."""
        asked = self.certificate.content.get("solved_to")
        if not isinstance(asked, float) or not self.tolerance < asked < 1:
            return False
        if not gap <= self.slack * (asked / self.tolerance + 1):
            return False
        self.notes.append(
            f"This result was solved to a tolerance of {asked:g}, so its `optimal` means only that "
            f"the gap is at most {gap:.2g}."
        )
        return True


def rounded(numbers: Any) -> Any:
    """The nearest floats; NaN, which passes no comparison, for fractions past their range."""
    try:
        return as_floats(numbers)
    except OverflowError:
        return np.full(np.shape(numbers), np.nan)


def show(number: Scalar, digits: int = 12) -> str:
    return f"{float(rounded(number)) + 0.0:.{digits}g}"


def _finite(number: Any, key: str) -> float:
    if (
        isinstance(number, bool)
        or not isinstance(number, int | float)
        or not abs(number) <= sys.float_info.max
    ):
        raise Refusal(key, "it is missing, or not a finite number")
    return float(number)
