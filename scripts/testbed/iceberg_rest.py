"""Iceberg's own REST catalog, which is atomic and takes format 3."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from testbed import java
from testbed.process import LOOPBACK, free_ports, running, server_environment, wait_until
from testbed.seaweedfs import answers

ARTIFACTS = [
    "org.apache.iceberg:iceberg-core:1.12.0",
    "org.apache.iceberg:iceberg-core:1.12.0:tests",
    "org.apache.iceberg:iceberg-aws:1.12.0",
    "org.eclipse.jetty.ee10:jetty-ee10-servlet:12.0.21",
    java.SQLITE_DRIVER,
    "org.apache.hadoop:hadoop-client-api:3.4.2",
    "org.apache.hadoop:hadoop-client-runtime:3.4.2",
]


def install() -> list[Path]:
    return [
        *java.with_dependencies("iceberg-rest", ARTIFACTS),
        java.jar("org.apache.iceberg:iceberg-aws-bundle:1.12.0"),
    ]


@contextmanager
def serve(warehouse: str, s3: Mapping[str, str]) -> Iterator[str]:
    """Runs the server with its tables under an S3 location, and yields its address."""
    class_path, source = os.pathsep.join(map(str, install())), Path(__file__).with_name("RestServer.java")
    with tempfile.TemporaryDirectory(prefix="icestitch-rest-") as name, free_ports(1) as [port]:
        folder = Path(name)
        settings = {"uri": f"jdbc:sqlite:{folder}/catalog.db", "clients": "1", "warehouse": warehouse, **s3}
        settings |= {"io-impl": "org.apache.iceberg.aws.s3.S3FileIO", "jdbc.schema-version": "V1"}
        command: list[str | Path] = [java.java_home() / "bin/java", "-Xmx512m", "-XX:+UseSerialGC"]
        command += ["-XX:TieredStopAtLevel=1", "-cp", class_path, source, str(port), *sum(settings.items(), ())]
        environment = server_environment(folder) | {"AWS_EC2_METADATA_DISABLED": "true"}
        with (
            (folder / "log").open("w") as log,
            running(command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as server,
        ):
            wait_until(lambda: answers(port, "/v1/config"), "Iceberg's REST server", server, folder / "log")
            yield f"http://{LOOPBACK}:{port}"
