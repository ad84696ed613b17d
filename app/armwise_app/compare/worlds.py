"""From the command line to the world that policies are compared in."""

from pathlib import Path

import numpy as np

from armwise.errors import ArmwiseError
from armwise.files.documents import SUFFIXES
from armwise_app.playing import load_matrix, tell
from armwise_producer.replay import Plan
from armwise_producer.scenario import SHIPPED, read_scenario
from armwise_producer.scenario.model import MAX_TOTAL_ARMS
from armwise_producer.simulation.contenders import BASELINES
from armwise_producer.simulation.matrix_world import MatrixWorld
from armwise_producer.simulation.scenario_world import ScenarioWorld
from armwise_producer.simulation.world import World

_USUAL_CAMPAIGNS = 100  # runs are added up to this many campaigns, unless that would be slow
_USUAL_ARMS = 3000
_MOST_CELLS = 10**9  # a matrix is held in memory
_MOST_ROUNDS = 10**8  # over all runs


def scenario_path(given: Path | None) -> Path | None:
    """The scenario's file, or None where a matrix is meant."""
    if given is None or given.suffix.lower() in SUFFIXES:
        return given
    if not given.suffix and not given.exists() and str(given) not in SHIPPED:
        raise ArmwiseError(f"{given}: no such file, nor a scenario that comes with armwise: {', '.join(SHIPPED)}")
    return None if given.is_file() else SHIPPED.get(str(given))


def scenario_world(path: Path, runs: int | None) -> ScenarioWorld:
    scenario = read_scenario(path)
    usual = min(_USUAL_CAMPAIGNS // len(scenario.campaigns), _USUAL_ARMS // (len(scenario.arms) * scenario.contexts))
    return ScenarioWorld.of(scenario, _runs(runs, usual, scenario.most_runs))


def matrix_world(path: Path | None, rounds: int | None, delay: int, click_batch: int, runs: int | None) -> MatrixWorld:
    matrix = load_matrix(path, rounds)
    tell(*matrix.notes)
    rounds, arms = rounds or matrix.rows, len(matrix.arms)
    if rounds * arms > _MOST_CELLS or rounds > _MOST_ROUNDS:
        most = min(_MOST_CELLS // arms, _MOST_ROUNDS)
        raise ArmwiseError(f"{rounds:,} rounds of {arms:,} arms are over the limit; pass --rounds {most} or fewer")
    runs = _runs(runs, min(_USUAL_CAMPAIGNS, _USUAL_ARMS // arms), min(_MOST_ROUNDS // rounds, MAX_TOTAL_ARMS // arms))
    rewards = np.concatenate(list(Plan("", matrix, rounds).users()))
    return MatrixWorld.of(matrix.arms, rewards, runs, delay, click_batch)


def usual_policies(world: World) -> list[str]:
    """The default policy, and the baselines that could do well in this world."""
    if not isinstance(world, ScenarioWorld) or world.scenario.is_plain:
        return ["delayed-thompson", *BASELINES]
    policies = ["delayed-thompson", "thompson", "thompson-tuned", "thompson-forgetting"]
    if world.scenario.click_batch_s or world.scenario.click_outage_s:
        policies.append("thompson-per-batch")
    if world.segments.features:
        policies.append("thompson-per-segment")
    if world.segments.declared:
        policies.append("no-features")
    return policies


def _runs(asked: int | None, usual: int, most: int) -> int:
    if asked and asked > most:
        raise ArmwiseError(f"--runs {asked} is over the limit for this input; ask for {most:,} or fewer")
    return asked or max(min(usual, most // 5), 1)
