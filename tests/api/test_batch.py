"""`solve_many` on every sort of executor."""

import signal
from concurrent.futures import CancelledError, ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import pytest
from threadpoolctl import threadpool_info

import irl_opt


@pytest.fixture
def check(root, tmp_path):
    def run(executor):
        path = root / "instances" / "two-routes.toml"
        lunch = irl_opt.load(root / "instances" / "lunch.toml")
        sources = [path, tmp_path / "absent.toml", lunch, str(path)]
        first, bad, third, last = irl_opt.solve_many(sources, executor=executor, method="lazy")
        assert (first.value, first.method, last.policy) == (90, "lazy", {"fork": {"bottom": 1}})
        assert isinstance(bad, irl_opt.InputError) and "absent.toml" in str(bad)
        assert third.value == pytest.approx(float(lunch.expected.value))
        assert "Guarantee" in irl_opt.summary(lunch, third)

    return run


def test_without_an_executor(check):
    check(None)


def test_threads(check):
    with ThreadPoolExecutor(2) as pool:
        check(pool)


def test_processes(check):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        check(pool)


def report_threads(_):
    raise RuntimeError({pool["num_threads"] for pool in threadpool_info()})


def test_a_worker_process_keeps_to_one_thread(root, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    monkeypatch.syspath_prepend(root)  # the worker imports this module
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        paths = [root / "instances" / "plan.toml"]
        (report,) = irl_opt.solve_many(paths, executor=pool, progress=report_threads)
    assert report.args == ({1},)


def test_a_local_dask_cluster(check, tmp_path):
    from distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    # The scheduler serves HTTP even with no dashboard, on a fixed port unless it is given one.
    local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
    ):
        check(client.get_executor())
        check(client)


def test_ctrl_c_stops_the_batch_even_if_the_solve_that_took_it_ends_optimal(root):
    plan = root / "instances" / "plan.toml"
    first, *others = irl_opt.solve_many(
        [plan] * 3, progress=lambda _: signal.raise_signal(signal.SIGINT)
    )
    assert first.status == "optimal" and [type(other) for other in others] == [CancelledError] * 2


def test_mistakes_in_the_call_fail_at_once():
    with pytest.raises(irl_opt.InputError, match="a list"):
        irl_opt.solve_many("one.toml")
    with pytest.raises(TypeError, match="metod"):
        irl_opt.solve_many(["one.toml"], metod="lazy")
