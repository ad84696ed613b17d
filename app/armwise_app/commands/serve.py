import os
import secrets
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import click

from armwise.adapters.kafka import KafkaLog
from armwise.adapters.redis import RedisStore
from armwise.config.settings import Settings
from armwise.errors import ArmwiseError
from armwise.files.output import writing
from armwise_app.http.app import application
from armwise_app.http.guard import is_loopback
from armwise_app.http.server import listen, run
from armwise_app.options import with_settings
from armwise_app.service import start_service


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="Any but loopback needs a token.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 takes a free one.")
@click.option(
    "--token-file",
    type=click.Path(dir_okay=False, path_type=Path),
    envvar="ARMWISE_TOKEN_FILE",
    help="Holds the token, unless ARMWISE_TOKEN does. A missing file is made, with a random token. "
    "[env: ARMWISE_TOKEN_FILE]",
)
@click.option(
    "--admin-token-file",
    type=click.Path(dir_okay=False, path_type=Path),
    envvar="ARMWISE_ADMIN_TOKEN_FILE",
    help="The same for ARMWISE_ADMIN_TOKEN, without which nothing over HTTP changes a campaign. "
    "[env: ARMWISE_ADMIN_TOKEN_FILE]",
)
@with_settings
def serve(settings: Settings, host: str, port: int, token_file: Path | None, admin_token_file: Path | None) -> None:
    """Serve decisions, the dashboard and metrics over HTTP.

    With a token, programs send `Authorization: Bearer TOKEN`, and a browser asks for it as the password.
    """
    token, admin_token = _token("ARMWISE_TOKEN", token_file), _token("ARMWISE_ADMIN_TOKEN", admin_token_file)
    if token and token == admin_token:
        raise ArmwiseError("the admin token is the same as the token, so every ad server could steer; give it its own")
    if token is None and not is_loopback(host):
        raise ArmwiseError(f"--host {host} can be reached by others; set ARMWISE_TOKEN, or pass --token-file PATH")
    with (
        listen(host, port) as listener,
        closing(KafkaLog(settings)) as log,
        closing(RedisStore(settings)) as store,
        application(log, store, settings.namespace, token, admin_token) as app,
    ):
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        click.echo(f"Serving {address}" + (" (in a browser, the token is the password)" if token else ""), err=True)
        start_service()  # handles the signal that ends `run`, so that buffered impressions are still sent
        run(app, listener)


def _token(variable: str, path: Path | None) -> str | None:
    return os.getenv(variable, "").strip() or (_token_in(path) if path else None)


def _token_in(path: Path) -> str:
    with writing(path), suppress(FileExistsError), open(path, "x", opener=partial(os.open, mode=0o600)) as file:
        print(secrets.token_urlsafe(32), file=file)
        click.echo(f"Wrote a new token to {path}", err=True)
    if not (token := path.read_text(encoding="utf-8", errors="replace").strip()):
        raise ArmwiseError(f"{path}: the token is empty; delete the file to have a random one made")
    return token
