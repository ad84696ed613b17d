import pytest

from tests.bridge.registry import Registry


@pytest.fixture
def registry():
    with Registry() as registry:
        yield registry
