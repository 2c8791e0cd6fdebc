"""Running the command line, in this process and as a real child."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

import irl_opt
from irl_opt.cli import main


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    def json(self):
        return json.loads(self.out)


@pytest.fixture(autouse=True)
def scratch(tmp_path, root, monkeypatch):
    """A working directory that holds a few examples."""
    for name in "two-routes", "lunch", "lava":
        shutil.copy(root / "instances" / f"{name}.toml", tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def cli(capsys):
    def run(line, *more):
        with pytest.raises(SystemExit) as ending:
            main([*line.split(), *more])
        return Ran(ending.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def child():
    """Starts `python ARGUMENTS` in a process group of its own, as a shell would."""
    started = []

    def start(*arguments, environment=None, **streams):
        source = {"PYTHONPATH": str(Path(irl_opt.__file__).parents[1])}
        process = subprocess.Popen(
            [sys.executable, *arguments],
            env=os.environ | source | (environment or {}),
            text=True,
            start_new_session=True,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        if process.poll() is None:
            os.killpg(process.pid, 9)
            process.wait()


@pytest.fixture
def endless(scratch):
    """Arguments for a run that goes on until it is stopped."""
    text = (scratch / "lava.toml").read_text()
    (scratch / "endless.toml").write_text(text.replace("[problem]", "[problem]\nrounds = 10000000"))
    return ["--method", "fpl", "--tolerance", "1e-15"]
