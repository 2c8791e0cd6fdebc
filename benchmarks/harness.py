"""What the benchmark suites share: timing, child processes, rivals' environments and tables.

A suite is a module in `suites/` with a function `run(bench)` that yields `Table`s.
"""

import json
import math
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent


@dataclass
class Table:
    title: str
    method: str  # a sentence or two: what was run, and how it was timed
    columns: Sequence[str]
    rows: list[Sequence[Any]] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)  # means, and targets met or missed

    def add(self, *cells: Any) -> None:
        self.rows.append(cells)
        print("  " + " | ".join(map(cell, cells)), file=sys.stderr, flush=True)

    def markdown(self) -> str:
        lines = [self.columns, ["---"] * len(self.columns), *self.rows]
        grid = "\n".join("| " + " | ".join(map(cell, line)) + " |" for line in lines)
        return "\n\n".join([f"### {self.title}", self.method, grid, *self.remarks])


@dataclass
class Finished:
    """A child process that has ended, or was killed at its time limit."""

    seconds: float
    megabytes: float  # peak resident memory
    output: str
    status: int
    timed_out: bool

    def json(self) -> Any:
        return json.loads(self.output)


@dataclass
class Bench:
    seed: int
    quick: bool  # tiny inputs and no rivals to install: checks only that the suite runs
    threads: int
    folder: Path  # scratch space for instance files
    data: Path | None  # the public data sets, if present

    def time(self, work: Callable[[], Any], repeats: int = 3) -> tuple[float, Any]:
        """The best wall-clock time of `work()`, and its answer. Slow work is not repeated."""
        best = math.inf
        for _ in range(1 if self.quick else repeats):
            started = time.perf_counter()
            answer = work()
            best = min(best, time.perf_counter() - started)
            if best > 3:
                break
        return best, answer

    def command(self, *arguments: Any, limit: float = 600) -> Finished:
        """Run `irl-opt ARGUMENTS`, start-up and reading included."""
        return self.process([sys.executable, "-m", "irl_opt", *arguments], limit=limit)

    def process(self, command: Sequence[Any], limit: float = 600) -> Finished:
        record = self.folder / "finished.json"
        launch = [sys.executable, HERE / "launch.py", record, limit, *command]
        child = subprocess.run(list(map(str, launch)), capture_output=True, text=True, check=True)
        seconds, megabytes, status = json.loads(record.read_text())
        if status not in (0, 1) and seconds < limit:
            raise RuntimeError(f"{command} failed:\n{child.stderr}")
        return Finished(seconds, megabytes, child.stdout, status, seconds >= limit)

    def rival(self, name: str, *installs: Sequence[str]) -> Path:
        """The Python of a rival's own environment. Each of `installs` is one `pip install`."""
        home = Path(os.environ.get("IRL_OPT_RIVALS", HERE / ".envs")) / name
        python = home / "bin" / "python"
        if not (home / "ready").exists():
            subprocess.run([sys.executable, "-m", "venv", home], check=True)
            for requirements in installs:
                subprocess.run([python, "-m", "pip", "install", "-q", *requirements], check=True)
            (home / "ready").touch()
        return python


def agree(what: str, ours: float, theirs: float, tolerance: float) -> None:
    """Refuse to compare the times of answers that differ."""
    if not abs(ours - theirs) <= tolerance * max(abs(ours), abs(theirs), 1):
        raise AssertionError(f"{what}: the answers differ: {ours!r} against {theirs!r}")


def geometric_mean(ratios: Iterable[float]) -> float:
    logs = [math.log(ratio) for ratio in ratios]
    return math.exp(sum(logs) / len(logs))


def cell(content: Any) -> str:
    if isinstance(content, float):
        return f"{content:,.0f}" if abs(content) >= 100 else f"{content:.3g}"
    return f"{content:,}" if isinstance(content, int) else "" if content is None else str(content)
