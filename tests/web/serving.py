"""A running `armwise serve`, and ways to put events through it."""

from contextlib import closing, contextmanager, suppress

import httpx

from armwise.schema.events import encode, pack
from tests.servers import free_port, wait_until

ADMIN_TOKEN = "an-admin-token"
ODD_NAMES = ["<script>alert(1)</script>", "a/b", "{x}", "..", "日本", 'a "b" & c?d=e#f%20+', "two\nlines"]


class Server(httpx.Client):
    def __init__(self, process, port):
        super().__init__(base_url=f"http://127.0.0.1:{port}", timeout=30, trust_env=False)
        self.process, self.port, self.url = process, port, f"http://127.0.0.1:{port}"

    def answers(self, path):
        assert self.process.poll() is None, "the server has exited"
        with suppress(httpx.TransportError):
            return self.get(path).is_success

    def status(self, **query):
        return self.get("/v1/status", params=query).raise_for_status().json()

    def counted(self, received):
        """The status, once that many events have been counted."""
        wait_until(lambda: self.status()["events"]["received"] >= received, f"{received} events to be counted")
        return self.status()

    def steer(self, action, campaign, **fields):
        body = {"action": action, "campaign": campaign, **fields}
        return self.post("/v1/campaign", json=body, headers={"Authorization": f"Bearer {ADMIN_TOKEN}"})

    def campaign(self, name):
        return self.get("/v1/campaign", params={"campaign": name}).raise_for_status().json()

    def report(self, *events):
        """Send events, and return the status once they are counted."""
        before = self.status()["events"]["received"]
        assert self.post("/v1/events", json=events).json() == {"accepted": len(events)}
        return self.counted(before + len(events))


@contextmanager
def serving(armwise, *arguments, until="/readyz", **options):
    port = free_port()
    with Server(armwise.start("serve", "--port", port, *arguments, **options), port) as server:
        wait_until(lambda: server.answers(until), "the server to start")
        yield server


def send(log, events):
    """Append events, or lines of bytes, to the first partition."""
    log.ensure_topics()
    with closing(log.publisher()) as publisher:
        for value in pack(event if isinstance(event, bytes) else encode(event) for event in events):
            publisher.send(log.topics.events, value, partition=0).result()


def impression(campaign, id, arm="A", **fields):
    return {"type": "impression", "campaign": campaign, "id": str(id), "arm": arm, **fields}


def click(campaign, id, **fields):
    return {"type": "click", "campaign": campaign, "id": str(id), **fields}
