"""Runs the consumer's join over one campaign's part of the log."""

import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from armwise.arrays import Ints
from armwise.errors import ArmwiseError
from armwise.schema.events import Configure
from armwise.storage import cells, layout
from armwise.storage.counts import Measure
from armwise.storage.layout import Head
from armwise.storage.log import Records
from armwise.storage.view import View
from armwise_consumer.ingest.batch import Batch
from armwise_consumer.ingest.decode import LineDecoder
from armwise_consumer.ingest.lines import Lines
from armwise_consumer.ingest.rejects import Rejects
from armwise_consumer.join.campaign import CampaignState
from armwise_consumer.join.join import Join
from armwise_consumer.join.observer import Observer
from armwise_consumer.join.saved import SavedPartition
from armwise_consumer.join.table import CELL
from armwise_consumer.tools.export.decisions import DecisionTables
from armwise_consumer.tools.export.eligible import EligibleArms
from armwise_consumer.tools.export.segments import SegmentFiles


class Replay(Observer):
    """`decisions` are those since the campaign's last reset."""

    def __init__(self, name: str, topic: str, head: Head, folder: Path) -> None:
        self._name, self._topic, self.head, self._folder = name, topic, head, folder
        self._rejects = Rejects(head)
        self._decoder = LineDecoder(head, self._rejects)
        self._segments = SegmentFiles(folder)
        self._join = Join(SavedPartition(head), self._rejects, self._segments.read, observer=self)
        self._eligible = EligibleArms()
        self._generation = cells.NO_GENERATION
        self.decisions = DecisionTables(folder, self._eligible)
        self.before_reset = 0

    @property
    def campaign(self) -> CampaignState | None:
        return self._join.registry.by_name.get(self._name)

    def start_at(self, log_time: int, view: View) -> None:
        """The records before that time are gone, so work out its settings from today's and the campaign's history."""
        if not (about := view.about([self._name]).get(self._name)):
            return
        settings: dict[str, Any] = layout.read_settings(bytes(about.settings)).model_dump(mode="json")
        since = [change for change in view.history(self._name) if change.time > log_time]
        if any(change.action == "create" for change in since):
            return
        earlier = dict(settings)
        for key, (before, after) in (item for change in reversed(since) for item in change.settings.items()):
            if key in ("arms", "paused"):  # the history names only the arms that left the list, and those that joined
                before = [arm for arm in earlier[key] if arm not in after] + [a for a in before if a in about.arms]
            earlier[key] = before
        for guess in settings, earlier:  # today's stay if the history is too abridged to give valid ones
            with suppress(ArmwiseError):
                self._join.controls.apply(Configure(self._name, guess), 0)
        if self.campaign and (summary := view.summaries([self._name]).get(self._name)):
            self.campaign.summary.revision = summary.revision - len(since)
        self.steered(0)

    def read(self, records: Records) -> None:
        if not records.values:
            return
        lines = Lines(self._topic, records, self.head.log_time)
        batch = self._decoder.decode(lines)
        batch = batch.where(np.isin(batch.arms, batch.labels.in_campaign(self._name)))
        controls = {row: control for row, control in batch.controls.items() if control.campaign == self._name}
        self._join.apply(replace(batch, controls=controls))
        self.head.log_time = int(lines.log_times[-1])
        while self._join.open.should_seal:
            self._segments.write(self._join.open.seal())
        # Nothing is committed or sent, but taking these frees their memory.
        self._join.waiting.take_unmatched(sys.maxsize)
        self._join.writes()
        self._rejects.take()

    def steered(self, log_time: int) -> None:
        campaign = self.campaign
        if (generation := campaign.generation if campaign else cells.NO_GENERATION) != self._generation:
            self.before_reset += self.decisions.count
            self._generation, self._eligible = generation, self._eligible if campaign else EligibleArms()
            self.decisions = DecisionTables(self._folder, self._eligible)
        if campaign:
            self._eligible.steer(campaign.settings, campaign.arms, log_time)

    def opened(self, batch: Batch, which: Ints, impressions: Ints, log_times: Ints, deadlines: Ints) -> None:
        generations = cells.generation_of(impressions[:, CELL])
        self._generation = int(generations.max(initial=self._generation))  # an impression may have started it
        ours = generations != cells.NO_GENERATION
        self.decisions.add(batch.events(which[ours]), impressions[ours], log_times[ours], deadlines[ours])

    def arrived(self, measure: Measure, impressions: Ints, delays: Ints, log_times: Ints) -> None:
        self.decisions.add_arrivals(measure, impressions, delays, log_times)

    def counted(self, measure: Measure, impressions: Ints, changes: Ints, amounts: Ints) -> None:
        self.decisions.add_changes(measure, impressions, changes, amounts)
