"""What Spark needs beside the pyspark package: a Java runtime and Iceberg's jars."""

import hashlib
import os
import re
import shutil
from pathlib import Path

from testbed.install import CACHE, cached, from_apt, from_conda_forge, run_quietly

# Spark 4.1 runs on these.
JAVA_VERSIONS = {"17", "21"}
SQLITE_DRIVER = "org.xerial:sqlite-jdbc:3.50.3.0"
JARS = [
    "org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.12.0",
    "org.apache.iceberg:iceberg-aws-bundle:1.12.0",
    SQLITE_DRIVER,
]


def installed_java() -> Path | None:
    homes = [Path(os.environ["JAVA_HOME"])] if os.environ.get("JAVA_HOME") else []
    if on_path := shutil.which("java"):
        homes.append(Path(on_path).resolve().parent.parent)
    for home in [*homes, *sorted(Path("/usr/lib/jvm").glob("*"))]:
        release = home / "release"
        version = re.search(r'^JAVA_VERSION="(\d+)', release.read_text(), re.M) if release.exists() else None
        if version and version[1] in JAVA_VERSIONS:
            return home
    return None


def java_home() -> Path:
    """Returns a Java that Spark runs on, installing one if the machine has none."""
    return installed_java() or from_conda_forge("openjdk", "17").parent / "lib" / "jvm"


def maven() -> str | Path:
    if shutil.which("mvn") or from_apt("maven"):
        return "mvn"
    return from_conda_forge("maven", "3") / "mvn"


def jar(artifact: str) -> Path:
    def fetch(folder: Path) -> None:
        copy = ["dependency:copy", f"-Dartifact={artifact}", f"-DoutputDirectory={folder}"]
        run_quietly([maven(), "--batch-mode", *copy], {**os.environ, "JAVA_HOME": str(java_home())})

    _, name, version = artifact.split(":")
    return cached(CACHE / f"{name}-{version}", fetch) / f"{name}-{version}.jar"


def jars() -> list[Path]:
    """Returns the jars for Spark's class path, fetching those that are missing."""
    return [jar(artifact) for artifact in JARS]


def with_dependencies(name: str, artifacts: list[str]) -> list[Path]:
    """Returns the jars of some artifacts, such as `group:name:version:classifier`, and of all that they need."""

    def fetch(folder: Path) -> None:
        folder.mkdir()
        tags = ["groupId", "artifactId", "version", "classifier"]
        parts = (zip(tags, artifact.split(":"), strict=False) for artifact in artifacts)
        needs = ("".join(f"<{tag}>{text}</{tag}>" for tag, text in part) for part in parts)
        (folder / "pom.xml").write_text(
            "<project><modelVersion>4.0.0</modelVersion><groupId>io.icestitch</groupId><artifactId>testbed</artifactId>"
            f"<version>1</version><dependencies>{''.join(f'<dependency>{need}</dependency>' for need in needs)}"
            "</dependencies></project>"
        )
        copy = ["dependency:copy-dependencies", "-DincludeScope=runtime", f"-DoutputDirectory={folder}"]
        environment = {**os.environ, "JAVA_HOME": str(java_home())}
        run_quietly([maven(), "--batch-mode", "--file", folder / "pom.xml", *copy], environment)

    digest = hashlib.sha256(" ".join(artifacts).encode()).hexdigest()[:8]
    return sorted(cached(CACHE / f"{name}-{digest}", fetch).glob("*.jar"))
