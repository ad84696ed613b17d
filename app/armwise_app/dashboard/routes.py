"""The dashboard's addresses. A name travels in the query, where `a/b` and `..` are text like any other."""

from typing import Annotated

from fastapi import FastAPI, Query
from markupsafe import Markup
from starlette.responses import HTMLResponse

from armwise.errors import ArmwiseError
from armwise.storage.view import View
from armwise_app.charts import tag
from armwise_app.dashboard.campaign import campaign_page
from armwise_app.dashboard.frame import framed, notices
from armwise_app.dashboard.overview import overview
from armwise_app.monitoring.monitor import Monitor
from armwise_app.monitoring.pipeline import Pipeline

PageNumber = Annotated[int, Query(ge=1)]


def add_dashboard(app: FastAPI, view: View, monitor: Monitor, namespace: str) -> None:
    def trouble(title: str, explanation: Markup, status: int) -> HTMLResponse:
        return framed(title, namespace, tag("h1", title) + explanation, status)

    @app.get("/", include_in_schema=False)
    def show_overview(q: str = "", page: PageNumber = 1) -> HTMLResponse:
        try:
            content = overview(Pipeline.of(view.heads()), monitor.health.lag, view.summaries(), q, page)
        except ArmwiseError as error:
            return trouble("Cannot read Redis", notices([str(error)]), 503)
        return framed("Overview", namespace, content)

    @app.get("/campaign", include_in_schema=False)
    def show_campaign(name: str = "", page: PageNumber = 1) -> HTMLResponse:
        try:
            snapshot, pipeline = view.snapshot([name]), Pipeline.of(view.heads())
        except ArmwiseError as error:
            return trouble("Cannot read Redis", notices([str(error)]), 503)
        if not snapshot.names:
            back = tag("a", "See all campaigns.", href="./")
            return trouble("No such campaign", tag("p", f"“{name}” will appear here once it is counted. ", back), 404)
        return framed(name, namespace, campaign_page(snapshot, pipeline.stoppages(), page))
