from contextlib import closing

import click

from armwise.adapters.kafka import KafkaLog
from armwise.adapters.redis import RedisStore
from armwise.config.settings import Settings
from armwise_app.options import with_settings
from armwise_consumer.recovery import loss


@click.command("accept-loss")
@click.option("--new-cluster", is_flag=True, help="Also move the namespace to this Kafka cluster, from another.")
@with_settings
def accept_loss(settings: Settings, new_cluster: bool) -> None:
    """Carry on past events that Kafka no longer has.

    A consumer stops when the log was trimmed, truncated or recreated under it. This keeps the counts so far, and moves
    on to the first event that is still there. Start the consumers again afterwards.
    """
    with closing(KafkaLog(settings)) as log, closing(RedisStore(settings)) as store:
        causes = loss.accept_loss(log, store, new_cluster=new_cluster)
    click.echo("\n".join(f"Accepted: {cause}." for cause in causes) or "The log has no gap; nothing was changed.")
