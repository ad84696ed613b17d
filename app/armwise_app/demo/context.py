"""The demo's second part: the same users meet the default policy twice, and only once is it told their device."""

from typing import NamedTuple

import numpy as np

from armwise.arrays import Floats, Ints
from armwise_app.demo.results import play_embedded
from armwise_producer.generated import DEVICE_RATES, ROWS, generate_device_matrix
from armwise_producer.replay import Plan

_ROUNDS_PER_MODEL = 250


class ContextRun(NamedTuple):
    clicks: Ints  # for each round
    shown: Ints  # devices x arms

    @property
    def total(self) -> int:
        return int(self.clicks.sum())


class ContextResults(NamedTuple):
    arms: list[str]
    devices: list[str]
    rates: Floats  # devices x arms
    without: ContextRun
    with_device: ContextRun

    @property
    def lift(self) -> float:
        return self.with_device.total / self.without.total - 1

    @property
    def summary(self) -> str:
        return (
            f"On {ROWS:,} other users, whose best ad depends on their device, delayed-thompson earned "
            f"{self.without.total:,} clicks without features and {self.with_device.total:,} with the feature "
            f"device ({self.lift:+.0%})."
        )


def run_context_demo(seed: int) -> ContextResults:
    matrix, device = generate_device_matrix()
    devices = list(DEVICE_RATES)
    contexts = {"without-features": {}, "with-device": {"device": [devices[number] for number in device]}}
    plans = [Plan(name, matrix, matrix.rows, context=context) for name, context in contexts.items()]
    runs = []
    for rounds in play_embedded(plans, seed, least_step=_ROUNDS_PER_MODEL)[0]:
        shown = np.zeros((len(devices), len(matrix.arms)), np.int64)
        np.add.at(shown, (device, rounds.chosen), 1)
        runs.append(ContextRun(rounds.clicked.astype(np.int64), shown))
    return ContextResults(matrix.arms, devices, np.array(list(DEVICE_RATES.values())), *runs)
