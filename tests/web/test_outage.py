"""The server while its own Kafka and Redis are frozen or absent."""

import json
from concurrent.futures import ThreadPoolExecutor

from armwise.config.settings import Settings
from tests.commands import Armwise
from tests.servers import Broker, Redis, free_port, wait_until
from tests.web.serving import serving


def test_decisions_go_on_and_clicks_are_not_acknowledged():
    with (
        Broker() as broker,
        Redis() as redis,
        Armwise(Settings(kafka=broker.address, redis_url=redis.url, partitions=1)) as armwise,
    ):
        armwise("campaign", "create", "suv", "--arms", "A,B", check=True)
        armwise("consume", "--drain", check=True)
        with serving(armwise) as server, ThreadPoolExecutor(1) as pool:

            def choose():
                return server.post("/v1/choose", json={"campaign": "suv"}).raise_for_status().json()

            clicked = {"campaign": "suv", "id": choose()["id"]}
            broker.freeze()
            click = pool.submit(server.post, "/v1/click", json=clicked)
            wait_until(lambda: "Kafka cannot be reached" in server.get("/").raise_for_status().text)
            assert server.get("/campaign?name=suv").status_code == 200
            assert click.result().status_code == 503 and "safe to send again" in click.result().text

            redis.freeze()
            page = pool.submit(server.get, "/")
            assert not any(choose()["fallback"] for _ in range(100))
            assert page.result().status_code == 503 and "Cannot read Redis" in page.result().text
            assert server.get("/readyz").status_code == 200

            broker.thaw()
            redis.thaw()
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
