"""`irl-opt solve --verify`."""

import json
from pathlib import Path

import pytest

import irl_opt


@pytest.fixture
def lying_about_lunch(monkeypatch):
    """A solver whose policy for lunch is worse than the value that it reports."""
    solve = irl_opt.solve

    def lying(instance, **options):
        result = solve(instance, **options)
        if "menu" in result.policy:
            result.policy = {"menu": {"soups": 1.0}}
        return result

    monkeypatch.setattr(irl_opt, "solve", lying)


def test_a_true_result_is_verified_and_its_json_is_left_alone(cli):
    ran = cli("solve lunch.toml --exact --verify --json")
    assert (ran.status, ran.json()["exact_value"]) == (0, "2/5")
    assert "Verified exactly, in rationals." in ran.err


def test_a_false_result_fails_but_is_saved(cli, lying_about_lunch):
    assert cli("solve lunch.toml").status == 0
    ran = cli("solve lunch.toml --verify --out result.json")
    assert ran.status == 1 and "Not verified" in ran.err and Path("result.json").exists()


def test_each_of_several_files_has_its_verdict(cli, lying_about_lunch):
    ran = cli("solve lunch.toml two-routes.toml --verify")
    assert [row.split()[1] for row in ran.out.splitlines()[1:]] == ["unverified", "optimal"]
    assert ran.status == 1 and "lunch.toml: Not verified" in ran.err
    assert "1 of 2 solved and verified" in ran.err
    lines = cli("solve lunch.toml two-routes.toml --verify --json").out.splitlines()
    assert [json.loads(line)["verified"] for line in lines] == [False, True]
