from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import click

from armwise.adapters.kafka import KafkaLog
from armwise.adapters.redis import RedisStore
from armwise.config.settings import Settings
from armwise_app.options import with_settings
from armwise_consumer.tools import export as decisions


@click.command()
@click.argument("campaign")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@with_settings
def export(settings: Settings, campaign: str, file: Path) -> None:
    """Write CAMPAIGN's decisions and their clicks to FILE (.csv or .parquet), for `armwise evaluate`.

    It holds the decisions since the last reset that Kafka still has, and whose clicks have had time to arrive. The
    columns are id, time, arm, propensity, eligible (a JSON list, where the arms were restricted), holdout, click and
    delay (seconds).
    """
    with closing(KafkaLog(settings)) as log, closing(RedisStore(settings)) as store:
        exported = decisions.export(log, store, campaign, file)
    click.echo(f"Decisions written to {file}: {exported.decisions:,}")
    click.echo(f"Left out because their window is still open: {exported.still_open:,}")
    if exported.awaiting_clicks:
        click.echo(
            f"Left out because their clicks may still be on the way: {exported.awaiting_clicks:,}. "
            f"{_latest_click(exported.click_clock)}. They are written once later clicks come, "
            "or else `window` + `keep` after they arrived."
        )
    if exported.before_reset:
        click.echo(f"Left out because the campaign was reset after them: {exported.before_reset:,}")
    if exported.without_propensity:
        click.echo(f"Written with no propensity, since their events had none: {exported.without_propensity:,}")
    if exported.trimmed:
        click.echo(
            "Kafka has dropped the start of the log, and the decisions in it. "
            "Today's window was assumed up to the first change of it that Kafka still has."
        )
    if exported.unforwarded:
        click.echo(
            f"Records on other partitions that no consumer has read: {exported.unforwarded:,}. If any of this "
            "campaign's events are among them, they are missing: run `armwise consume --drain` and export again."
        )


def _latest_click(clock: int) -> str:
    if not clock:
        return "The campaign has had no click"
    return f"The latest click is from {datetime.fromtimestamp(clock / 1000, UTC):%Y-%m-%d %H:%M:%S} UTC"
