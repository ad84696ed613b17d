"""Learn which ad to show from impressions and late clicks."""

from importlib import import_module
from typing import TYPE_CHECKING

from armwise.errors import ArmwiseError, Unavailable

__all__ = [
    "ArmwiseError",
    "Client",
    "Decision",
    "Decisions",
    "NoLiveArm",
    "NoSnapshot",
    "Settings",
    "Unavailable",
    "UnknownCampaign",
]

if TYPE_CHECKING:
    from armwise.config.settings import Settings
    from armwise.sdk.client import Client
    from armwise.sdk.decisions import Decision, Decisions
    from armwise.sdk.errors import NoLiveArm, NoSnapshot, UnknownCampaign
else:
    # These bring in NumPy and pydantic, which a command that only prints its help should not wait for.
    _MODULES = {
        "Client": "sdk.client",
        "Decision": "sdk.decisions",
        "Decisions": "sdk.decisions",
        "NoLiveArm": "sdk.errors",
        "NoSnapshot": "sdk.errors",
        "Settings": "config.settings",
        "UnknownCampaign": "sdk.errors",
    }

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module 'armwise' has no attribute {name!r}")
        return getattr(import_module(f"armwise.{_MODULES[name]}"), name)
