"""Fixtures for what may be absent: the public data sets and the outside solvers.

A test that needs one is skipped without it, unless IRL_OPT_REQUIRE_ALL is set, as in CI.
"""

import os
import shutil
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

ROOT = Path(__file__).resolve().parent.parent

# Hypothesis also draws constants from whichever of our modules are imported, which would make
# the examples depend on the order of the tests.
providers.is_local_module_file = lambda _: False
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=30,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A shell's background jobs start with Ctrl-C ignored, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)


def _absent(reason):
    if os.environ.get("IRL_OPT_REQUIRE_ALL"):
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def root():
    """The top of the checkout."""
    return ROOT


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets."""
    folder = Path(os.environ.get("IRL_OPT_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        _absent("the public data sets are absent; set IRL_OPT_DATA to their folder")
    return folder.resolve()


@pytest.fixture(scope="session")
def program():
    """`program("glpsol")` is the path of an outside solver."""
    return lambda name: shutil.which(name) or _absent(f"{name} is not installed")
