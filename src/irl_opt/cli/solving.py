"""`irl-opt solve`."""

from pathlib import Path
from typing import Annotated

import typer

import irl_opt
from irl_opt.cli import options
from irl_opt.cli.options import option
from irl_opt.cli.paths import check_outputs
from irl_opt.cli.progress import watching
from irl_opt.cli.streams import show, tell_notes


def solve(
    file: options.File,
    problem: options.Problem = None,
    method: Annotated[
        str | None,
        option("--method", "M", "For maxmin: auto, direct, lazy, cuts, ellipsoid or fpl."),
    ] = None,
    backend: options.Backend = "highs",
    exact: Annotated[
        bool, typer.Option("--exact", help="Also find the optimum as a fraction, and prove it.")
    ] = False,
    tolerance: options.Tolerance = 1e-7,
    time_limit: options.TimeLimit = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
    out: Annotated[Path | None, option("--out", "RESULT.json", "Save the result.")] = None,
) -> None:
    """Solve an instance."""
    instance = irl_opt.load(file)
    if problem is not None:
        instance = irl_opt.with_problem(instance, problem)
    check_outputs({"--out": out} if out else {}, [file])
    with watching() as progress:
        result = irl_opt.solve(
            instance,
            method=method,
            backend=backend,
            exact=exact,
            tolerance=tolerance,
            time_limit=time_limit,
            seed=seed,
            progress=progress,
        )
    show(result.to_json() if as_json else f"{result!r}\nweights {result.weights}")
    tell_notes(result.notes)
    if out:
        result.save(out)
    matches = result.details.get("expected", {}).get("matches", True)
    raise typer.Exit(0 if result.status.solved and matches else 1)
