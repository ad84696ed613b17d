"""Takes the dashboard's forms. A change that goes through leads on to a page; one that fails shows its form again."""

from hmac import compare_digest
from typing import Any
from urllib.parse import unquote

import msgspec
from starlette.responses import RedirectResponse, Response

from armwise.errors import ArmwiseError
from armwise.sdk.checks import checked_name
from armwise.sdk.errors import UnknownCampaign
from armwise_app.dashboard.forms import typed_arms, typed_settings
from armwise_app.dashboard.pages import Pages
from armwise_app.dashboard.visit import MESSAGE_COOKIE, Visit, address
from armwise_app.http.admin import SESSION_SECONDS
from armwise_app.http.replies import status_of
from armwise_app.steering.actions import AnyAction
from armwise_app.steering.changes import Conflict, Steering

FORM_PAGES = ("campaign", "settings", "reset", "delete", "new")

_ALWAYS_SAFE = ("pause", "stop", "add")  # these undo nobody's work, so they go through from a page of any age
_MESSAGE_SECONDS, _MESSAGE_LENGTH = 30, 300
_STALE = "Someone else changed this campaign after you opened the page, so nothing was done. Check it, and try again."


def steer(pages: Pages, steering: Steering, visit: Visit) -> Response:
    if not _is_from_operator(visit):
        visit.error = "Nothing was changed: you are not signed in with the admin token, or your session has ended."
        return pages.show(visit, 403)
    try:
        action = _action(visit)
        message = steering.perform(action).message
    except ArmwiseError as error:
        if isinstance(error, UnknownCampaign) and visit.page == "delete":  # as when the form is sent twice
            return _with_message(visit, "./", f"Campaign {visit.name} is deleted.")
        visit.error = str(error)
        if isinstance(error, Conflict):
            visit.error = "A campaign with that name exists already." if visit.page == "new" else _STALE
        return pages.show(visit, status_of(error))
    to = "./" if visit.page == "delete" else address("campaign", name=action.campaign)
    if visit.page == "campaign":
        to = visit.here() + ("" if visit.form.get("do") in ("stop", "start") else "#arms")
    return _with_message(visit, to, message)


def sign_in(pages: Pages, visit: Visit) -> Response:
    try:
        name = checked_name(visit.form.get("by", "").strip(), "your name")
    except ArmwiseError as error:
        visit.error = str(error).capitalize()
        return pages.show(visit, 422)
    if not visit.admin.accepts(visit.form.get("token", "").strip().encode()):
        visit.error = "That is not the admin token. The token that only opens the dashboard cannot change campaigns."
        return pages.show(visit, 403)
    back = visit.query.get("back", "")
    response = RedirectResponse(back if back.startswith("./") and "/" not in back[2:] else "./", 303)
    session = visit.admin.signed("session", name, SESSION_SECONDS)
    _set_cookie(visit, response, visit.admin.session_cookie, session, SESSION_SECONDS)
    return response


def sign_out(visit: Visit) -> Response:
    response = RedirectResponse("./", 303)
    if _is_from_operator(visit):
        response.delete_cookie(visit.admin.session_cookie)
    return response


def _is_from_operator(visit: Visit) -> bool:
    operator, key = visit.operator, visit.form.get("key", "").encode()
    return operator is not None and compare_digest(key, visit.admin.form_key(operator).encode())


def _action(visit: Visit) -> AnyAction:
    form, fields = visit.form, dict[str, Any](action=visit.page, campaign=visit.name)
    if visit.page == "new":
        name = checked_name(form.get("campaign", "").strip(), "the campaign's name")
        fields |= {"action": "create", "campaign": name, "settings": {"arms": typed_arms(form)} | typed_settings(form)}
    elif visit.page == "settings":
        fields |= {"action": "set", "settings": typed_settings(form)}
    elif visit.page == "campaign":
        verb, _, arm = unquote(form.get("do", "")).partition(":")
        if verb not in (*_ALWAYS_SAFE, "resume", "pin", "unpin", "start"):
            raise ArmwiseError("the form asks for nothing that this page can do")
        fields["action"] = verb
        if verb == "pin":
            fields["arm"] = arm
        elif verb in ("add", "pause", "resume"):
            fields["arms"] = [checked_name(name, "an arm's name") for name in ([arm] if arm else typed_arms(form))]
            if not fields["arms"]:
                raise ArmwiseError("name at least one arm")
    revision = None if fields["action"] in _ALWAYS_SAFE else form.get("revision", 0)
    try:
        action: AnyAction = msgspec.convert(
            fields | {"by": visit.operator, "if_revision": revision}, AnyAction, strict=False
        )
    except msgspec.ValidationError as error:
        raise ArmwiseError(f"the form cannot be used: {error}") from None
    return action


def _with_message(visit: Visit, to: str, message: str) -> Response:
    response = RedirectResponse(to, 303)
    if len(message) > _MESSAGE_LENGTH:  # a cookie holds 4 kB; the end says whether the change is in force
        message = f"{message[: _MESSAGE_LENGTH // 2]}…{message[-_MESSAGE_LENGTH // 2 :]}"
    signed = visit.admin.signed("message", message, _MESSAGE_SECONDS)
    _set_cookie(visit, response, MESSAGE_COOKIE, signed, _MESSAGE_SECONDS)
    return response


def _set_cookie(visit: Visit, response: Response, name: str, value: str, seconds: int) -> None:
    secure = visit.request.headers.get("origin", "").startswith("https:")  # TLS ends at a proxy
    response.set_cookie(name, value, seconds, secure=secure, httponly=True, samesite="lax")
