"""Why no arm could be chosen. A caller with a fallback arm gets that in place of NoSnapshot and NoLiveArm."""

from armwise.errors import ArmwiseError


class NoSnapshot(ArmwiseError):
    """Nothing is known about the campaign, so any arm might be paused."""


class UnknownCampaign(NoSnapshot):
    """Redis answered, and has no such campaign."""


class NoLiveArm(ArmwiseError):
    """The campaign is stopped, or every eligible arm is paused, undeclared or without a bid."""


class Closed(ArmwiseError):
    def __init__(self, message: str = "this client has been closed; make a new one") -> None:
        super().__init__(message)
