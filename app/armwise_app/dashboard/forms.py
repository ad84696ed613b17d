"""The pages with forms: signing in, a new campaign, its settings, and confirming a reset or a delete."""

from collections.abc import Mapping
from typing import Any

from markupsafe import Markup

from armwise.schema.campaign import GOALS, POLICIES, Campaign
from armwise.schema.limits import MAX_NAME_LENGTH
from armwise_app.charts import figure, tag
from armwise_app.dashboard.frame import campaign_heading
from armwise_app.dashboard.visit import Visit, address
from armwise_app.dashboard.widgets import hidden, named, prose
from armwise_app.http.admin import HOW_TO_TURN_ON
from armwise_app.steering.known import Known
from armwise_app.steering.wording import DEFAULTS, TYPED, as_text, from_text

_FIELDS = {
    "goal": "Goal",
    "features": "Features",
    "holdout": "Holdout",
    "min_share": "Least share",
    "window": "Click window",
    "conversion_window": "Conversion window",
    "policy": "Policy",
    "keep": "Keep",
    "click_lag": "Click lag",
    "half_life": "Half-life",
    "prior": "Prior",
}
_CHOICES = {"goal": GOALS, "policy": POLICIES}
_EXAMPLES = {"DURATION": "90s, 1h or 7d", "SHARE": "0.1 or 10%", "A,B": "device,country", "ALPHA,BETA": "1,99"}
_LOSSES = {
    "reset": "It forgets all that it has learned, and its reports start again from nothing. Its settings stay.",
    "delete": "Ads stop being chosen for it, and its counts, reports, settings and history are removed.",
}


def control(visit: Visit, *fields: object, **attributes: object) -> Markup:
    """A form that changes a campaign. It is sent to the page that it is on, so that page can show it again."""
    key = visit.admin.form_key(visit.operator) if visit.operator else visit.form.get("key")
    return tag("form", hidden(key=key), *fields, method="post", action=visit.here(), **attributes)


def why_read_only(visit: Visit) -> Markup | None:
    if visit.operator:
        return None
    if not visit.admin.enabled:
        return tag("p", prose(f"This dashboard only reads. To steer from it, {HOW_TO_TURN_ON}."), class_="hint")
    # After a refused form, signing in must not take the operator away from what they typed.
    link = tag("a", "Sign in", href=address("sign-in", back=visit.here()), target="_blank" if visit.form else None)
    return tag("p", link, " with the admin token to change campaigns.", class_="hint")


def field(label: str, name: str, element: Markup, about: str = "") -> Markup:
    """`element` has `name` as its id."""
    return tag("div", tag("label", label, for_=name), element, tag("small", about) if about else None, class_="field")


def text_input(name: str, value: str, **attributes: object) -> Markup:
    return tag("input", id=name, name=name, value=value, autocapitalize="none", spellcheck="false", **attributes)


def select(name: str, value: str, choices: tuple[str, ...]) -> Markup:
    options = (tag("option", choice, selected="" if choice == value else None) for choice in choices)
    return tag("select", *options, id=name, name=name)


def arms_field(visit: Visit, label: str) -> Markup:
    box = tag("textarea", visit.form.get("arms", ""), id="arms-to-add", name="arms", rows=3, spellcheck="false")
    return field(label, "arms-to-add", box, "One name a line.")


def typed_arms(form: Mapping[str, str]) -> list[str]:
    return [line.strip() for line in form.get("arms", "").splitlines() if line.strip()]


def typed_settings(form: Mapping[str, str]) -> dict[str, Any]:
    """Only those that the operator has edited. An empty field is the default."""
    return {key: from_text(key, text.strip() or "none") for key, text in _edits(form).items()}


