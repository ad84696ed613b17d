"""Scenarios: campaigns with known click rates and delays, to compare policies on."""

from pathlib import Path

from armwise.config.validation import validated
from armwise.errors import ArmwiseError
from armwise.files.documents import read_document
from armwise_producer.scenario.model import Scenario

__all__ = ["SHIPPED", "Scenario", "read_scenario"]

SHIPPED = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}


def read_scenario(path: Path) -> Scenario:
    document = read_document(path)
    if not isinstance(document, dict):
        raise ArmwiseError(f"{path}: a scenario is a mapping; `armwise compare slow-clicks --print` shows one")
    return validated(Scenario, document, str(path))
