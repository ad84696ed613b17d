"""Beliefs from plain counts."""

from armwise.learning.beliefs import learn
from tests.learning.traffic import NOW, evidence, stored


def believed(*campaigns):
    """Each campaign is its settings as a dict, and each arm's (impressions, clicks) by name."""
    imports = [(given, {arm: (NOW, *counts) for arm, counts in arms.items()}) for given, arms in campaigns]
    return learn(evidence(*(stored({}, imported=arms, **given) for given, arms in imports)))
