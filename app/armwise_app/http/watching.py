"""The routes that say how things stand: status, reports, metrics and the probes."""

import asyncio
from typing import Annotated

from fastapi import FastAPI, Query, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from starlette.responses import PlainTextResponse

from armwise import ArmwiseError, Unavailable, UnknownCampaign
from armwise.sdk.checks import checked_name
from armwise.storage.view import View
from armwise_app.http.openapi import OpenApi
from armwise_app.http.replies import reply
from armwise_app.monitoring.monitor import Health, Monitor
from armwise_app.reports.delivery import Document, delivery
from armwise_app.reports.periods import Periods
from armwise_app.status import Status, status, status_by
from armwise_app.status.segments import UnknownFeature


def add_probes(app: FastAPI, api: OpenApi, monitor: Monitor) -> None:
    @app.get("/healthz", responses={200: api.response("Alive.", dict[str, bool])}, openapi_extra={"security": []})
    async def health() -> Response:
        """Answer, and do nothing else."""
        return reply({"alive": True})

    ready, not_ready = api.response("Ready.", Health), api.response("Not ready yet.", Health)

    @app.get("/readyz", responses={200: ready, 503: not_ready}, openapi_extra={"security": []})
    async def readiness() -> Response:
        """Say whether this server should be given traffic."""
        return reply(monitor.health, 200 if monitor.health.ready else 503)


def add_reports(app: FastAPI, api: OpenApi, view: View, registry: CollectorRegistry) -> None:
    one_at_a_time = asyncio.Lock()  # a report on every campaign can take hundreds of megabytes

    def report(names: list[str] | None, by: str | None = None) -> Response:
        try:
            return reply(status_by(view, names[0], by) if names and by else status(view, names))
        except (UnknownCampaign, UnknownFeature):
            raise
        except ArmwiseError as error:  # whatever is wrong with Redis, it is not the caller's mistake
            raise Unavailable(str(error)) from error

    @app.get("/v1/status", name="status", **api.route(Status, errors=[404, 422, 503]))
    async def show_status(campaign: str | None = None, by: str | None = None) -> Response:
        """What `armwise status --json` prints, for all campaigns or for one, and `by` one of its features."""
        if campaign is not None:
            return await asyncio.to_thread(report, [checked_name(campaign, "campaign")], by)
        if by is not None:
            raise ArmwiseError("by: name a campaign too")
        async with one_at_a_time:
            return await asyncio.to_thread(report, None)

    @app.get("/v1/report", name="report", **api.route(Document, errors=[404, 422, 503]))
    def show_report(
        campaign: str,
        first: Annotated[str | None, Query(alias="from")] = None,
        last: Annotated[str | None, Query(alias="to")] = None,
        timezone: str | None = None,
        by: str = "day",
    ) -> Response:
        """What `armwise report --json` prints."""
        found = delivery(view, checked_name(campaign, "campaign"), Periods.parse(first, last, timezone, by))
        return Response(found.as_json(), media_type="application/json")

    @app.get("/metrics", response_class=PlainTextResponse)
    def metrics() -> Response:
        """Metrics for Prometheus."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)
