"""The routes that choose. They never wait for Kafka, and for Redis only briefly, at a campaign's first use."""

from collections.abc import Callable, Sequence
from typing import Any

from fastapi import FastAPI, Request, Response
from msgspec import Struct
from msgspec.json import Decoder

from armwise import ArmwiseError, Client, Decision
from armwise.schema.events import encode
from armwise_app.http.bodies import JSON, read_json
from armwise_app.http.meter import Meter
from armwise_app.http.openapi import OpenApi
from armwise_app.http.replies import reply
from armwise_app.http.requests import Choose, ChooseMany, Rank

_MAX_ELIGIBLE_BYTES = 20_000_000  # over all of a request's decisions, since each impression repeats the list

_CHOOSE, _CHOOSE_MANY, _RANK = Decoder(Choose), Decoder(ChooseMany), Decoder(Rank)


class Choice(Struct, gc=False, omit_defaults=True):
    """A decision. If it was not logged, add `"type": "impression"` and send it to /v1/events when the ad is shown."""

    campaign: str
    id: str
    arm: str
    propensity: float | None
    holdout: bool
    fallback: bool
    position: int | None = None
    bid: float | None = None

    # Only where it was not logged.
    eligible: tuple[str, ...] | None = None
    context: dict[str, str] | None = None
    above: tuple[str, ...] | None = None

    @classmethod
    def of(cls, d: Decision, logged: bool) -> "Choice":
        choice = cls(d.campaign, d.id, d.arm, d.propensity, d.holdout, d.fallback, d.position, d.bid)
        if not logged:
            choice.eligible, choice.context, choice.above = d.eligible, d.context, d.above
        return choice


class Choices(Struct):
    decisions: list[Choice]


def add_decisions(app: FastAPI, api: OpenApi, client: Client, meter: Meter) -> None:
    @app.post("/v1/choose", **api.route(Choice, {JSON: Choose}, errors=[404, 409, 503]))
    async def choose(request: Request) -> Response:
        """Choose an arm, and log its impression in the background."""
        ask = await read_json(request, _CHOOSE)
        await client.ready(ask.campaign)
        decision = client.choose(ask.campaign, id=ask.id, **_options(ask))
        choice = Choice.of(decision, ask.log)
        meter.decided(choice.fallback)
        return reply(choice)

    @app.post("/v1/choose-many", **api.route(Choices, {JSON: ChooseMany}, errors=[404, 409, 503]))
    async def choose_many(request: Request) -> Response:
        """Make `count` decisions, as that many calls of /v1/choose would."""
        return await several(client.choose_many, await read_json(request, _CHOOSE_MANY))

    @app.post("/v1/rank", **api.route(Choices, {JSON: Rank}, errors=[404, 409, 503]))
    async def rank(request: Request) -> Response:
        """Fill `count` slots with distinct arms, best slot first. There are fewer decisions if the arms run out."""
        return await several(client.rank, await read_json(request, _RANK))

    async def several(decide: Callable[..., Sequence[Decision]], ask: ChooseMany | Rank) -> Response:
        if ask.count > (most := _MAX_ELIGIBLE_BYTES // len(encode(ask.eligible or list(ask.bids or ())))):
            raise ArmwiseError(f"body.count: with so many eligible arms, ask for at most {most:,} at a time")
        await client.ready(ask.campaign)
        made = decide(ask.campaign, ask.count, ids=ask.ids, **_options(ask))
        meter.decided(made[0].fallback, len(made))
        return reply(Choices([Choice.of(decision, ask.log) for decision in made]))


def _options(ask: Choose | ChooseMany | Rank) -> dict[str, Any]:
    """The keywords that every way of choosing takes."""
    return {
        "eligible": ask.eligible,
        "context": ask.context,
        "bids": ask.bids,
        "fallback": ask.fallback,
        "ts": ask.ts,
        "log": ask.log,
    }
