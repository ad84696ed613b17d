import sys
import time
from contextlib import closing
from pathlib import Path

import click

from armwise import Client
from armwise.adapters.kafka import KafkaLog
from armwise.adapters.redis import RedisStore
from armwise.config.settings import Settings
from armwise.schema.campaign import POLICIES, PolicyName
from armwise.schema.events import now_ms
from armwise.sdk.checks import checked_name
from armwise.storage.view import View
from armwise_app.options import json_option, with_settings
from armwise_app.playing import load_matrix, playing_options, tell
from armwise_app.progress import with_progress
from armwise_app.service import start_service
from armwise_app.status import MOST_ROWS, print_status, status
from armwise_app.terminal import print_json
from armwise_producer.replay import Plan, RunningConsumer, play, play_live, prepare


@click.command()
@click.option("--campaign", required=True, metavar="NAME", help="The campaign to play. It is created if need be.")
@click.option(
    "--policy", type=click.Choice(POLICIES), help="[default: the campaign's own; delayed-thompson for a new one]"
)
@playing_options
@click.option("--lockstep", is_flag=True, help="Wait until each round is counted before playing the next.")
@click.option("--rate", type=click.IntRange(1, 100_000), metavar="N", help="Play N rounds a second, in real time.")
@click.option("--loop", is_flag=True, help="Start again after the last row. With --rate alone, play until stopped.")
@click.option("--reset", is_flag=True, help="First forget what the campaign has learned.")
@json_option
@with_settings
def replay(
    settings: Settings,
    dataset: Path | None,
    campaign: str,
    policy: PolicyName | None,
    rounds: int | None,
    delay: int,
    click_batch: int,
    seed: int | None,
    lockstep: bool,
    rate: int | None,
    loop: bool,
    reset: bool,
    as_json: bool,
) -> None:
    """Play the ad server against DATASET, through Kafka, a running consumer and Redis.

    DATASET has a row for each user and a column for each ad, with 1 where that user would click that ad. Each round
    chooses an ad for the next user from what has been learned so far, and publishes the impression and any click.
    """
    if rate and lockstep:
        raise click.UsageError("--rate follows the clock and --lockstep the consumer; choose one")
    if loop and not (rate or rounds):
        raise click.UsageError("--loop needs --rounds to end it, or --rate to pace it")
    checked_name(campaign, "--campaign")
    matrix = load_matrix(dataset, rounds, loop=loop)
    endless = loop and not rounds
    total = None if endless else rounds or matrix.rows
    plan = Plan(campaign, matrix, total or sys.maxsize, policy, delay, click_batch, rate or 1)

    with closing(KafkaLog(settings)) as log, closing(RedisStore(settings)) as store:
        view = View(store)
        consumer = RunningConsumer(log, view, tell)
        consumer.catch_up()
        tell(*matrix.notes, *prepare(log, store, plan, consumer.wait, reset=reset, resume=endless))

        started = time.monotonic()
        with Client(log=log, store=store, seed=seed, background=bool(rate)) as client:
            stop = start_service() if rate else None
            if stop:
                steps = play_live(client, plan, stop)
            else:
                steps = play(client, plan, consumer.wait, end_ms=now_ms(), lockstep=lockstep)
            played = sum(len(step.chosen) for step in with_progress(steps, "Playing", total))
            if stop and stop.is_set():
                tell(f"Stopped after {played:,} rounds.")
                return
            consumer.wait(client.flush())
        seconds = time.monotonic() - started
        tell(f"Played {played:,} rounds in {seconds:.1f} s, {played / seconds:,.0f} a second.")
        report = status(view, [campaign])
    if as_json:
        print_json(report)
    else:
        print_status(report, MOST_ROWS)
