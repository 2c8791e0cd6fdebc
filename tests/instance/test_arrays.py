"""MDPs from arrays."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from reading import exactly, plan

from irl_opt import InputError, mdp_from_arrays
from irl_opt.mdp.model import resolve


def test_trap_4_in_the_toolbox_layout():
    transitions, reward = [[[0.5, 0.5], [0.8, 0.2]], [[0, 1], [0.1, 0.9]]], [[5, 10], [-1, 2]]
    with pytest.raises(InputError, match="ambiguous"):
        mdp_from_arrays(transitions, reward=reward, discount=0.99)
    mdp = mdp_from_arrays(transitions, reward=reward, discount=0.99, layout="toolbox")
    assert plan(mdp, reward=1).values == pytest.approx({"0": 392.299107, "1": 386.160714})


@pytest.mark.parametrize(("row", "reward"), [(0.0, 0.0), (1.0, -np.inf)])
def test_trap_5_an_unavailable_action(row, reward):
    mdp = mdp_from_arrays([[[1.0], [row]]], reward=[[-1, reward]], discount=0.9)
    result = plan(mdp, reward=1)
    assert (mdp.pair_count, result.value) == (1, pytest.approx(-10))


def test_trap_6_sparse_stays_sparse():
    size = 100_000
    following = np.minimum(np.arange(size) + 1, size - 1)
    chain = sp.csr_array((np.ones(size), following, np.arange(size + 1)))
    reward = sp.csr_array(([1.0], ([size - 1], [size - 1])), shape=(size, size))
    mdp = mdp_from_arrays([chain], reward=[reward], discount=0.99, start=99_899)
    assert plan(mdp, reward=1).value == pytest.approx(36.603234)


@given(st.integers(0, 10**6))
def test_every_layout_gives_the_same_matrices(seed):
    random = np.random.default_rng(seed)
    chances = random.dirichlet(np.ones(4), (4, 3))
    amounts = random.normal(size=(4, 3, 4, 2))
    means = np.einsum("sat,satk->sak", chances, amounts)
    order = random.permutation(12)
    indices = {"s_indices": order // 3, "a_indices": order % 3}
    flat, stack = chances.reshape(12, 4), [sp.csr_matrix(chances[:, a]) for a in range(3)]
    for transitions, features, options in [
        (chances, amounts, {}),
        (chances, means, {}),
        (sp.coo_array(chances), sp.coo_array(amounts), {}),
        (chances.swapaxes(0, 1), amounts.swapaxes(0, 1), {}),
        (stack, {"a": means[..., 0], "b": amounts[..., 1].swapaxes(0, 1)}, {}),
        (flat, sp.csr_array(means.reshape(12, 2)), {}),
        (sp.csc_array(flat[order]), means.reshape(12, 2)[order], indices),
        (flat[order], amounts.reshape(12, 4, 2)[order], indices),
    ]:
        model = resolve(mdp_from_arrays(transitions, features, discount=0.9, **options))
        assert model.transitions.to_scipy().toarray() == pytest.approx(flat)
        assert model.features.to_scipy().toarray() == pytest.approx(means.reshape(12, 2))


def test_fractions_and_single_precision_mean_what_they_show():
    thirds = [[Fraction(1, 3), "2/3"], [0, 0]]
    features = np.array([[0.1], [0.7]], np.float32)
    mdp = mdp_from_arrays(thirds, features, discount=1, terminal=["b"], states="ab", start=[1, 0])
    assert exactly(mdp) == {
        ("a", "0"): {"a": Fraction(1, 3), "b": Fraction(2, 3), ("feature", "f0"): Fraction(1, 10)},
        ("b", "end"): {("feature", "f0"): Fraction(7, 10)},
    }


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"transitions": [[1, 0], [0, 0]]}, "state '1' has no action"),
        ({"transitions": [[2, -1], [0, 1]]}, "state '0', action '0' is -1"),
        ({"transitions": np.array([[np.nan, 1], [0, 1]])}, "NaN"),
        ({"transitions": [[1, 0], [1]]}, "same shape"),
        ({"transitions": np.ones((3, 2)) / 2}, "s_indices"),
        ({"s_indices": [0, 0], "a_indices": [1, 1]}, "two rows"),
        ({"features": np.ones((3, 2))}, r"shape \(3,\)"),
        ({"features": np.array([[0], [np.inf]])}, r"at \[1, 0\]"),
        ({"start": [0.5, 0.6]}, r"sum to 1\.1"),
        ({"states": ["a", "a"]}, "different names"),
        ({"discount": 2}, "out of range"),
    ],
)
def test_errors(change, message):
    with pytest.raises(InputError, match=message):
        mdp_from_arrays(**{"transitions": np.eye(2), "discount": 0.9} | change)
