"""Puts the routes together, and turns every error into a `Problem`."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from armwise import ArmwiseError, Client
from armwise.storage.log import Log
from armwise.storage.store import Store
from armwise.storage.view import View
from armwise_app.dashboard.pages import Pages
from armwise_app.dashboard.routes import add_dashboard
from armwise_app.http.admin import Admin
from armwise_app.http.decisions import add_decisions
from armwise_app.http.events import add_events
from armwise_app.http.guard import Guard
from armwise_app.http.intake import Intake
from armwise_app.http.meter import Meter, Stopwatch
from armwise_app.http.openapi import OpenApi
from armwise_app.http.replies import problem, status_of
from armwise_app.http.steering import add_steering
from armwise_app.http.watching import add_probes, add_reports
from armwise_app.monitoring.metrics import registry_of
from armwise_app.monitoring.monitor import Monitor
from armwise_app.steering.changes import Steering


@contextmanager
def application(
    log: Log, store: Store, namespace: str, token: str | None, admin_token: str | None = None
) -> Iterator[ASGIApp]:
    """The whole server. Leaving the block sends the impressions that are still buffered."""
    app = FastAPI(
        title="armwise",
        version=version("armwise"),
        summary="Chooses which ad to show, and learns from impressions and late clicks.",
        docs_url=None,  # both of these pages load scripts from other sites
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={ArmwiseError: _refused, HTTPException: _unroutable, RequestValidationError: _bad_query},
    )
    view, api, steering, admin = View(store), OpenApi(), Steering(log, store), Admin(admin_token)
    with (
        Client(log=log, store=store) as client,
        closing(Intake(log)) as intake,
        closing(Monitor(log, store)) as monitor,
    ):
        meter, registry = Meter(client), registry_of(log, store)
        registry.register(meter)
        add_decisions(app, api, client, meter)  # routes are tried in order, so the busiest come first
        add_probes(app, api, monitor)
        add_events(app, api, client, view, intake)
        add_reports(app, api, view, registry)
        add_steering(app, api, steering, admin)
        add_dashboard(app, Pages(view, monitor, admin, namespace), steering)
        api.complete(app.openapi(), needs_token=token is not None)
        yield Stopwatch(Guard(app, token, admin_token), registry)


async def _refused(request: Request, error: ArmwiseError) -> Response:
    return problem(status_of(error), str(error))


async def _unroutable(request: Request, error: HTTPException) -> Response:
    advice = "; /openapi.json lists the routes" if error.status_code in (404, 405) else ""
    return problem(error.status_code, error.detail + advice, error.headers)


async def _bad_query(request: Request, error: RequestValidationError) -> Response:
    first = error.errors()[0]
    return problem(422, f"{first['loc'][-1]}: {first['msg']}")
