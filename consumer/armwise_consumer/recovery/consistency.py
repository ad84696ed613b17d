"""Checks that an image's parts fit together, so that damage is named on loading and cannot crash the join later."""

import numpy as np

from armwise.schema import events
from armwise.storage import layout, ledger
from armwise_consumer.recovery.saved import SavedPartition

_LARGEST = 2**62  # leaves room to add to a number in 64 bits


def check_image(image: SavedPartition) -> None:
    """Raise ValueError unless a consumer could have written this."""
    head = image.head
    numbers = [head.offset, head.log_time, head.checkpoint_time, *(head.last_record or ()), *image.open]
    for campaign in image.campaigns.values():
        summary = campaign.summary
        numbers += summary.first, summary.impression_clock, summary.click_clock, summary.forgotten, summary.revision
    for click in image.waiting:
        numbers += click.ts, click.log_time, click.deadline, click.serial
        if not isinstance(events.decode(click.line), events.Click) or not -(2**63) <= click.key < 2**63:
            raise ValueError("something other than a click is waiting")
    if not 0 <= head.epoch < 2**31 or not 0 <= min(numbers) <= max(numbers) < _LARGEST:
        raise ValueError("a time or an offset is out of range")
    _check_arms(image)


def _check_arms(image: SavedPartition) -> None:
    ids, sizes = [], []
    for name, campaign in image.campaigns.items():
        about = layout.read_about(campaign.about)
        arms = set(about.arms)
        if len(arms) != len(about.ids) or not arms.issuperset(layout.read_settings(bytes(about.settings)).arms):
            raise ValueError(f"campaign {name!r} does not have one id for each arm")
        ids += about.ids + about.retired
        sizes.append(len(arms))
    if len(ids) != image.head.arm_ids or sorted(ids) != list(range(len(ids))):
        raise ValueError("the arms' ids are not those that were given out")

    rows, owner = ledger.unpack([campaign.ledger for campaign in image.campaigns.values()])
    if (ledger.arm_of(rows.keys) >= np.array(sizes, np.int64)[owner]).any():
        raise ValueError("a ledger has an arm that its campaign does not have")
    for chunks in image.open.values():
        if any((ledger.arm_of(np.frombuffer(chunk, "<i8")[1::2]) >= len(ids)).any() for chunk in chunks):
            raise ValueError("an open impression has an arm that no campaign has")
