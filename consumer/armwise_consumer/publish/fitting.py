"""From campaigns' counts to their models."""

import logging
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from armwise.batching import in_parts
from armwise.learning.beliefs import learn
from armwise.policies.registry import models_of
from armwise.schema.model import Model, read_model
from armwise.storage import layout
from armwise.storage.snapshot import Snapshot, Stored

logger = logging.getLogger("armwise")

_BATCH_BYTES = 2 << 20  # of stored counts that are fitted together, which bounds a fit's memory
_CAMPAIGN_BYTES = 1000  # what a campaign with no counts stands for


class Fitted(NamedTuple):
    model: Model
    posteriors: list[str]  # each arm's alpha and beta, as fields of the hash that is there for people


def fit(campaigns: Sequence[Stored]) -> Iterator[Fitted]:
    """One for each campaign, in order."""
    for batch in in_parts(campaigns, lambda c: _CAMPAIGN_BYTES + len(c.counts) + len(c.recent), _BATCH_BYTES):
        yield from _fit_safely(batch)


def _fit_safely(campaigns: Sequence[Stored]) -> list[Fitted]:
    """A campaign that cannot be fitted must not stop the counting, nor keep its own pauses from reaching clients."""
    try:
        return _fit(campaigns)
    except (ArithmeticError, LookupError, ValueError):
        if len(campaigns) > 1:
            half = len(campaigns) // 2
            return _fit_safely(campaigns[:half]) + _fit_safely(campaigns[half:])
        logger.exception("campaign %r cannot be fitted, so its model has its settings alone", campaigns[0].name)
        return _fit([campaigns[0]._replace(counts=b"", recent=b"")])


def _fit(campaigns: Sequence[Stored]) -> list[Fitted]:
    evidence = Snapshot.of(campaigns).evidence
    beliefs = learn(evidence)
    arms = zip(evidence.arms, beliefs.alpha.tolist(), beliefs.beta.tolist(), strict=True)
    fields = [x for arm, alpha, beta in arms for x in (f"alpha:{arm}", f"{alpha:.12g}", f"beta:{arm}", f"{beta:.12g}")]
    posteriors = [fields[4 * start : 4 * end] for start, end in pairwise(evidence.bounds.tolist())]
    models = models_of(beliefs)
    for model in models:
        read_model(layout.write(model))  # raises ValueError for a number that is not finite, as it would in a client
    return list(map(Fitted, models, posteriors))
