"""Applies control records, which change a campaign: settings, resets, removals and imports."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from armwise.errors import ArmwiseError
from armwise.schema import limits
from armwise.schema.campaign import Campaign
from armwise.schema.context import MISSING, clip_position
from armwise.schema.events import Configure, Control, Delete, ImportedRow, Refit, RemoveArms, Reset, Totals, millionths
from armwise.storage import cells, counts, layout
from armwise.storage.counts import Measure, Rows
from armwise.storage.layout import Change
from armwise_consumer.join.campaign import DEFAULTS, CampaignState
from armwise_consumer.join.cell_numbers import CellNumbers
from armwise_consumer.join.counts import CountWriter
from armwise_consumer.join.registry import NO_CAMPAIGN, CampaignRegistry

_HISTORY_LENGTH = 200
_NAMES_IN_HISTORY = 20


class Controls:
    def __init__(self, registry: CampaignRegistry, cell_numbers: CellNumbers, totals: CountWriter) -> None:
        self._registry, self._cell_numbers, self._counts = registry, cell_numbers, totals
        self.changed_campaigns: set[str] = set()  # the next commit must publish or withdraw their models

    def apply(self, control: Control, log_time: int) -> None:
        """Apply a record whole, or raise ArmwiseError and change nothing."""
        campaign = self._registry.by_name.get(control.campaign)
        match control:
            case Configure():
                self._configure(campaign, control, log_time)
            case Totals() if not (campaign and (control.id in campaign.imports or control.receipt in campaign.imports)):
                self._import(campaign, control, log_time)
            case Reset() if campaign:
                self._reset(campaign, control, log_time)
            case RemoveArms() if campaign:
                self._remove_arms(campaign, control, log_time)
            case Delete() if campaign:
                self._registry.deleted.add(
                    campaign.name, log_time + int(self._registry.columns.lifetime[[campaign.row, NO_CAMPAIGN]].max())
                )
                self._registry.remove(campaign)
                self._cell_numbers.forget()
            case Refit() if campaign:
                pass
            case _:
                return
        self.changed_campaigns.add(control.campaign)

    def _configure(self, campaign: CampaignState | None, change: Configure, log_time: int) -> None:
        old, revision = (campaign.settings, campaign.summary.revision) if campaign else (DEFAULTS, 0)
        if change.if_revision not in (None, revision):
            raise ArmwiseError(f"campaign {change.campaign!r} was changed by somebody else meanwhile")
        new = old.changed(change, list(campaign.arms) if campaign else [])
        action: Literal["configure", "create"] = "configure" if campaign else "create"
        campaign = self._registry.admit(change.campaign, new.arms, declared=True)
        self._registry.configure(campaign, new)
        if new.features != old.features:
            self._cell_numbers.forget()
        if new != old or not revision:
            self._record(campaign, Change(log_time, action, change.by, _differences(old, new)))

    def _reset(self, old: CampaignState, reset: Reset, log_time: int) -> None:
        self._registry.remove(old)
        self._cell_numbers.forget()
        campaign = self._registry.admit(old.name, old.settings.arms, declared=True)
        self._registry.configure(campaign, old.settings)
        campaign.history, campaign.summary.revision = old.history, old.summary.revision
        self._record(campaign, Change(log_time, "reset", reset.by))

    def _remove_arms(self, campaign: CampaignState, removal: RemoveArms, log_time: int) -> None:
        if arms := sorted(set(removal.arms).intersection(campaign.arms).difference(campaign.settings.arms)):
            self._counts.remove_arms(campaign, arms)
            self._cell_numbers.forget()
            self._record(campaign, Change(log_time, "remove", removal.by, detail=", ".join(_first_few(arms))))

    def _import(self, campaign: CampaignState | None, totals: Totals, log_time: int) -> None:
        if campaign and len(campaign.imports) >= limits.MAX_IMPORTS:
            raise ArmwiseError(f"a campaign takes at most {limits.MAX_IMPORTS:,} imports")
        imported = totals.all_rows()
        campaign = self._registry.admit(totals.campaign, [row.arm for row in imported], declared=True)
        campaign.imports.append(totals.receipt)
        self._record(campaign, Change(log_time, "import", totals.by, detail=totals.receipt))

        numbers = [
            (
                self._imported_cell(campaign, row),
                log_time if row.ts is None else min(max(row.ts, limits.EARLIEST_TS), log_time),
                *(row.impressions, row.clicks, row.conversions, millionths(row.revenue)),
            )
            for row in imported
        ]
        cell, time, impressions, clicks, conversions, revenue = np.array(numbers, np.int64).reshape(-1, 6).T
        rows = Rows.joined(
            [
                Rows.of(cell, Measure.IMPRESSIONS, time, impressions),
                Rows.of(cell, Measure.CLICKS, time, clicks),
                Rows.of(cell, Measure.CONVERSIONS, time, conversions, revenue),
            ]
        )
        rows = rows.take(rows.counts > 0)
        self._counts.add(counts.for_cell_and_arm(rows))
        clock = self._registry.columns.bucket_clock
        clock[campaign.row] = time.max(initial=clock[campaign.row])

    def _imported_cell(self, campaign: CampaignState, row: ImportedRow) -> int:
        context = cells.PLAIN_CONTEXT
        if row.context or row.position != 1:
            values = [(feature, row.context.get(feature, MISSING)) for feature in campaign.settings.features]
            context = self._registry.context_number(campaign, clip_position(row.position), 0, values)
        return cells.cell(campaign.generation, campaign.arms[row.arm], context, cells.Source.IMPORT)

    def _record(self, campaign: CampaignState, change: Change) -> None:
        campaign.summary.revision += 1
        campaign.history = [*campaign.history[1 - _HISTORY_LENGTH :], layout.write(change) + b"\n"]
        self._registry.revised.add(campaign)


def _differences(old: Campaign, new: Campaign) -> dict[str, tuple[Any, Any]]:
    before, after = old.model_dump(mode="json"), new.model_dump(mode="json")
    changed = {key: (before[key], after[key]) for key in before if before[key] != after[key]}
    for key in changed.keys() & {"arms", "paused"}:
        was, now = set(before[key]), set(after[key])
        changed[key] = (
            _first_few([a for a in before[key] if a not in now]),
            _first_few([a for a in after[key] if a not in was]),
        )
    return changed


def _first_few(names: Sequence[str]) -> list[str]:
    more = len(names) - _NAMES_IN_HISTORY
    return [*names[:_NAMES_IN_HISTORY], f"and {more:,} more"] if more > 0 else list(names)
