import pytest

from armwise_consumer.runtime import consumer


@pytest.fixture(autouse=True, scope="module")
def no_chores():
    """Chores go by the real clock, and their ticks would make a log depend on how fast its test runs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(consumer, "_CHORES_EVERY_S", float("inf"))
        yield
