"""The server while its own Kafka and Redis are frozen or absent."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

from armwise.config.settings import Settings
from tests.commands import Armwise
from tests.servers import Broker, Redis, free_port, wait_until
from tests.web.browsing import press, sign_in, watched_page
from tests.web.serving import ADMIN_TOKEN, serving


def test_decisions_go_on_and_each_page_names_the_server_that_is_away(browser):
    with (
        Broker() as broker,
        Redis() as redis,
        Armwise(Settings(kafka=broker.address, redis_url=redis.url, partitions=1)) as armwise,
    ):
        armwise("campaign", "create", "suv", "--arms", "A,B,C", check=True)
        armwise("consume", "--drain", check=True)
        with (
            serving(armwise, env={"ARMWISE_ADMIN_TOKEN": ADMIN_TOKEN}) as server,
            watched_page(browser, server) as page,
            ThreadPoolExecutor(2) as pool,
        ):

            def choose():
                return server.post("/v1/choose", json={"campaign": "suv"}).raise_for_status().json()

            health = page.locator("#health")
            sign_in(page)
            page.goto("/campaign?name=suv")
            expect(health).to_contain_text("No consumer is running")
            press(page, "Pause C")
            expect(page.get_by_text("In force at the ad servers")).to_contain_text("pause C")
            press(page, "Pin A")
            expect(page.get_by_text("Not in force until")).to_contain_text("pin: A")

            redis.call("CONFIG", "SET", "maxmemory", "1")
            expect(health).to_contain_text("out of memory")
            assert "out of memory" in armwise("status", check=True).stdout
            redis.call("CONFIG", "SET", "maxmemory", "0")

            clicked = {"campaign": "suv", "id": choose()["id"]}
            broker.freeze()
            click = pool.submit(server.post, "/v1/click", json=clicked)
            status = pool.submit(armwise, "status", check=True)
            expect(health).to_contain_text("Kafka cannot be reached")
            expect(health).not_to_contain_text(re.compile("No consumer|Live|Cannot read Redis"))
            assert "Kafka cannot be reached" in status.result().stdout
            assert click.result().status_code == 503 and "safe to send again" in click.result().text

            redis.freeze()
            assert not any(choose()["fallback"] for _ in range(100))
            expect(health).to_contain_text(re.compile("Cannot read Redis.*Kafka cannot be reached"))
            expect(page.locator("#content.stale h1")).to_have_text("suv")
            assert server.get("/readyz").status_code == 200

            broker.thaw()
            expect(health).not_to_contain_text("Kafka cannot be reached")
            redis.thaw()
            assert "Kafka cannot be reached" not in server.get("/").raise_for_status().text
            wait_until(lambda: server.post("/v1/click", json=clicked).is_success)
            choose()
            server.process.terminate()  # with that last impression still buffered
            assert server.process.wait(30) == 0

        armwise("consume", "--drain", check=True)
        events = json.loads(armwise("status", "--json", check=True).stdout)["events"]
        assert (events["impressions"], events["clicks"]) == (102, 1)


def test_it_starts_without_the_servers_and_is_not_ready():
    settings = Settings(kafka=f"127.0.0.1:{free_port()}", redis_url=f"redis://:hunter2@127.0.0.1:{free_port()}")
    with Armwise(settings) as armwise, serving(armwise, until="/healthz") as server:
        answers = [server.get("/readyz"), server.get("/v1/status"), server.post("/v1/choose", json={"campaign": "suv"})]
        assert [answer.status_code for answer in answers] == [503] * 3
        assert "armwise_redis_up 0.0" in server.get("/metrics").text
        assert not any("hunter2" in answer.text for answer in [*answers, server.get("/")])
