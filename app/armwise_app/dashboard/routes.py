"""The dashboard's addresses."""

import asyncio
import re
from urllib.parse import parse_qsl

from fastapi import FastAPI, Request, Response
from starlette.responses import RedirectResponse

from armwise.errors import ArmwiseError
from armwise_app.dashboard import controls
from armwise_app.dashboard.pages import PAGES, Pages
from armwise_app.dashboard.report import asked_for
from armwise_app.dashboard.visit import address
from armwise_app.http.bodies import read
from armwise_app.reports.delivery import delivery
from armwise_app.steering.changes import Steering


def add_dashboard(app: FastAPI, pages: Pages, steering: Steering) -> None:
    def show(request: Request) -> Response:
        return pages.show(pages.visit(request))

    def answer(request: Request, body: bytes) -> Response:
        visit = pages.visit(request)
        visit.form = dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))
        if visit.page == "sign-in":
            return controls.sign_in(pages, visit)
        return controls.sign_out(visit) if visit.page == "sign-out" else controls.steer(pages, steering, visit)

    async def submit(request: Request) -> Response:
        return await asyncio.to_thread(answer, request, await read(request))

    for page in PAGES:
        app.get(f"/{page}", include_in_schema=False)(show)
    for page in (*controls.FORM_PAGES, "sign-in", "sign-out"):
        app.post(f"/{page}", include_in_schema=False)(submit)

    @app.get("/report.csv", include_in_schema=False)
    def download(request: Request) -> Response:
        visit = pages.visit(request)
        try:
            found = delivery(pages.view, visit.name, asked := asked_for(visit))
        except ArmwiseError:  # the page has the form, and says what is wrong
            return RedirectResponse(address("report", **visit.query), 303)
        name = re.sub(r"[^A-Za-z0-9]+", "-", f"{visit.name[:60]} {asked.first} {asked.last}").strip("-")
        headers = {"Content-Disposition": f'attachment; filename="{name}.csv"', "X-Content-Type-Options": "nosniff"}
        return Response(found.as_csv().encode("utf-8-sig"), 200, headers, "text/csv")  # Excel needs the mark
