"""The manifests fit Kubernetes' schemas, and ask armwise only for what it has."""

from importlib import import_module
from pathlib import Path

import pytest
import yaml
from kubernetes_validate import validate
from kubernetes_validate.utils import latest_version

from armwise.config.settings import Settings
from armwise_app.http.guard import PROBES

FOLDER = Path(__file__).parents[2] / "deploy" / "kubernetes"
MANIFESTS = [path for path in sorted(FOLDER.glob("*.yml")) if path.name != "kustomization.yml"]
RESOURCES = [resource for path in MANIFESTS for resource in yaml.safe_load_all(path.read_text())]


@pytest.mark.parametrize("version", ["1.28", latest_version()])
def test_each_resource_fits_its_schema(version):
    kinds = [validate(resource, version, strict=True) and resource["kind"] for resource in RESOURCES]
    assert kinds.count("Deployment") == 3


@pytest.mark.parametrize("name", ["consumer", "serve", "bridge"])
def test_each_command_takes_its_flags_and_is_probed_where_it_listens(name):
    (pod,) = (
        each["spec"]["template"]
        for each in RESOURCES
        if each["kind"] == "Deployment" and each["metadata"]["name"] == f"armwise-{name}"
    )
    (container,) = pod["spec"]["containers"]
    command, *arguments = container["args"]
    options = getattr(import_module(f"armwise_app.commands.{command}"), command).make_context(command, arguments).params
    (port,) = container["ports"]
    assert port["containerPort"] == options.get("metrics_port", options.get("port"))
    for probe in (value for key, value in container.items() if key.endswith("Probe")):
        target = probe.get("httpGet") or probe["tcpSocket"]
        assert target["port"] == port["name"] and target.get("path") in (None, *PROBES)


def test_the_settings_are_armwises():
    (settings,) = (each["data"] for each in RESOURCES if each["kind"] == "ConfigMap")
    assert Settings(**{key.removeprefix("ARMWISE_").lower(): value for key, value in settings.items()}).partitions == 12
