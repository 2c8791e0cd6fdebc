"""The two studies of Huang et al., timed through the command line, and the model-free planner."""

from harness import Table

from irl_opt.planning.policy_search import SimulatorPlanner

# Each environment with a policy degree and the return that counts as solving it.
TASKS = ("CartPole-v1", 1, 475), ("MountainCar-v0", 1, -120), ("Pendulum-v1", 2, -300)


def run(bench):
    yield studies(bench)
    yield planner(bench)


def studies(bench):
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
    return table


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


def planner(bench):
    table = Table(
        "The model-free planner",
        "One plan from nothing for the environment's own reward, judged on fresh episodes.",
        ["environment", "degree", "seconds", "steps", "return", "standard error", "solved"],
    )
    for env, degree, enough in TASKS:
        learner = SimulatorPlanner(
            env,
            lambda steps: {"reward": steps.reward},
            degree=degree,
            seed=bench.seed,
            **({"population": 16, "generations": 1, "episodes": 4} if bench.quick else {}),
        )
        seconds, plan = bench.time(lambda learner=learner: learner.plan([1]), repeats=1)
        earned, error = float(plan.feature_expectations[0]), float(plan.standard_errors[0])
        solved = "yes" if earned >= enough else "no"
        table.add(env, degree, seconds, learner.steps_taken, earned, error, solved)
    table.remarks.append(
        f"Solved: {', '.join(f'{env} {least}' for env, _, least in TASKS)} or more."
    )
    return table
