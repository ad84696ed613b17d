"""Small steps that the tests of failures share."""

import traceback

import pytest

from armwise.errors import ArmwiseError, Unavailable
from tests.servers import wait_until

PASSWORD = "hunter2"


def refusal(call, *arguments, kind=ArmwiseError):
    """The message of the error that the call raises, which must be one line of just that kind, without the password."""
    with pytest.raises(ArmwiseError) as raised:
        call(*arguments)
    assert type(raised.value) is kind, raised.value
    shown = "".join(traceback.format_exception(raised.value.with_traceback(None)))
    assert PASSWORD not in shown and shown.count("\n") == 1
    return str(raised.value)


def retry(call, *arguments, despite=Unavailable):
    def attempt():
        try:
            return [call(*arguments)]
        except despite:
            return None

    return wait_until(attempt)[0]
