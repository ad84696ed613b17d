"""armwise beside tuned peers in simulated ad markets: python -m benchmarks.market [WORLD ...]

Each line is the percentage of the best possible reward that a player lost: its mean over the campaigns, the standard
error of that, and its 90th percentile. The gain is the best peer's mean over ours.
"""

import argparse
import gc
from dataclasses import replace
from statistics import geometric_mean

import numpy as np

from benchmarks.market.arena import play
from benchmarks.market.ours import Armwise
from benchmarks.market.peers import tuned_peers, vowpal_peers
from benchmarks.market.worlds import WORLDS

PLAYERS = {"armwise": lambda world: {"armwise": Armwise}, "peers": tuned_peers, "vowpal": lambda world: vowpal_peers()}


def mean_losses(name, options):
    """Plays each player in a world, and prints what it lost."""
    world = replace(WORLDS[name], told=False) if options.no_features else WORLDS[name]
    campaigns = options.campaigns or (50 if len(world.features) > 1 or len(world.positions) > 1 else 150)
    means = {}
    for group in options.players:
        for label, player in PLAYERS[group](world).items():
            lost = 100 * play(world, player, campaigns, options.seed)
            gc.collect()
            means[label], error, tail = lost.mean(), lost.std(ddof=1) / np.sqrt(campaigns), np.quantile(lost, 0.9)
            print(f"{name:17} {label:60} {means[label]:5.2f}% ± {error:.2f}  p90 {tail:5.2f}%", flush=True)
    return means


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("worlds", nargs="*", metavar="WORLD", help=f"by default all: {', '.join(WORLDS)}")
    parser.add_argument("--players", nargs="+", choices=PLAYERS, default=["armwise", "peers"])
    parser.add_argument("--seed", type=int, default=7)
    parser.add_argument("--campaigns", type=int, help="by default 150, or 50 with several features or slots")
    parser.add_argument("--no-features", action="store_true", help="keep the requests' features from the players")
    options = parser.parse_args()
    if unknown := [name for name in options.worlds if name not in WORLDS]:
        parser.error(f"no world is named {unknown[0]!r}; choose from {', '.join(WORLDS)}")
    if options.campaigns is not None and options.campaigns < 2:
        parser.error("a standard error takes at least two campaigns")

    gains = []
    for name in options.worlds or WORLDS:
        peers = mean_losses(name, options)
        if (ours := peers.pop("armwise", None)) and peers:
            gains.append(min(peers.values()) / ours)
            print(f"{name:17} gain {gains[-1]:.2f}\n", flush=True)
    if len(gains) > 1:
        print(f"Geometric mean gain: {geometric_mean(gains):.2f}")


if __name__ == "__main__":
    main()
