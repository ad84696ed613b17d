"""The routes that read and change a campaign's settings."""

import asyncio

from fastapi import FastAPI, Request, Response
from msgspec.json import Decoder

from armwise.sdk.checks import checked_name
from armwise_app.http.admin import Admin
from armwise_app.http.bodies import JSON, read_json
from armwise_app.http.openapi import OpenApi
from armwise_app.http.replies import reply
from armwise_app.steering.actions import AnyAction, Create, Set
from armwise_app.steering.changes import Receipt, Steering
from armwise_app.steering.state import CampaignState, campaign_state
from armwise_app.steering.wording import DEFAULTS, TYPED

_ACTION: Decoder[AnyAction] = Decoder(AnyAction)


def add_steering(app: FastAPI, api: OpenApi, steering: Steering, admin: Admin) -> None:
    @app.get("/v1/campaign", **api.route(CampaignState, errors=[404, 422, 503]))
    def show_campaign(campaign: str) -> Response:
        """A campaign's settings, revision and history."""
        return reply(campaign_state(steering.view, checked_name(campaign, "campaign")))

    @app.post("/v1/campaign", **api.route(Receipt, {JSON: AnyAction}, errors=[404, 409, 503]))
    async def change_campaign(request: Request) -> Response:
        """Create or change a campaign. This needs the admin token."""
        presenter = admin.require_token(request)
        action = await read_json(request, _ACTION)
        action.by = action.by or presenter
        if isinstance(action, Create | Set):
            action.settings = {key: _or_default(key, value) for key, value in action.settings.items()}
        return reply(await asyncio.to_thread(steering.perform, action))


def _or_default(key: str, value: object) -> object:
    """Null or "none" restores a setting's default, as `none` does on the command line."""
    is_none = value is None or (isinstance(value, str) and value.strip().lower() == "none")
    return DEFAULTS[key] if is_none and key in TYPED else value
