"""The routes that take events. They refuse the log's other records, such as changes of settings."""

import asyncio
from contextlib import suppress

from fastapi import FastAPI, Request, Response
from msgspec import Struct
from msgspec.json import Decoder

from armwise import ArmwiseError, Client, NoSnapshot
from armwise.schema.events import Click, Conversion, Outcome, Retraction
from armwise.storage.view import View
from armwise_app.http.bodies import JSON, NDJSON, media_type, read, read_events, read_json
from armwise_app.http.intake import Intake, unconfirmed
from armwise_app.http.lines import Features, lines_of
from armwise_app.http.openapi import OpenApi
from armwise_app.http.replies import reply
from armwise_app.http.requests import DESCRIBED_EVENTS, Clicked, Converted, Retracted, Shown
from armwise_app.steering.known import known_campaigns

_CLICKED, _CONVERTED, _RETRACTED = Decoder(Clicked), Decoder(Converted), Decoder(Retracted)


class Accepted(Struct):
    """How many events Kafka now has. A consumer counts them a moment later."""

    accepted: int


def add_events(app: FastAPI, api: OpenApi, client: Client, view: View, intake: Intake) -> None:
    async def accept(outcome: Outcome) -> Response:
        await intake.append(lines_of({"body": outcome}, {}))
        return reply(Accepted(1))

    @app.post("/v1/click", **api.route(Accepted, {JSON: Clicked}, errors=[503]))
    async def click(request: Request) -> Response:
        """Report a click. The answer comes once Kafka has it."""
        body = await read_json(request, _CLICKED)
        return await accept(Click(body.campaign, body.id, body.ts))

    @app.post("/v1/conversion", **api.route(Accepted, {JSON: Converted}, errors=[503]))
    async def conversion(request: Request) -> Response:
        """Report a conversion. The answer comes once Kafka has it."""
        body = await read_json(request, _CONVERTED)
        return await accept(Conversion(body.campaign, body.id, body.ts, body.order, body.value))

    @app.post("/v1/retraction", **api.route(Accepted, {JSON: Retracted}, errors=[503]))
    async def retraction(request: Request) -> Response:
        """Take back an impression, a click or a conversion. The answer comes once Kafka has it."""
        body = await read_json(request, _RETRACTED)
        return await accept(Retraction(body.campaign, body.id, body.of, body.ts, body.order))

    @app.post("/v1/events", **api.route(Accepted, {JSON: DESCRIBED_EVENTS, NDJSON: str}, errors=[503]))
    async def events(request: Request) -> Response:
        """Report events of any kind, as an array or one to a line. The answer comes once Kafka has them all."""
        form = media_type(request, JSON, NDJSON)
        reported = await asyncio.to_thread(read_events, await read(request), form)
        with_context = {event.campaign for event in reported.values() if isinstance(event, Shown) and event.context}
        lines = await asyncio.to_thread(lambda: lines_of(reported, _features(client, view, with_context)))
        await intake.append(lines)
        return reply(Accepted(len(lines)))


def _features(client: Client, view: View, campaigns: set[str]) -> Features:
    """Each campaign's features, or Unavailable: a context must neither be lost nor be logged unfiltered.

    Without a model they come from Redis, which also has the settings that no consumer has applied yet.
    """
    for campaign in campaigns:
        client.is_ready(campaign)  # starts them all loading, so that there is only one wait
    features = {}
    for campaign in campaigns:
        with suppress(NoSnapshot):
            features[campaign] = client.features(campaign)
    if without_model := campaigns - features.keys():
        try:
            features |= {name: known.settings.features for name, known in known_campaigns(view, without_model).items()}
        except ArmwiseError as error:
            raise unconfirmed(f"the features of campaign {min(without_model)!r} are not known: {error}") from None
    return features
