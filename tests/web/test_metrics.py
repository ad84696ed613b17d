import re
from pathlib import Path

import httpx
import yaml
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from armwise.schema.events import BridgeReport
from armwise_app.monitoring.metrics import PipelineCollector, registry_of, serve_metrics
from tests.servers import free_port, wait_until
from tests.web.serving import click, impression, send

ALERTS = Path(__file__).parents[2] / "deploy/alerts.yml"


def samples(text):
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def values(text):
    return {(sample.name, *sample.labels.values()): sample.value for sample in samples(text)}


def test_metrics_count_and_carry_no_name_from_a_caller(server):
    server.report(impression("secret", 1, "secret"), impression("secret", 1, "secret"), click("secret", 2))
    server.post("/v1/choose-many", json={"campaign": "secret", "count": 3, "log": False})
    server.get("/secret?secret")
    text = server.get("/metrics").text
    found = values(text)
    assert "secret" not in text
    assert found["armwise_events_total", "impressions"] == found["armwise_events_total", "duplicate"] == 1
    assert found["armwise_waiting_clicks",] == found["armwise_open_impressions",] == 1
    assert found["armwise_decisions_total", "policy"] == 3
    assert found["armwise_http_request_seconds_count", "other", "404"] == 1


def test_the_example_alerts_use_only_series_that_exist(server):
    found = samples(server.get("/metrics").text)
    (group,) = yaml.safe_load(ALERTS.read_text())["groups"]
    for rule in group["rules"]:
        used = re.findall(r"(armwise_\w+)(?:\{(.*?)\})?", rule["expr"])
        assert used
        for name, selector in used:
            labels = dict(re.findall(r'(\w+)="(.*?)"', selector))
            assert any(sample.name == name and labels.items() <= sample.labels.items() for sample in found), name


def test_the_bridges_rejects_are_counted(embedded):
    send(embedded.log, [BridgeReport(skipped=2, rejected=7)])
    embedded.settle()
    found = values(generate_latest(registry_of(embedded.log, embedded.store)).decode())
    assert (found["armwise_bridged_total", "rejected"], found["armwise_problem", "bridge"]) == (7, 1)
    assert found["armwise_problem", "kafka"] == 0


def test_a_consumers_endpoint_shows_lag(log, store):
    log.ensure_topics()
    publisher = log.publisher()
    for _ in range(3):
        publisher.send(log.topics.events, b"unread", partition=1).result()
    publisher.close()
    serve_metrics(PipelineCollector(log, store), "127.0.0.1", port := free_port())
    wait_until(
        lambda: values(httpx.get(f"http://127.0.0.1:{port}", trust_env=False).text)["armwise_lag_records", "1"] == 3
    )
