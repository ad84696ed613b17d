"""Apache Kafka's jars, fetched with Maven the first time."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.servers.process import program

VERSION = os.getenv("ARMWISE_TEST_KAFKA_VERSION", "4.4.0")
OLDEST = "2.8.2"

_DEPENDENCY = "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
_POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>local</groupId><artifactId>kafka</artifactId><version>0</version><dependencies>{}</dependencies></project>"""


def kafka_jars(version=VERSION):
    artifacts = [
        ("org.apache.kafka", "kafka_2.13", version),
        ("org.apache.kafka", "kafka-tools", version),
        ("org.slf4j", "slf4j-simple", "1.7.36"),
    ]
    folder = Path(os.getenv("XDG_CACHE_HOME") or Path.home() / ".cache", "kafka-jars", version)
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as work:
            Path(work, "pom.xml").write_text(_POM.format("".join(_DEPENDENCY.format(*a) for a in artifacts)))
            goal = ["dependency:copy-dependencies", "-DoutputDirectory=libs", "-DincludeScope=runtime"]
            subprocess.run([program("mvn"), "-q", "-B", *goal], cwd=work, stdout=sys.stderr, check=True)
            Path(work, "libs").rename(folder)
    return folder
