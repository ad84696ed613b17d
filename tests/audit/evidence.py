"""What learning reads, by names in place of numbers, so that two logs can be compared."""

from collections import defaultdict

import pytest

from armwise.storage.view import View


def evidence_of(world):
    """Each campaign's settings, clocks and rows; and the rows' moments, which are exact only to rounding."""
    view = View(world.store)
    snapshot = view.snapshot(view.summaries())
    evidence, exact, moments = snapshot.evidence, defaultdict(lambda: (0, 0)), defaultdict(float)
    for index, name in enumerate(snapshot.names):
        clocks = evidence.clocks._replace(log_time=evidence.clocks.first)  # the log's own clock is no evidence
        exact[name] = evidence.campaigns[index], [clock[index] for clock in clocks]
    sized = evidence.click_delays, evidence.conversion_delays, evidence.order_values
    for table, rows in enumerate([*evidence.by_arm, *evidence.by_cell, *sized]):
        for arm, context, source, start, end, count, sums, squares, value in zip(*map(list, rows), strict=True):
            names = snapshot.names[evidence.owner[arm]], evidence.arms[arm], _context(evidence, context)
            key, width = (*names, table, int(source), int(start), int(end)), int(end - start + 1)
            exact[key] = exact[key][0] + int(count), exact[key][1] + int(value)
            moments[key, "mean"] += sums / count / width
            moments[key, "mean square"] += squares / count / width**2
    return dict(exact), dict(moments)


def assert_same_evidence(world, other):
    (exact, moments), (other_exact, other_moments) = evidence_of(world), evidence_of(other)
    assert exact == other_exact
    assert moments == pytest.approx(other_moments, abs=1e-6)


def _context(evidence, number):
    if number < 0:
        return None
    values = [evidence.values.names[value] if value >= 0 else None for value in evidence.contexts.values[number]]
    return int(evidence.contexts.position[number]), int(evidence.contexts.eligible[number]), *values
