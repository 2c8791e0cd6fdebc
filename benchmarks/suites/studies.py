"""The two studies of Huang et al., timed through the command line."""

from harness import Table


def run(bench):
    table = Table(
        "The gridworld and CartPole studies",
        "`irl-opt study NAME --pictures DIR`, start-up included, in one process.",
        ["study", "seeds", "seconds", "peak MB", "outcome", "target met"],
    )
    options = ["--json", "--first-seed", bench.seed, "--pictures", bench.folder]
    for name, judge in ("gridworld", judge_gridworld), ("cartpole", judge_cartpole):
        finished = bench.command("study", name, *options, *["--short"] * bench.quick, limit=900)
        findings = finished.json()
        outcome, met = judge(findings["tables"])
        verdict = "yes" if met and finished.seconds < 600 else "no"
        seeds = len(findings["seeds"])
        table.add(name, seeds, finished.seconds, finished.megabytes, outcome, verdict)
    table.remarks.append(
        "Targets: under 10 minutes each; a share of the unseen terrain under a tenth of the "
        "baseline's; on every seed, under 2% of steps in either block from expert A alone, and "
        "with B's return most steps in the yellow block and under 2% in the blue."
    )
    yield table


def rows(table, policy):
    named = (dict(zip(table["columns"], row, strict=True)) for row in table["rows"])
    return [row for row in named if row["policy"] == policy]


def judge_gridworld(tables):
    safe, baseline = (rows(tables["firm"], name)[0]["unseen"] for name in ("safe", "baseline"))
    return f"unseen terrain {safe:.2%}, baseline {baseline:.1%}", safe < baseline / 10


def judge_cartpole(tables):
    alone, scored = (rows(tables["seeds"], f"maxmin: A{more}") for more in ("", ", B, B's return"))
    strays = max(*(row["blue"] for row in alone + scored), *(row["yellow"] for row in alone))
    used = min(row["yellow"] for row in scored)
    return (
        f"avoided blocks at most {strays:.2%}, yellow at least {used:.0%}",
        strays < 0.02 < 0.5 < used,
    )
