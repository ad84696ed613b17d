"""The table of open impressions, against a dict."""

import numpy as np
from armwise.storage.ledger import CLICKED

from armwise_consumer.join.table import OpenImpressions


def test_it_agrees_with_a_dict_through_growth_expiry_and_reloads():
    rng = np.random.default_rng(0)
    table, model, redis = OpenImpressions(), {}, {}
    for step in range(60):
        keys = rng.integers(-(2**63), 2**63, rng.integers(6000))
        keys[:40] >>= 40  # these share two chains
        entries, deadlines = rng.integers(2**40, size=len(keys)), step + rng.integers(1, 20, len(keys))
        table.add(keys, entries, deadlines)
        model |= dict(zip(keys.tolist(), zip(entries.tolist(), deadlines.tolist(), strict=True), strict=True))

        clicked = np.array(list(model), np.int64)[step::50]
        table.mark_clicked(table.find(clicked))
        model |= {key: (model[key][0] | CLICKED, model[key][1]) for key in clicked.tolist()}

        due = {key: model.pop(key)[0] for key in list(model) if model[key][1] <= step}
        assert sorted(entry for some in table.expire(step) for entry in some.tolist()) == sorted(due.values())
        for verb, key, chunks in table.changes():
            deadline = int(key.partition(":")[2])
            redis[deadline] = redis.get(deadline, []) + list(chunks) if verb == "RPUSH" else []
        if step % 7 == 0:
            saved = table.saved() if step % 2 else {due: list(chunks) for due, chunks in redis.items() if chunks}
            table = OpenImpressions()
            table.load(saved)

        assert len(table) == len(model)
        assert not table.find(np.array(list(due), np.int64)).any()
        assert table.entries(table.find(np.array(list(model), np.int64))).tolist() == [e for e, _ in model.values()]
