from contextlib import closing
from pathlib import Path

import click

from armwise.adapters.kafka import KafkaLog
from armwise.adapters.redis import RedisStore
from armwise.config.settings import Settings
from armwise_app.formats import moment
from armwise_app.options import with_settings
from armwise_app.progress import progress_line
from armwise_consumer.tools import export as decisions


@click.command()
@click.argument("campaign")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@with_settings
def export(settings: Settings, campaign: str, file: Path) -> None:
    """Write CAMPAIGN's decisions and what they earned to FILE (.csv or .parquet), for `armwise evaluate`.

    It holds the decisions since the last reset that Kafka still has, and whose clicks have had time to arrive. The
    columns are id, time, day, arm, propensity, eligible (a JSON list), holdout, position, bid, click, delay (seconds),
    conversions, revenue, and one for each feature. All are net of retractions. Conversions and revenue are empty until
    the decision's conversion window has closed.
    """
    with closing(KafkaLog(settings)) as log, closing(RedisStore(settings)) as store, progress_line() as progress:
        exported = decisions.export(log, store, campaign, file, progress)
    click.echo(f"Decisions written to {file}: {exported.decisions:,}")
    click.echo(f"Left out because their window is still open: {exported.still_open:,}")
    if exported.awaiting_clicks:
        click.echo(
            f"Left out because their clicks may still be on the way: {exported.awaiting_clicks:,}. "
            f"{_latest_click(exported.click_clock)}. They are written once later clicks come, "
            "or else `window` + `keep` after they arrived."
        )
    if exported.retracted:
        click.echo(f"Left out because they were retracted: {exported.retracted:,}")
    if exported.before_reset:
        click.echo(f"Left out because the campaign was reset after them: {exported.before_reset:,}")
    if exported.without_propensity:
        click.echo(f"Written with no propensity, since their events had none: {exported.without_propensity:,}")
    if exported.sells and exported.awaiting_conversions:
        click.echo(
            f"Written with empty conversions and revenue, since more may still come: {exported.awaiting_conversions:,}"
        )
    if exported.trimmed:
        click.echo("Kafka has dropped the start of the log, and the decisions in it.")
    if exported.unforwarded:
        click.echo(
            f"Records on other partitions that no consumer has read: {exported.unforwarded:,}. If any of this "
            "campaign's events are among them, they are missing: run `armwise consume --drain` and export again."
        )


def _latest_click(clock: int) -> str:
    return f"The latest click is from {moment(clock)}" if clock else "The campaign has had no click"