def sign_in_page(visit: Visit) -> Markup:
    if not visit.admin.enabled:
        return tag("h1", "Steering is off") + (why_read_only(visit) or "")
    name = text_input("by", visit.form.get("by", ""), required="", maxlength=MAX_NAME_LENGTH, autocomplete="username")
    token = text_input("token", "", type="password", required="", autocomplete="current-password")
    fields = field("Your name", "by", name, "A campaign's history shows it."), field("Admin token", "token", token)
    form = tag("form", *fields, tag("button", "Sign in", class_="primary"), method="post", class_="narrow")
    return tag("h1", "Sign in") + figure("To change campaigns", form)


def new_campaign_page(visit: Visit) -> Markup:
    name = text_input("campaign", visit.form.get("campaign", ""), required="", maxlength=MAX_NAME_LENGTH)
    first = field("Name", "campaign", name, "What your ad servers will ask for."), arms_field(visit, "Arms")
    form = _settings_form(visit, _texts(DEFAULTS), "Create campaign", *first)
    heading = tag("a", "All campaigns", href="./", class_="back") + tag("h1", "New campaign")
    return heading + (why_read_only(visit) or "") + figure("Settings", form)


def settings_page(visit: Visit, known: Known | None) -> Markup:
    """Without `known`, as while Redis is away, the form is shown again as it was sent."""
    current = _texts(known.settings.model_dump(mode="json")) if known else _shown(visit.form)
    revision = hidden(revision=known.revision if known else visit.form.get("revision"))
    links = (tag("a", f"{loss.title()}…", href=address(loss, name=visit.name), class_="button") for loss in _LOSSES)
    return Markup().join(
        [
            campaign_heading(visit),
            why_read_only(visit) or "",
            figure("Settings", _settings_form(visit, current, "Save", revision), note="Changing them forgets nothing."),
            figure("Start over", tag("p", *links, class_="buttons"), note="Both ask first.") if visit.operator else "",
        ]
    )


def confirmation_page(visit: Visit, known: Known) -> Markup:
    """Asks before a reset or a delete, whichever the page is named after."""
    verb = visit.page.title()
    cancel = tag("a", "Cancel", href=address("settings", name=visit.name), class_="button")
    buttons = tag("p", tag("button", f"{verb} campaign", class_="danger"), cancel, class_="buttons")
    return campaign_heading(visit) + figure(
        tag("span", f"{verb} ", named(visit.name), "?"),
        why_read_only(visit) or control(visit, hidden(revision=known.revision), buttons),
        note=f"{_LOSSES[visit.page]} This cannot be undone.",
    )


def _settings_form(visit: Visit, current: Mapping[str, str], verb: str, *first: Markup) -> Markup:
    """The form carries what it showed, so that only edits are saved, and only edits are kept after an error."""
    edits, shown, fields = _edits(visit.form), _shown(visit.form), []
    for key, label in _FIELDS.items():
        value, about = edits.get(key, current.get(key, "")), Campaign.model_fields[key].description or ""
        about += f" Such as {_EXAMPLES[TYPED[key]]}." if TYPED[key] in _EXAMPLES else ""
        if key in shown and shown[key] != current.get(key):
            about += f" Someone else has just changed this from {shown[key] or 'none'} to {current[key] or 'none'}."
        element = select(key, value, _CHOICES[key]) if key in _CHOICES else text_input(key, value, placeholder="none")
        fields.append(field(label, key, element, about))
    inputs = tag("div", *first, *fields, class_="fields"), tag("button", verb, class_="primary")
    disabled = None if visit.operator or visit.form else ""
    return control(
        visit,
        hidden(**{f"was-{key}": text for key, text in current.items()}),
        tag("fieldset", *inputs, disabled=disabled),
    )


def _texts(settings: Mapping[str, Any]) -> dict[str, str]:
    return {key: "" if settings[key] in (None, []) else as_text(settings[key]) for key in _FIELDS}


def _shown(form: Mapping[str, str]) -> dict[str, str]:
    return {key: form[f"was-{key}"] for key in _FIELDS if f"was-{key}" in form}


def _edits(form: Mapping[str, str]) -> dict[str, str]:
    return {key: form[key] for key in _FIELDS if key in form and form[key] != form.get(f"was-{key}")}
