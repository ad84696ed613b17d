"""Beliefs from plain counts."""

import numpy as np

from armwise.learning.beliefs import learn
from armwise.learning.evidence import Buckets, Evidence
from armwise.schema.campaign import Campaign

NOW = 1_800_000_000_000


def believed(*campaigns):
    """Each campaign is its settings as a dict, and each arm's (impressions, clicks) by name."""
    settings = [Campaign(**given) for given, _ in campaigns]
    counts = np.array([pair for _, arms in campaigns for pair in arms.values()], np.int64).reshape(-1, 2)
    then, clocks = np.full(len(counts), NOW), np.full(len(campaigns), NOW)
    shown, clicked = (Buckets.even(np.arange(len(counts)), then, then, column) for column in counts.T)
    none = Buckets.even(*np.zeros((4, 0), np.int64))
    live = [flag for campaign, (_, arms) in zip(settings, campaigns, strict=True) for flag in campaign.live(list(arms))]
    bounds = np.cumsum([0, *(len(arms) for _, arms in campaigns)])
    names = [name for _, arms in campaigns for name in arms]
    evidence = Evidence(
        settings, bounds, names, np.array(live, bool), clocks, clocks, none, none, none, shown, clicked, none, none
    )
    return learn(evidence)
