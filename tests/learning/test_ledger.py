import struct

import numpy as np
import pytest

from armwise.learning.beliefs import learn
from armwise.schema.limits import EARLIEST_TS
from armwise.storage import ledger
from tests.learning.traffic import HOUR, MINUTE, clicked, evenly, evidence, stored

ROW, LATER = struct.pack("<qq", 1000, 4), struct.pack("<dd", 2 + 2 + 7, -(4 + 4 + 49))


def test_a_stretch_is_stored_with_its_times_and_a_single_event_without():
    rows = ledger.Rows.of(np.array([1007, 5_000_000, 1002, 1000]), np.array([1, 1, 2, 1]))
    rows = ledger.merged(rows, np.array(EARLIEST_TS + 5_000_000))
    packed = ledger.pack(rows, np.zeros(2, np.int64))[0]
    assert packed == ROW + LATER + struct.pack("<qq", 5_000_000, 1)
    read, owners = ledger.unpack([b"", packed])
    assert np.array_equal(read, rows)
    assert owners.tolist() == [1, 1]


@pytest.mark.parametrize(
    "ledgers",
    [
        [LATER + ROW],
        [ROW, LATER],
        [ROW + LATER + LATER],
        [struct.pack("<qq", 1000, -1)],
        [ROW + struct.pack("<dd", np.nan, -1)],
        [ROW + struct.pack("<dd", 1, -np.inf)],
    ],
)
def test_damage_is_refused(ledgers):
    with pytest.raises(ValueError, match="impossible times"):
        ledger.unpack(ledgers)


def test_beliefs_are_the_same_however_the_rows_were_split():
    random = np.random.default_rng(0)
    old = clicked(evenly(5000, 2 * HOUR), 0.1, random.uniform(9, 11, 5000) * MINUTE)
    times, delays = clicked(evenly(5000, 10 * MINUTE, 9 * MINUTE), 0.1, random.uniform(9, 11, 5000) * MINUTE)
    whole = stored({"old": old, "new": (times, delays)})
    parts = (
        stored({"old": old, "new": (times[:2000], delays[:2000])}),
        stored({"old": (old[0][:0], old[1][:0]), "new": (times[2000:], delays[2000:])}),
    )
    split = whole._replace(ledger=b"".join(part.ledger for part in parts))
    assert len(split.ledger) > len(whole.ledger)
    assert learn(evidence(split)).exposure == pytest.approx(learn(evidence(whole)).exposure, rel=1e-9)
