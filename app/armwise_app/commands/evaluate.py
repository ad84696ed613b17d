import math
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from textwrap import fill

import click
import numpy as np

from armwise.config.settings import Settings
from armwise.errors import ArmwiseError
from armwise.learning.beliefs import Beliefs, learn
from armwise.schema.campaign import GOALS, Goal
from armwise.storage.view import View
from armwise_app.formats import rate
from armwise_app.log_options import print_notes, with_layout
from armwise_app.options import json_option, with_settings
from armwise_app.terminal import print_json, print_table
from armwise_producer.evaluation import report as evaluation
from armwise_producer.evaluation.estimate import FEW_ROWS, Doubt, PolicyEstimate
from armwise_producer.evaluation.report import CAMPAIGN, LEARNERS, Evaluation
from armwise_producer.evaluation.rewards import Reward, in_one_slot, with_known_reward
from armwise_producer.logs.decisions import read_decisions
from armwise_producer.logs.layout import Layout, LogTable

_MOST_ROWS = 50
_DOUBTS: dict[Doubt, str] = {
    "few rows": f"the estimate rests on under {FEW_ROWS} effective rows. A replay that short gets no interval.",
    "rare arms": (
        "the log lacks coverage. It seldom showed arms that the policy uses, so a few rows carry the estimate. "
        "A campaign's holdout or min_share prevents this."
    ),
    "weights off": (
        "the weights do not average 1, so trust SNIPS over IPS. The log lacks coverage for part of its time, "
        "or its propensities are not those that were used. A replay of it gets no interval."
    ),
    "arms missing": (
        "the log lacks coverage. The policy uses arms that it never showed. The estimates leave those out, "
        "and the interval is widened, or withheld if they get over a tenth of the traffic."
    ),
}


@click.command()
@click.argument("log", type=click.Path(path_type=Path))
@click.option(
    "--policy",
    "policies",
    multiple=True,
    metavar="POLICY",
    help=f"uniform, arm:NAME, campaign:NAME, {', '.join(LEARNERS)}; repeatable. [default: uniform and each arm]",
)
@click.option("--goal", type=click.Choice(GOALS), help="What to judge by.  [default: a campaign's goal, or clicks]")
@click.option(
    "--with-bids/--without-bids",
    default=None,
    help="Multiply what each row earned by its bid.  [default: with --bid, or for a campaign on a log with bids]",
)
@with_layout(
    propensity="The probability with which the arm was chosen.",
    eligible="The arms to choose from, in JSON.",
    bid="What one unit of the goal paid for the arm shown.",
)
@click.option("--clip", type=click.FloatRange(min=1), metavar="MAX", help="Cap 1 / propensity, which adds bias.")
@click.option("--seed", type=click.IntRange(min=0), default=0, metavar="N", help="For replaying a learning policy.")
@json_option
@with_settings
def evaluate(
    settings: Settings,
    log: Path,
    policies: Sequence[str],
    goal: Goal | None,
    with_bids: bool | None,
    layout: Layout,
    clip: float | None,
    seed: int,
    as_json: bool,
) -> None:
    """Estimate what a policy would have earned for each impression of the traffic in LOG.

    LOG is CSV, TSV, gzip, JSON Lines, Parquet or xlsx, with a row for each impression. What `armwise export`
    writes needs no options. Only campaign:NAME, a live campaign's current probabilities, needs a server.

    \b
    IPS        inverse-propensity estimate: unbiased, but noisy where propensities are small
    SNIPS      self-normalised estimate: the one to quote
    Effective  how many rows of the policy's own traffic would tell as much
    """
    if clip is not None and math.isnan(clip):
        raise ArmwiseError("--clip needs a number of 1 or more")
    campaigns = {
        name: _beliefs(settings, name.removeprefix(CAMPAIGN)) for name in policies if name.startswith(CAMPAIGN)
    }
    notes: list[str] = []
    learners = LEARNERS.keys() & set(policies)
    judged = [beliefs.evidence.campaigns[0] for beliefs in campaigns.values()]
    table = LogTable(log, layout, notes)
    decisions = read_decisions(table, timed=bool(learners), features=[name for one in judged for name in one.features])
    if with_bids is None:
        has_bids = decisions.bid is not None and not np.isnan(decisions.bid).all()
        with_bids = has_bids and (bool(judged) or "bid" in layout.columns)
    reward = Reward(goal or (judged[0].goal if judged else "clicks"), with_bids)
    decisions = with_known_reward(in_one_slot(decisions, notes) if table.exported else decisions, reward, notes)
    if learners and (decisions.time is None or decisions.delay is None):
        notes.append(f"{log}: without the times of impressions and clicks, a replay takes every click to come at once")
    if clip is not None:
        notes.append("with --clip, the estimates are biased, and the intervals hold only if no arm's rate changed")
    print_notes(notes)
    report = evaluation.evaluate(decisions, policies, campaigns=campaigns, reward=reward, clip=clip, seed=seed)
    if as_json:
        print_json(
            vars(report) | {"policies": {name: _json(one) for name, one in report.policies.items()}, "notes": notes}
        )
    else:
        _print(report, _amount if reward.is_money else rate)


def _beliefs(settings: Settings, campaign: str) -> Beliefs:
    from armwise.adapters.redis import RedisStore  # only here, as most runs need no server

    with closing(RedisStore(settings)) as store:
        evidence = View(store).snapshot([campaign]).evidence
    if not evidence.live.any():
        raise ArmwiseError(f"there is no campaign {campaign!r} with a live arm; see `armwise campaign list`")
    as_if_running = evidence.campaigns[0].model_copy(update={"stopped": False})
    return learn(replace(evidence, campaigns=[as_if_running]))


def _json(estimate: PolicyEstimate) -> dict[str, object]:
    return {
        "ips": estimate.ips,
        "snips": estimate.snips,
        "interval": estimate.interval(),
        "effective_sample_size": estimate.effective_rows,
        "rows": estimate.rows,
        "warnings": [f"{doubt}: {_DOUBTS[doubt]}" for doubt in estimate.doubts],
    }


def _amount(value: float) -> str:
    return np.format_float_positional(value, precision=3, fractional=False, trim="-")


def _print(report: Evaluation, figure: Callable[[float], str]) -> None:
    what = "Rate" if report.reward == "clicks" else f"{report.reward.capitalize()} per impression"
    click.echo(
        f"Rows: {report.rows:,}  Clicks: {report.clicks:,}  {what} as logged: {figure(report.earned / report.rows)}\n"
    )
    shown = list(report.policies.items())
    if len(shown) > _MOST_ROWS:
        shown.sort(key=lambda item: (item[0] not in ("uniform", report.best), -item[1].effective_rows))
        del shown[_MOST_ROWS:]
    print_table(
        ["Policy", "IPS", "SNIPS", "95% interval", "Rows", "Effective", "Doubts"],
        [
            [
                name,
                *("-" if value is None else figure(value) for value in (estimate.ips, estimate.snips)),
                " to ".join(map(figure, estimate.interval() or ())) or "none",
                estimate.rows,
                round(estimate.effective_rows),
                ", ".join(estimate.doubts),
            ]
            for name, estimate in shown
        ],
    )
    if hidden := len(report.policies) - len(shown):
        click.echo(f"and {hidden:,} more, which --json lists")
    doubts = {doubt for _, estimate in shown for doubt in estimate.doubts}
    remarks = [f"{doubt.capitalize()}: {text}" for doubt, text in _DOUBTS.items() if doubt in doubts]
    click.echo("\n" + "\n".join([*(fill(remark, 110, subsequent_indent="  ") for remark in remarks), report.verdict]))
