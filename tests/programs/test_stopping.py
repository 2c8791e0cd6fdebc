"""Work that never polls its run is stopped all the same, and leaves nothing behind."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from flint import fmpq

import irl_opt
from irl_opt.core import memory, watchdog
from irl_opt.core.processes import Worker, isolated
from irl_opt.core.result import Result, Status
from irl_opt.core.run import Run
from irl_opt.numerics import lu, rational_solve
from irl_opt.numerics.sparse import Sparse
from irl_opt.programs.backends import clarabel_backend, highs_backend, supervised
from irl_opt.programs.program import Program, Rows, Variables
from irl_opt.programs.session import Session

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks, and reads /proc")
FOR_EVER = 10**15  # `sum(range(FOR_EVER))` is one native call, which holds the GIL


@pytest.fixture(autouse=True)
def no_grace(monkeypatch):
    monkeypatch.setattr(watchdog, "GRACE_SECONDS", 0)


@pytest.fixture
def in_workers(monkeypatch):
    """Every program with two rows and two columns goes to a worker."""
    monkeypatch.setattr(supervised, "_POLLING_SIZE", (1, 10**9))
    monkeypatch.setattr(supervised, "_UNPOLLED_SIZE", (1, 10**9))


def wait_for_end_of(pid):
    for _ in range(3000):
        try:
            if Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z":
                return
        except (FileNotFoundError, ProcessLookupError):
            return
        time.sleep(0.01)
    os.kill(pid, signal.SIGKILL)
    pytest.fail(f"process {pid} was left running")


def at_least(*coefficients, rhs):
    terms = {"x": Sparse.from_dense(np.array(coefficients, float))}
    return Rows("need", terms, ">=", np.array([rhs], float))


def cheapest(run):
    """Minimise x + 2y over x, y >= 0 with x + y >= 1."""
    x = Variables("x", 2, lower=np.zeros(2), cost=np.array([1.0, 2]))
    return Session(Program([x], [at_least(1, 1, rhs=1)]), run)


def spin():
    while True:
        sum(range(100))


@pytest.mark.parametrize("work", [spin, lambda: isolated(sum)(range(FOR_EVER))])
@pytest.mark.parametrize("threaded", [False, True])
def test_work_that_ignores_the_limit_is_abandoned(work, threaded):
    with ThreadPoolExecutor(1) as pool:
        supervise = Run(time_limit=0.05).supervise
        result = pool.submit(supervise, work).result() if threaded else supervise(work)
    assert (result.status, result.value) == ("time_limit", None)
    assert "before it had an answer" in result.notes[0]


def test_ctrl_c_returns_the_answer_that_was_set_aside():
    run = Run()

    def work():
        run.fallback = Result(status=Status.OPTIMAL, value=3)
        signal.raise_signal(signal.SIGINT)
        spin()

    result = run.supervise(work)
    assert (result.status, result.value) == ("interrupted", 3)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_work_that_ends_in_time_is_not_disturbed_afterwards():
    result = Run(time_limit=0.05).supervise(lambda: Result(status=Status.OPTIMAL))
    for _ in range(20):  # a watchdog that was still armed would raise in here
        time.sleep(0.01)
    assert result.status == "optimal"


@pytest.mark.parametrize("threaded", [False, True])
def test_a_growing_program_moves_to_a_worker_that_sees_each_change(in_workers, threaded):
    def objectives():
        session = cheapest(Run())
        yield session.solve().objective
        session.add_rows(at_least(-1, 1, rhs=0))
        yield session.solve().objective
        session.set_rhs("need", np.array([2.0, 0]))
        yield session.solve().objective
        session.add_rows(at_least(0, 1, rhs=5))
        session.set_costs(x=np.array([-1.0, 3]))
        yield session.solve().objective
        session.set_bounds("x", 0.0, np.array([4.0, 9]))
        yield session.solve().objective

    with ThreadPoolExecutor(1) as pool:
        found = pool.submit(list, objectives()).result() if threaded else list(objectives())
    assert found == pytest.approx([1, 1.5, 3, 10, 11])


def test_ctrl_c_kills_a_solver_and_its_executable(in_workers, monkeypatch, tmp_path):
    def deaf(*_):
        executable = subprocess.Popen(["sleep", "1000"])
        (tmp_path / "pids").write_text(f"{os.getpid()} {executable.pid}")
        os.kill(os.getppid(), signal.SIGINT)
        sum(range(FOR_EVER))

    monkeypatch.setattr(highs_backend.Connection, "solve", deaf)
    monkeypatch.setattr(watchdog, "GRACE_SECONDS", 60)
    session = cheapest(run := Run())
    session.add_rows(at_least(-1, 1, rhs=0))
    result = run.supervise(lambda: Result(notes=[session.solve().status], status=run.stopped))
    assert (result.status, result.notes) == ("interrupted", ["stopped"])
    for pid in (tmp_path / "pids").read_text().split():
        wait_for_end_of(int(pid))


class Stalling(Run):
    """A run without limits, which does something slow or abrupt inside the solver's callback."""

    def __init__(self, backend, mishap):
        super().__init__(backend=backend)
        self.mishaps = iter([bool, mishap])  # the first look comes before the solver starts

    @property
    def stopped(self):
        next(self.mishaps, bool)()


