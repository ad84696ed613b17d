"""Answers a visit with the page that it names, or with the reason why there is none."""

from dataclasses import dataclass

from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse

from armwise.errors import ArmwiseError
from armwise.storage.view import View
from armwise_app.charts import tag
from armwise_app.dashboard import forms
from armwise_app.dashboard.campaign import campaign_page
from armwise_app.dashboard.frame import framed
from armwise_app.dashboard.history import history_page
from armwise_app.dashboard.overview import overview
from armwise_app.dashboard.report import report_page
from armwise_app.dashboard.visit import Visit
from armwise_app.dashboard.widgets import named, nothing
from armwise_app.http.admin import Admin
from armwise_app.monitoring.monitor import Monitor
from armwise_app.steering.known import Known, known_campaigns
from armwise_app.steering.state import history

PAGES = ("", "campaign", "history", "report", "settings", "reset", "delete", "new", "sign-in")
_LIVE = PAGES[:3]  # the others hold forms, which must stay as they are


@dataclass(frozen=True)
class Pages:
    view: View
    monitor: Monitor
    admin: Admin
    namespace: str

    def visit(self, request: Request) -> Visit:
        return Visit(request, self.namespace, self.admin, self.monitor.observe())

    def show(self, visit: Visit, status: int = 200) -> HTMLResponse:
        live = visit.page in _LIVE
        if visit.request.headers.get("armwise-refresh") == "health":
            return framed(visit, "", Markup(), live=False)
        if visit.page in ("new", "sign-in"):
            content = forms.new_campaign_page(visit) if visit.page == "new" else forms.sign_in_page(visit)
            return framed(visit, visit.page.capitalize(), content, live=live, status=status)
        try:
            if visit.seen.pipeline is not None:
                content, status = self._from_redis(visit, status)
                return framed(visit, visit.name or "Overview", content, live=live, status=status)
        except ArmwiseError as error:
            visit.error = visit.error or str(error)
        if visit.page == "settings" and visit.form:
            return framed(visit, visit.name, forms.settings_page(visit, None), live=live, status=503)
        content = tag("h1", "No figures") + nothing("There is nothing to show until Redis can be read.")
        return framed(visit, "No figures", content, live=live, status=503)

    def _from_redis(self, visit: Visit, status: int) -> tuple[Markup, int]:
        if not visit.page:
            return overview(visit, self.view), status
        if not (known := known_campaigns(self.view, [visit.name]).get(visit.name)):
            back = tag("a", "See all campaigns.", href="./")
            return tag("h1", "No such campaign") + tag("p", named(visit.name), " is not a campaign. ", back), 404
        content = self._about_campaign(visit, known)
        return content, 422 if visit.error and status == 200 else status

    def _about_campaign(self, visit: Visit, known: Known) -> Markup:
        match visit.page:
            case "campaign":
                return campaign_page(visit, self.view, known)
            case "history":
                return history_page(visit, history(self.view, visit.name, known))
            case "report":
                return report_page(visit, self.view)
            case "settings":
                return forms.settings_page(visit, known)
        return forms.confirmation_page(visit, known)
