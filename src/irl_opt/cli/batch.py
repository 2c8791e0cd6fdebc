"""`irl-opt solve` with several files. Whatever befalls one file, the others keep their results."""

from __future__ import annotations

import json
import os
import signal
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field
from multiprocessing import active_children, get_context
from typing import Any

from irl_opt.cli.jobs import Job, exit_status
from irl_opt.cli.streams import complain, show, tell, tell_notes
from irl_opt.core.errors import IrlOptError
from irl_opt.present.blocks import cells, padded
from irl_opt.present.wording import number, plain

_COLUMNS = ("Status", -15), ("Value", 15), ("Gap", 8), ("Seconds", 8), ("Method", -1)


@dataclass
class Outcome:
    """All that is said of one file. It is small, so that a worker need not send its result."""

    status: int
    row: Sequence[str]
    content: str  # the line of JSON, if that was asked for
    notes: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    interrupted: bool = False


def solve_files(jobs: Sequence[Job], workers: int) -> int:
    """Print a line for each file, in the order given, and return the worst exit status."""
    margin = max(cells(plain(job.file)) for job in jobs)
    if not jobs[0].as_json:
        show(_line("File", margin, [title for title, _ in _COLUMNS]))
    statuses = []
    outcomes = _in_turn(jobs) if workers == 1 else _side_by_side(jobs, workers)
    for job, outcome in zip(jobs, outcomes, strict=True):
        file = plain(job.file)
        show(outcome.content if job.as_json else _line(file, margin, outcome.row))
        tell_notes(f"{file}: {note}" for note in outcome.notes)
        for error in outcome.errors:
            complain(error if str(job.file) in error else f"{file}: {error}")
        statuses.append(outcome.status)
    tell(f"{statuses.count(0):,} of {len(jobs):,} solved")
    return max(statuses)


def _line(file: str, margin: int, row: Sequence[str]) -> str:
    parts = (
        padded(cell, abs(size), size > 0) for cell, (_, size) in zip(row, _COLUMNS, strict=False)
    )
    return "  ".join([padded(file, max(margin, 4)), *parts]).rstrip()


def _carry_out(job: Job) -> Outcome:
    try:
        with warnings.catch_warnings(record=True) as caught:
            instance, result = job.solve()
            failures = job.save(instance, result)
        lower, upper = result.lower_bound, result.upper_bound
        gap = None if lower is None or upper is None else max(upper - lower, 0)
        status = "unexpected" if result.status.solved and exit_status(result) else result.status
        figures = number(result.value, 9), number(gap, 2), number(result.seconds, 2)
        return Outcome(
            exit_status(result, *failures),
            [status, *figures, result.method],
            json.dumps({"file": str(job.file), **result.to_dict()}, allow_nan=False)
            if job.as_json
            else "",
            [*result.notes, *(str(warning.message) for warning in caught)],
            [str(failure) for failure in failures],
            result.status == "interrupted",
        )
    except KeyboardInterrupt:
        return _skipped(job)
    except Exception as error:
        deliberate = isinstance(error, IrlOptError)
        return _failed(job, str(error) if deliberate else repr(error), exit_status(error))


def _failed(job: Job, message: str, status: int = 1) -> Outcome:
    content = json.dumps({"file": str(job.file), "status": "error", "error": message})
    return Outcome(status, ["error"], content, errors=[message])


def _skipped(job: Job) -> Outcome:
    content = json.dumps({"file": str(job.file), "status": "skipped"})
    return Outcome(1, ["skipped"], content, interrupted=True)


def _in_turn(jobs: Sequence[Job]) -> Iterator[Outcome]:
    interrupted = False
    for job in jobs:
        outcome = _skipped(job) if interrupted else _carry_out(job)
        interrupted = outcome.interrupted
        yield outcome


def _side_by_side(jobs: Sequence[Job], workers: int) -> Iterator[Outcome]:
    """Each worker is a pool of its own, because a process that dies takes its whole pool along."""
    for variable in "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS":
        os.environ.setdefault(variable, "1")  # the workers already fill the cores
    waiting = list(enumerate(jobs))[::-1]
    finished: dict[int, Outcome] = {}
    running: dict[Future[Outcome], tuple[int, ProcessPoolExecutor]] = {}
    idle: list[ProcessPoolExecutor] = []

    def start_no_more(*_: Any) -> None:
        signal.signal(signal.SIGINT, usual)
        finished.update((at, _skipped(job)) for at, job in waiting)
        waiting.clear()

    usual = signal.signal(signal.SIGINT, start_no_more)
    try:
        for turn in range(len(jobs)):
            while turn not in finished:
                while waiting and len(running) < workers:
                    at, job = waiting.pop()
                    pool = idle.pop() if idle else _new_worker()
                    running[pool.submit(_in_worker, job)] = at, pool
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    at, pool = running.pop(future)
                    try:
                        finished[at] = future.result()
                        idle.append(pool)
                    except BrokenProcessPool:
                        finished[at] = _failed(
                            jobs[at],
                            "its process died, perhaps for want of memory; try fewer --jobs",
                        )
            yield finished.pop(turn)
    finally:
        signal.signal(signal.SIGINT, usual)
        for child in active_children() if running else ():
            child.terminate()
        for pool in idle:
            pool.shutdown(wait=False)


def _new_worker() -> ProcessPoolExecutor:
    """A process that heeds Ctrl-C only while it has a job. It inherits the deafness."""
    pool = ProcessPoolExecutor(1, get_context("spawn"))
    listening = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        pool.submit(int)
    finally:
        signal.signal(signal.SIGINT, listening)
    return pool


def _in_worker(job: Job) -> Outcome:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return _carry_out(job)
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
