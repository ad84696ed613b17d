"""Ways to use the dashboard in a browser."""

from contextlib import contextmanager

from playwright.sync_api import expect

from tests.web.serving import ADMIN_TOKEN

expect.set_options(timeout=30_000)


@contextmanager
def watched_page(browser, server, **options):
    """A page that fails its test on a script error, a dialog, a breach of its policy, or a request to another site."""
    page, faults = browser.new_page(base_url=server.url, **options), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog))
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    page.on("request", lambda request: request.url.startswith(server.url) or faults.append(request.url))
    yield page
    page.close()
    assert not faults


def sign_in(page, token=ADMIN_TOKEN):
    page.goto("/sign-in")
    page.get_by_label("Your name").fill("ops")
    page.get_by_label("Admin token").fill(token)
    press(page, "Sign in")


def press(page, button):
    """Press a button that sends a form, and wait for the answer."""
    with page.expect_navigation():
        page.get_by_role("button", name=button, exact=True).click()


def tile(page, label):
    return page.locator(".stats > div", has=page.get_by_text(label, exact=True)).locator("dd")
