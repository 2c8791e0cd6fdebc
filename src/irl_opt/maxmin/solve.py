"""Kind `maxmin`, from an instance to a result."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module

from irl_opt.core.errors import InputError, SolverError
from irl_opt.core.numbers import FLOAT, Arithmetic, Array, named
from irl_opt.core.result import Result, Status
from irl_opt.core.run import Run
from irl_opt.instance.instance import Instance
from irl_opt.maxmin import notes
from irl_opt.maxmin.certificate import certificate_of
from irl_opt.maxmin.certify import Ceiling, Guarantee, find_ceiling, find_guarantee, judge_status
from irl_opt.maxmin.entering import entering_occupancy
from irl_opt.maxmin.game import Candidate, Game, Method
from irl_opt.maxmin.outcomes import describe_episodes
from irl_opt.maxmin.ties import break_ties
from irl_opt.mdp.model import Model, resolve
from irl_opt.mdp.policy import Policy
from irl_opt.planning.tabular import TabularPlanner
from irl_opt.rewards.behaviour import Behaviour, behaviour_of
from irl_opt.rewards.conflict import Conflict, find_conflict
from irl_opt.rewards.evidence import Evidence, read_evidence
from irl_opt.rewards.search import BARELY_CONSISTENT

_TIE_BREAKING = "direct", "lazy", "cuts"
UNBOUNDED = (
    "The guarantee is unbounded: with discount 1, looping gains for ever under every consistent "
    "reward. Lower the discount, set a horizon, or let the bounds make loops cost something."
)
NOT_ATTAINED = (
    "With discount 1, the upper bound counts on circling in a loop that the policy does not "
    "enter. Lower the discount a little, or set a horizon, to get a policy that attains it."
)


@dataclass(frozen=True, eq=False)
class Ending:
    """How a game came out: a result, and what a certificate for it is made of."""

    game: Game
    result: Result
    guarantee: Guarantee | None = None
    ceiling: Ceiling | None = None
    conflict: Conflict | None = None


def solve_maxmin(instance: Instance, run: Run) -> Result:
    if run.exact:
        from irl_opt.maxmin.exact import finish_exactly, require_small_program

        require_small_program(instance)
    evidence = read_evidence(instance)
    if run.exact:
        require_small_program(instance, evidence)
    if run.method == "direct":
        expert_models(evidence, "the method direct", "use cuts")
    baseline = baseline_behaviour(instance)
    model = resolve(instance.world)
    game = Game(
        evidence.rewards,
        TabularPlanner(model, run),
        model,
        baseline_of(instance, FLOAT, baseline),
        run,
        instance.problem,
    )
    try:
        ending = play(game)
        ending.result.certificate = partial(certificate_of, instance, evidence, baseline, ending)
    except SolverError:
        if not run.exact:
            raise
        ending = Ending(game, Result(method="direct", status=Status.STALLED))  # rationals may do
    if run.exact:
        ending = finish_exactly(instance, ending)
    _annotate(instance, evidence, ending)
    return ending.result


def expert_models(evidence: Evidence, use: str, cure: str) -> list[Model]:
    """The model behind each condition, for a use that writes them all into one program."""
    conditions = evidence.rewards.conditions
    for condition in conditions:
        if condition.model is None:
            raise InputError(
                f"this instance is too large for {use}, which for {condition.name} would need a "
                f"copy of the network for each goal; {cure}"
            )
    return [condition.model for condition in conditions if condition.model]


def baseline_behaviour(instance: Instance, arithmetic: Arithmetic = FLOAT) -> Behaviour | None:
    if instance.baseline is None:
        return None
    return behaviour_of(instance.baseline, instance, arithmetic)


def baseline_of(
    instance: Instance, arithmetic: Arithmetic = FLOAT, known: Behaviour | None = None
) -> Array:
    known = known or baseline_behaviour(instance, arithmetic)
    return known.feature_expectations if known else arithmetic.full(len(instance.features), 0)


def play(game: Game) -> Ending:
    """Run the method that the game's run names, and certify its answer."""
    name = _quickest(game) if game.run.method == "auto" else game.run.method
    if game.opening_weights is None:
        conflict = find_conflict(game.rewards)
        details = {"clash": conflict.names, "smallest_epsilon": conflict.epsilons}
        result = Result(
            method=name, status=Status.INCONSISTENT, notes=conflict.sentences(), details=details
        )
        return Ending(game, result, conflict=conflict)

    method: Method = getattr(import_module(f"irl_opt.maxmin.{name}"), name.capitalize())(game)
    candidate = method.solve()
    if candidate is None and game.model is not None and not game.model.may_loop:
        raise SolverError(BARELY_CONSISTENT)  # nothing else can leave the program with no optimum
    if candidate is None:
        return Ending(game, Result(method=name, status=Status.UNBOUNDED, notes=[UNBOUNDED]))
    ceiling = find_ceiling(game, candidate)
    chosen, greedy = candidate, ceiling.response
    if name in _TIE_BREAKING:
        chosen, greedy = break_ties(game, method, candidate, ceiling)
    guarantee = find_guarantee(game, chosen, greedy)
    status = judge_status(game, chosen, guarantee, ceiling)
    if status is not Status.OPTIMAL and chosen is not candidate:
        untilted = find_guarantee(game, candidate, ceiling.response)
        if untilted.worst.value > guarantee.worst.value:
            guarantee, status = untilted, judge_status(game, candidate, untilted, ceiling)
    if status is Status.NOT_ATTAINED and (entered := _entering(game, candidate, ceiling)):
        guarantee, status = entered, Status.OPTIMAL
    result = _result(game, name, status, guarantee, ceiling)
    result.details |= candidate.details
    return Ending(game, result, guarantee, ceiling)


