import pytest

from armwise_consumer.runtime import consumer


@pytest.fixture(autouse=True, scope="module")
def no_timed_commits():
    """They go by the real clock, and the ticks that follow them would make a log depend on how fast its test runs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(consumer, "_COMMIT_EVERY_S", float("inf"))
        yield
