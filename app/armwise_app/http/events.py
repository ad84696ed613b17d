"""The routes that take impressions and clicks, and nothing else that the log can hold."""

import asyncio

from fastapi import FastAPI, Request, Response
from msgspec import Struct
from msgspec.json import Decoder

from armwise.schema.events import Click
from armwise_app.http.bodies import JSON, NDJSON, Clicked, Event, event_lines, line_of, media_type, read, read_json
from armwise_app.http.intake import Intake
from armwise_app.http.replies import reply
from armwise_app.http.schema import Schema

_CLICKED = Decoder(Clicked)


class Accepted(Struct):
    """How many events Kafka now has. A consumer counts them a moment later."""

    accepted: int


def add_events(app: FastAPI, schema: Schema, intake: Intake) -> None:
    @app.post("/v1/click", **schema.route(Accepted, {JSON: Clicked}, errors=[503]))
    async def click(request: Request) -> Response:
        """Report a click. The answer comes once Kafka has it."""
        clicked = await read_json(request, _CLICKED)
        await intake.append([line_of(Click(clicked.campaign, clicked.id, clicked.ts), "body")])
        return reply(Accepted(1))

    @app.post("/v1/events", **schema.route(Accepted, {JSON: list[Event], NDJSON: str}, errors=[503]))
    async def events(request: Request) -> Response:
        """Report impressions and clicks, as an array or one to a line. The answer comes once Kafka has them all."""
        form = media_type(request, JSON, NDJSON)
        lines = await asyncio.to_thread(event_lines, await read(request), form)
        await intake.append(lines)
        return reply(Accepted(len(lines)))
