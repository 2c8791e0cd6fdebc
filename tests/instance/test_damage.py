"""A damaged instance gives a result or a deliberate error, and nothing else."""

import contextlib
import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reading import moves, rows

import irl_opt

LOG = rows("episode step state action score", "1 0 s a 2", "1 1 s b 2", "1 2 t - 2", "2 0 s a 1")
SOUND = {
    "listed": {
        "problem": {"kind": "maxmin", "mdp": "w", "baseline": {"s": "b"}},
        "weights": {"bounds": {"x": [-1, 0]}, "constraints": [{"terms": {"x": 1}, "min": -1}]},
        "mdps": {
            "w": {
                "discount": 0.9,
                "horizon": 3,
                "start": {"s": 1},
                "terminal": ["t"],
                "transitions": moves("s a s .5", "s a t .5", "s b t 1"),
                "features": rows("state action next_state x", "s a t 1", "s b - 2", "t - - 1"),
            }
        },
        "experts": [
            {"policy": [{"s": {"a": 1}}, {"s": "b"}, {"s": "b"}], "epsilon": 9},
            {
                "trajectories": {"rows": LOG, "where": {"step": {"min": 0}}, "keep": []},
                "epsilon": 9,
            },
        ],
        "expected": {"value": 0},
    },
    "map": {
        "mdps": {
            "w": {
                "discount": 0.9,
                "start": [0, 0],
                "goal": "G",
                "map": {
                    "grid": ["..", "#G"],
                    "terrains": {".": "x"},
                    "walls": "#",
                    "slip": 0.1,
                    "moves": 8,
                    "features": "length",
                },
            }
        },
        "experts": [{"optimal_for": {"x": -1}}],
    },
    "network": {
        "problem": {"mdp": "trip"},
        "mdps": {
            "w": {
                "discount": 1,
                "network": {
                    "edges": rows("from to x road", "s t 1 tar", "s t 2 dirt", "t u 1 tar"),
                    "nodes": rows("node x y", "s 0 0", "t 1 1"),
                    "directed": False,
                    "categories": {"road": {"tar": "paved"}},
                    "scale_by": "x",
                },
                "goals": rows("goal state", "g t"),
            },
            "trip": {"base": "w", "start": "s", "goal": "g", "discount": 0.9},
        },
        "experts": [{"mdp": "w", "trajectories": rows("episode state goal", "1 u g", "1 t g")}],
    },
    "estimated": {
        "mdps": {
            "w": {"discount": 0.9, "terminal": "t", "features": rows("state x", "s 1", "u 1")}
        },
        "experts": [
            {"trajectories": LOG},
            {
                "trajectories": rows(
                    "episode state action next_state reward terminated",
                    "1 s a u 1 0",
                    "1 u a s 2 1",
                )
            },
        ],
    },
    "gymnasium": {
        "mdps": {
            "w": {
                "discount": 0.9,
                "gymnasium": {
                    "id": "FrozenLake-v1",
                    "options": {"desc": ["SF", "HG"], "success_rate": 0.5},
                    "letters": {"G": "x"},
                },
            }
        },
        "experts": [{"policy": [1, 1, 0, 0], "epsilon": 9}],
    },
}
JUNK = [
    *(None, True, 0, 1, -1, 2, 0.5, 10**30, 10**400, 1e308, float("nan"), float("inf")),
    *(
        "",
        " ",
        "s",
        "t",
        "a",
        "x",
        "w",
        "uniform",
        "states",
        "1/0",
        "{x}",
        "\0",
        "\ud800",
        "²",
        "a" * 300,
    ),
    *(
        [],
        [[]],
        [{}],
        [None],
        ["s", "s"],
        [0, 0],
        [1, 2, 3],
        [[0, 1], [1]],
        [10**30] * 4,
        [[0, 0], [1, 1]],
    ),
    *(
        {},
        {"s": 1},
        {"s": {}},
        {"": ""},
        {"s": [1]},
        {"file": "."},
        {"rows": 1},
        {"state": [], "action": []},
    ),
]
REMOVED = object()


def places(content, path=()):
    if isinstance(content, dict | list):
        for key in content if isinstance(content, dict) else range(len(content)):
            yield (*path, key)
            yield from places(content[key], (*path, key))


def damage(content, path, junk):
    for key in path[:-1]:
        content = content[key]
    if junk is REMOVED:
        del content[path[-1]]
    else:
        content[path[-1]] = copy.deepcopy(junk)


@pytest.mark.parametrize("name", SOUND)
def test_the_sound_instances_load(name):
    assert irl_opt.build(SOUND[name]).world.pair_count > 1


@pytest.mark.parametrize("name", SOUND)
@settings(max_examples=100)
@given(st.data())
def test_damaged_content(tmp_path, name, draws):
    content = copy.deepcopy(SOUND[name])
    for _ in range(draws.draw(st.integers(1, 2))):
        path = draws.draw(st.sampled_from(list(places(content))))
        damage(content, path, draws.draw(st.sampled_from([REMOVED, *JUNK])))
    (tmp_path / "i.json").write_text(json.dumps(content))
    with contextlib.suppress(irl_opt.IrlOptError):
        result = irl_opt.solve(irl_opt.load(tmp_path / "i.json"))
        json.dumps(result.to_dict(), allow_nan=False)


FILES = {
    "i.toml": b'[mdps.w]\ndiscount = 0.9\nstart = "s"\nterminal = ["t"]\ntransitions = "t.csv"\n'
    b'features = "f.csv"\n[[experts]]\ntrajectories = "e.csv"\n',
    "t.csv": b"state,action,next_state,probability\ns,a,s,0.5\ns,a,t,1/2\ns,b,t,1\n",
    "f.csv": b'state;action;x\ns;"a";1,5\nt;;2\n',
    "e.csv": b"episode,step,state,action\n1,0,s,a\n1,1,s,b\n1,2,t,\n",
}


@settings(max_examples=200)
@given(
    st.sampled_from(list(FILES)),
    st.integers(0, 130),
    st.integers(0, 20),
    st.binary(max_size=3) | st.text('",;\n\r.e-9', max_size=4).map(str.encode),
)
def test_damaged_bytes(tmp_path, name, place, cut, inserted):
    place %= len(FILES[name])
    damaged = FILES[name][:place] + inserted + FILES[name][place + cut :]
    for file, content in (FILES | {name: damaged}).items():
        (tmp_path / file).write_bytes(content)
    with contextlib.suppress(irl_opt.InputError):
        assert irl_opt.load(tmp_path / "i.toml").world.start.floats.sum() == pytest.approx(1)
