"""Tells a click feed that has stopped from one that is merely slow."""

from armwise.storage.layout import Summary

_LONGEST_BATCH_MS = 2 * 3_600_000  # feeds that deliver hourly are common
_MISSED_CLICKS = 20


def silence(campaign: Summary) -> int:
    """For how many milliseconds impressions have gone on with no click, or 0 if that is nothing unusual."""
    if not campaign.click_clock:
        return 0
    quiet = campaign.impression_clock - campaign.click_clock
    usual = (campaign.click_clock - campaign.first) / max(campaign.clicks, 1)
    return quiet if quiet > max(_LONGEST_BATCH_MS, _MISSED_CLICKS * usual) else 0