@pytest.mark.parametrize("backend", ["highs", "clarabel"])
def test_an_abort_in_a_solvers_callback_waits_for_the_solver_to_return(backend, monkeypatch):
    monkeypatch.setattr(highs_backend, "_INTERRUPTIBLE_ENTRIES", 0)
    table = np.random.default_rng(0).random((20, 20))
    x = Variables("x", 20, lower=np.zeros(20), cost=np.ones(20))
    program = Program([x], [Rows("cover", {"x": Sparse.from_dense(table)}, ">=", np.ones(20))])

    with pytest.raises(KeyboardInterrupt):
        Session(program, Stalling(backend, lambda: signal.raise_signal(signal.SIGINT))).solve()

    def wait_for_the_watchdog():
        current = watchdog._current.get()
        current.arm(0)
        while not current._deferred:
            time.sleep(0.01)

    session = Session(program, Stalling(backend, wait_for_the_watchdog))
    assert Run().supervise(session.solve).status == "time_limit"


def test_a_second_ctrl_c_aborts():
    with pytest.raises(KeyboardInterrupt):
        Run().supervise(lambda: [signal.raise_signal(signal.SIGINT) for _ in range(2)])


def test_a_busy_worker_does_not_outlive_a_parent_that_is_killed(tmp_path):
    script = f"""
import os
from irl_opt.core.processes import isolated
def work(pid):
    if pid: os.kill(pid, 9), sum(range({FOR_EVER}))
    return os.getpid()
call = isolated(work)
print(call(0), flush=True)
call(os.getpid())
"""
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    parent = subprocess.run([sys.executable, "-c", script], capture_output=True, env=environment)
    assert parent.returncode == -signal.SIGKILL
    wait_for_end_of(int(parent.stdout))


def test_a_worker_ends_with_its_owner():
    wait_for_end_of(Worker(os.getpid).call())


def test_a_worker_that_dies_gives_its_last_words():
    with pytest.raises(irl_opt.SolverError, match=r"died \(bad pivot\)"):
        isolated(lambda: (os.write(2, b"bad pivot"), os._exit(3)))()
    with pytest.raises(irl_opt.SolverError, match="out of memory; use fewer"):
        Run().supervise(isolated(lambda: os.kill(os.getpid(), signal.SIGKILL)))


def test_a_factor_that_cannot_fit_is_refused(monkeypatch):
    monkeypatch.setattr(clarabel_backend, "_SMALL_ORDER", 0)
    assert cheapest(Run(backend="clarabel")).solve().objective == pytest.approx(1)
    monkeypatch.setattr(memory, "memory_limit", lambda: 10)
    with pytest.raises(irl_opt.InputError, match=r"GB of memory.*pdhg"):
        cheapest(Run(backend="clarabel")).solve()


def test_factors_in_a_worker_solve_and_fail_as_they_do_here(monkeypatch):
    monkeypatch.setattr(lu, "QUICK_ORDER", 0)
    solve = lu.factorise(sp.csc_array([[2.0, 1], [0, 4]])).solve
    assert solve(np.array([4.0, 8])) == pytest.approx([1, 2])
    assert solve(np.array([2.0, 9]), "T") == pytest.approx([1, 2])
    with pytest.raises(RuntimeError, match="singular"):
        lu.factorise(sp.csc_array(np.ones((2, 2))))


def test_exact_elimination_in_a_worker(monkeypatch):
    monkeypatch.setattr(rational_solve, "_QUICK_SIZE", 0)
    matrix = Sparse.from_dense(np.array([[3, 1], [0, 7]], object) * fmpq(1))
    solution = rational_solve.solve_rational(matrix, np.array([fmpq(1), fmpq(1)]))
    assert list(solution) == [fmpq(2, 7), fmpq(1, 7)]
