import stat

import pytest
from playwright.sync_api import expect

from tests.web.serving import serving

TOKEN = "a-token-for-tests"
CLICK = {"campaign": "suv", "id": "a"}


@pytest.fixture(scope="module")
def open_server(commands):
    with serving(commands, env={"ARMWISE_TOKEN": ""}) as server:
        yield server


@pytest.fixture(scope="module")
def locked(commands):
    with serving(commands, env={"ARMWISE_TOKEN": TOKEN}) as server:
        yield server


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),
        ({"Host": "localhost:8000", "Origin": "http://localhost:3000"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 403),
        ({"Host": "rebound.example", "Origin": "http://rebound.example", "Sec-Fetch-Site": "same-origin"}, 403),
        ({"Host": "localhost.other.example"}, 403),
        ({"Host": "[oops"}, 403),
    ],
)
def test_other_websites_cannot_drive_it(open_server, headers, status):
    assert open_server.post("/v1/click", json=CLICK, headers=headers).status_code == status


def test_a_link_to_the_dashboard_works_and_a_frame_does_not(open_server):
    def visit(kind):
        return open_server.get("/", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": kind}).status_code

    assert (visit("document"), visit("iframe"), visit("script")) == (200, 403, 403)


@pytest.mark.parametrize("path", ["/", "/campaign?name=x", "/v1/status", "/metrics", "/openapi.json", "/healthz/x"])
def test_all_but_the_probes_needs_the_token(locked, path):
    for wrong in ("", "Bearer", "Bearer wrong", f"Bearer {TOKEN}x", "Basic !", "Basic YTpi", TOKEN):
        assert locked.get(path, headers={"Authorization": wrong}).status_code == 401
    assert locked.get(path, headers={"Authorization": f"Bearer {TOKEN}"}).status_code in (200, 404)


def test_with_the_token_any_host_will_do_but_no_other_website(locked):
    def send(**headers):
        return locked.post("/v1/click", json=CLICK, auth=("anyone", TOKEN), headers=headers).status_code

    assert (send(Host="serve:8000"), send(Origin="https://other.example")) == (200, 403)
    assert locked.post("/v1/click", json=CLICK).status_code == 401


def test_a_browser_gives_the_token_as_a_password_and_stays_live(locked, browser):
    page = browser.new_page(http_credentials={"username": "anyone", "password": TOKEN})
    page.goto(locked.url)
    with page.expect_response(lambda response: response.request.resource_type == "fetch" and response.ok):
        assert page.inner_text("h1") == "Overview"
    page.set_extra_http_headers({"Authorization": "Bearer the-token-of-yesterday"})
    page.route("**/*", lambda route: route.fulfill(response=route.fetch()))  # so that the browser cannot try again
    expect(page.locator("#stale")).to_contain_text("no longer accepts your token")


def test_a_refused_sign_in_gets_a_page(locked):
    refused = locked.get("/", headers={"Accept": "text/html"})
    assert refused.status_code == 401 and "<h1>Not signed in</h1>" in refused.text


def test_off_loopback_it_will_not_start_without_a_token(commands):
    refused = commands("serve", "--host", "192.0.2.1", "--port", 0)  # no machine has this address to listen on
    assert refused.returncode == 1 and "set ARMWISE_TOKEN" in refused.stderr


def test_a_busy_port_is_one_line(commands, open_server):
    (line,) = commands("serve", "--port", open_server.port).stderr.splitlines()
    assert line.startswith(f"armwise: cannot listen on 127.0.0.1:{open_server.port}")


def test_a_missing_token_file_is_made_private(commands, tmp_path):
    with serving(commands, "--token-file", file := tmp_path / "token") as server:
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        assert server.get("/v1/status").status_code == 401
        assert server.get("/v1/status", auth=("", file.read_text().strip())).status_code == 200
