"""Gymnasium's environments and real road networks, from instance files."""

import shutil
from dataclasses import replace
from fractions import Fraction

import pytest

import irl_opt


def at_epsilon(instance, epsilon):
    expert = replace(instance.experts[0], epsilon=Fraction(epsilon))
    return replace(instance, experts=(expert,), expected=None)


@pytest.fixture(scope="module")
def with_data(root, data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("networks")
    (folder / "data").symlink_to(data)
    return lambda name: irl_opt.load(shutil.copy(root / "instances" / "needs-data" / name, folder))


@pytest.fixture(scope="module")
def borlange(with_data):
    return with_data("borlange.toml")


@pytest.mark.parametrize(
    ("name", "epsilon", "value"),
    [
        ("frozen-lake", "0.01", -0.846902),
        ("frozen-lake", "0.05", -1.333830),
        ("taxi", "0.05", -3.387075),
    ],
)
def test_gymnasium_problems_agree_with_the_direct_program(root, name, epsilon, value):
    instance = at_epsilon(irl_opt.load(root / "instances" / f"{name}.toml"), epsilon)
    for method in "direct", "cuts":
        result = irl_opt.solve(instance, method=method)
        assert (result.status, result.value) == ("optimal", pytest.approx(value, abs=1e-6))
        assert irl_opt.verify(instance, result)


def test_the_safe_route_across_philadelphia_keeps_off_the_freeway(with_data):
    instance = with_data("philadelphia.toml")
    result = irl_opt.solve(instance)
    assert result.details["expert_feature_expectations"]["the driver"]["freeway"] == 0
    assert result.feature_expectations["freeway"] == 0
    assert result.value == pytest.approx(irl_opt.solve(instance, method="direct").value)
    assert result.details["expected"]["matches"] and irl_opt.verify(instance, result)


def test_the_safe_route_across_borlange(borlange):
    result = irl_opt.solve(borlange)
    assert (result.status, result.value) == ("optimal", pytest.approx(-5.913628, abs=1e-6))
    assert irl_opt.verify(borlange, result)
    assert len(result.to_json()) < 3_000_000


def test_the_least_regret_across_borlange(borlange):
    result = irl_opt.solve(irl_opt.with_problem(borlange, "minimax-regret"))
    assert (result.status, result.value) == ("optimal", pytest.approx(0.551316, abs=1e-6))


def test_the_fastest_route_across_borlange_guarantees_less(borlange):
    fastest = irl_opt.solve(irl_opt.with_problem(borlange, "plan", weights={"travel_time": -1}))
    assert irl_opt.worst_case(borlange, fastest)["value"] == pytest.approx(-6.126034, abs=1e-6)
    assert irl_opt.solve(replace(borlange, experts=())).value == pytest.approx(-72.3607, abs=1e-6)


def test_borlanges_smallest_epsilon(borlange):
    result = irl_opt.solve(at_epsilon(borlange, 0))
    assert result.status == "inconsistent"
    assert "epsilon = 0.425918" in result.notes[1]


@pytest.mark.parametrize("options", [{"exact": True}, {"method": "direct"}])
def test_borlange_is_too_large_for_one_program(borlange, options):
    with pytest.raises(irl_opt.InputError, match="the drivers"):
        irl_opt.solve(borlange, **options)
