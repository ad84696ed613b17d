"""The expiring table, against a dict."""

import numpy as np

from armwise.adapters.memory import MemoryStore
from armwise_consumer.join.table import ExpiringTable
from armwise_consumer.join.table_storage import SavedTable
from armwise_consumer.recovery.reading import PartitionReader


def test_it_agrees_with_a_dict_through_growth_expiry_and_reloads():
    rng, store = np.random.default_rng(0), MemoryStore()
    table, model = ExpiringTable("t", SavedTable(2)), {}
    for step in range(90):
        keys = rng.integers(-(2**63), 2**63, rng.integers(6000 if step % 5 == 0 else 100))
        keys[:40] >>= 20  # these share two chains
        values, deadlines = rng.integers(2**40, size=len(keys)), step // 3 + rng.integers(1, 9, len(keys))
        table.add(np.column_stack([keys, values]), deadlines)
        model |= dict(zip(keys.tolist(), zip(values.tolist(), deadlines.tolist(), strict=True), strict=True))

        changed = np.array(list(model), np.int64)[step::50].copy()
        table.update(table.find(changed), np.column_stack([changed, np.full(len(changed), step)]))
        model |= {key: (step, model[key][1]) for key in changed.tolist()}

        due = {key: model.pop(key)[0] for key in list(model) if model[key][1] == step // 3}
        assert {key: value for some in table.expire(step // 3) for key, value in some.tolist()} == due
        store.commit(0, None, str(step), table.changes.writes())
        if step % 7 == 0:
            reader = PartitionReader(store, 0)
            chunks = {deadline: reader.items(f"t:{deadline}") for deadline in table.deadlines()}
            stored = SavedTable(2, len(table), chunks, reader.items("t:journal"))
            assert {d: e.tolist() for d, e in stored.entries()} == {d: e.tolist() for d, e in table.saved().entries()}
            table = ExpiringTable("t", stored)

        assert len(table) == len(model)
        assert not table.find(np.array(list(due), np.int64)).any()
        slots = table.find(np.array(list(model), np.int64))
        assert list(zip(table.entries(slots)[:, 1], table.deadlines_of(slots), strict=True)) == list(model.values())
