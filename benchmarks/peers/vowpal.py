"""Vowpal Wabbit's decisions per CPU-second, logging nothing. `benchmarks.decisions` runs this in its own environment.

Takes the number of arms, reads a JSON list of contexts, and prints the rate with a context and with bids.
"""

import json
import random
import sys
from itertools import cycle

from samplers import rate
from vowpalwabbit import Workspace


def decider(workspace, lines, arms, bids=None):
    """Predicts, multiplies by any bids, and draws an arm, as a caller must."""
    examples = cycle(lines)

    def decide():
        chances = workspace.predict(next(examples))
        return random.choices(arms, [c * b for c, b in zip(chances, bids, strict=True)] if bids else chances)

    return decide


def main():
    arms, contexts = range(int(sys.argv[1])), json.load(sys.stdin)
    features = [" ".join(f"{name}={value}" for name, value in context.items()) for context in contexts]
    actions, bids = [f"|A a{arm}" for arm in arms], [random.uniform(0.9, 1.1) for _ in arms]

    # The first form takes its arms with each request, as armwise does. The second has a fixed number of them.
    listed = Workspace("--cb_explore_adf -q UA --epsilon 0.05 --quiet")
    fixed = Workspace(f"--cb_explore {len(arms)} --epsilon 0.05 --quiet")
    rates = {
        "context": {
            "Vowpal Wabbit": rate(decider(listed, [[f"shared |U {some}", *actions] for some in features], arms)),
            "Vowpal Wabbit, fixed arms": rate(decider(fixed, [f"| {some}" for some in features], arms)),
        },
        "bids": {
            "Vowpal Wabbit": rate(decider(listed, [actions], arms, bids)),
            "Vowpal Wabbit, fixed arms": rate(decider(fixed, ["| "], arms, bids)),
        },
    }
    json.dump(rates, sys.stdout)


if __name__ == "__main__":
    main()
