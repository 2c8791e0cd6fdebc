"""The commands other than `solve`."""

import json
from pathlib import Path

import pytest

import irl_opt
from irl_opt.api import comparing


def words(text):
    return [line.split() for line in text.splitlines()]


def test_verify_accepts_a_result_and_names_a_false_claim(cli):
    solved = cli("solve lunch.toml --exact --out r.json")
    assert ["Exactly", "2/5"] in words(solved.out) and "salad 4/5" in solved.out
    ran = cli("verify lunch.toml r.json")
    assert ran.status == 0 and ran.out.startswith("Verified exactly")

    Path("r.json").write_text(json.dumps(json.loads(Path("r.json").read_text()) | {"value": 0.5}))
    ran = cli("verify lunch.toml r.json")
    assert ran.status == 1 and ["FAIL", "value"] in [line[:2] for line in words(ran.out)]
    assert cli("verify lunch.toml r.json --json").json()["verified"] is False


def test_compare_has_a_row_for_each_run(cli):
    ran = cli("compare two-routes.toml --method direct --method cuts --backend highs")
    assert ran.status == 0
    assert [line[:4] for line in words(ran.out)[1:3]] == [
        [method, "highs", "optimal", "90"] for method in ("direct", "cuts")
    ]


def test_compare_exits_1_on_a_contradiction(cli, monkeypatch):
    def biased(instance, **options):
        result = irl_opt.solve(instance, **options)
        if options["method"] == "cuts":
            result.value = result.lower_bound = result.upper_bound = 95.0
        return result

    monkeypatch.setattr(comparing, "solve", biased)
    ran = cli("compare two-routes.toml --method direct --method cuts --backend highs")
    assert ran.status == 1 and "Contradiction: " in ran.out


def test_explain_scores_a_policy_from_a_table_or_a_result(cli):
    Path("top.csv").write_text("state,action\nfork,top\n")
    ran = cli("explain two-routes.toml --policy top.csv --epsilon 0 --plot e.svg")
    assert ran.status == 0 and [
        "Worst",
        "case",
        "70",
        "(20",
        "below",
        "the",
        "guarantee)",
    ] in words(ran.out)
    assert "The guarantee against epsilon" in Path("e.svg").read_text()
    cli("solve two-routes.toml --out r.json")
    assert cli("explain two-routes.toml --policy r.json --json").json()["policy"]["value"] == 90


def test_explain_exits_1_if_nothing_is_consistent(cli):
    text = Path("two-routes.toml").read_text()
    Path("clash.toml").write_text(text.replace("epsilon = 25", "epsilon = 25\nmin_return = 500"))
    ran = cli("explain clash.toml --plot e.svg")
    assert ran.status == 1 and "Clash" in ran.out and Path("e.svg").exists()


def test_export_writes_the_model_and_states_its_sign(cli):
    ran = cli("export two-routes.toml m.mps")
    assert ran.status == 0 and "MINUS" in ran.out and "ENDATA" in Path("m.mps").read_text()


def test_every_example_is_listed_and_loads_away_from_the_checkout(cli, root):
    names = [line.split()[0] for line in cli("example").out.splitlines() if line[0] != " "]
    assert set(names) >= {path.stem for path in (root / "instances").glob("*.toml")}
    for name in names:
        written = cli(f"example {name} --to {name}").out.splitlines()
        assert set(map(Path, written)) == set(irl_opt.load(written[0]).files)


def test_an_example_never_replaces_the_users_edits(cli):
    assert cli("example lunch").status == 0
    Path("lunch.toml").write_text("# mine")
    assert cli("example lunch").status == 2 and Path("lunch.toml").read_text() == "# mine"


def test_schema_version_and_studies(cli):
    assert cli("schema").json()["required"] == ["mdps"]
    assert cli("--version").out.startswith("irl-opt ")
    assert "gridworld" in cli("study").out


@pytest.mark.parametrize(
    "line",
    [
        "verify lunch.toml absent.json",
        "verify lunch.toml lunch.toml",
        "compare lunch.toml --method guess",
        "explain lunch.toml --policy absent.csv",
        "explain lunch.toml --epsilon -1",
        "export lunch.toml model.txt",
        "export lunch.toml lunch.toml",
        "example ../README",
        "study astrology",
        "slove lunch.toml",
    ],
)
def test_bad_input_exits_2(cli, line):
    ran = cli(line)
    assert (ran.status, ran.out) == (2, "") and "rror: " in ran.err