def _entering(game: Game, candidate: Candidate, ceiling: Ceiling) -> Guarantee | None:
    """An optimal policy with the candidate's feature expectations that does enter its loops."""
    if game.model is None:
        return None
    occupancy = entering_occupancy(game.model, candidate.feature_expectations, game.run)
    if occupancy is None:
        return None
    entered = replace(candidate, mixture=(), occupancy=occupancy)
    guarantee = find_guarantee(game, entered, ceiling.response)
    return guarantee if judge_status(game, entered, guarantee, ceiling) is Status.OPTIMAL else None


def _quickest(game: Game) -> str:
    """One LP wins while the world is small beside the number of features; then cuts do."""
    model, rewards = game.model, game.rewards
    models = [model, *(condition.model for condition in rewards.conditions)]
    if rewards.oracle or None in models:
        return "cuts"
    # A small expert costs the same either way, because both methods hold it in their LP.
    assert model is not None
    sizes = [known.pair_count for known in set(models[1:]) if known is not None]
    many = sum(sizes) > 3000
    pairs = model.pair_count + sum(size for size in sizes if many or size > 1000)
    per_round = 1 if game.run.backend == "highs" else 10  # modelling layers are slow to restart
    features = len(rewards.features)
    crossing = min(100 * features, 650 * features**0.5)  # as measured on grids and random graphs
    return "direct" if pairs <= max(700 * per_round, crossing) else "cuts"


def _result(
    game: Game, method: str, status: Status, guarantee: Guarantee, ceiling: Ceiling
) -> Result:
    value = guarantee.worst.value + 0.0
    result = Result(
        method=method,
        status=status,
        value=value,
        lower_bound=guarantee.worst.bound + 0.0,
        upper_bound=None if ceiling.bound is None else max(ceiling.bound, value) + 0.0,
        weights=named(game.rewards.features, ceiling.weights),
        feature_expectations=named(game.rewards.features, guarantee.feature_expectations),
        notes=[NOT_ATTAINED] if status is Status.NOT_ATTAINED else [],
        details={"planner_calls": getattr(game.planner, "calls", None)},
    )
    if game.model is not None and guarantee.policy is not None:
        result.agent = Policy.from_model(game.model, guarantee.policy)
        result.policy = result.agent.to_dict
    return result


def _annotate(instance: Instance, evidence: Evidence, ending: Ending) -> None:
    game, result, guarantee, ceiling = ending.game, ending.result, ending.guarantee, ending.ceiling
    result.notes += evidence.notes
    if guarantee is None or ceiling is None:
        return
    assert game.model is not None and guarantee.policy is not None
    episodes = describe_episodes(game.model, guarantee.policy)
    result.episodes = episodes.to_dict()
    if result.status is Status.OPTIMAL:
        result.notes += notes.about_strength(game, guarantee, ceiling)
    result.notes += notes.about_endings(instance, evidence, episodes)
    result.notes += notes.about_knowledge(instance, evidence, game, guarantee)
    result.details["expert_feature_expectations"] = {
        expert.name: instance.named(behaviour.feature_expectations)
        for expert, behaviour in zip(instance.experts, evidence.behaviours, strict=True)
    }
