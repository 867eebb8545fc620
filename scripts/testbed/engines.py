"""Spark with the connector of one table format, in a process of its own, since their class paths do not mix."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from testbed import java
from testbed.install import CACHE, SetupError, cached, run_quietly

HUDI_SPARK = "4.0.1"
SETTINGS = {
    "spark.master": "local[1]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.memory": "1500m",
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Duser.timezone=UTC",
    "spark.ui.enabled": "false",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.codegen.wholeStage": "false",
}
DELTA = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.databricks.delta.snapshotPartitions": "1",
    "spark.databricks.delta.retentionDurationCheck.enabled": "false",
    "spark.sql.sources.parallelPartitionDiscovery.parallelism": "1",
}
HUDI = {
    "spark.sql.extensions": "org.apache.spark.sql.hudi.HoodieSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.hudi.catalog.HoodieCatalog",
    "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
    # The timeline server would listen on every interface.
    "spark.hoodie.embed.timeline.server": "false",
    "spark.hoodie.write.markers.type": "DIRECT",
}
PROGRAM = """
import json, os, sys
import pyarrow.feather
from pyspark.sql import SparkSession

answers = os.fdopen(os.dup(1), "w", 1)
os.dup2(2, 1)
spark = SparkSession.builder.config(map=json.loads(sys.argv[1])).getOrCreate()
spark.sparkContext.setLogLevel("ERROR")
for line in sys.stdin:
    try:
        result = spark.sql(json.loads(line))
        if line.startswith('"SELECT'):
            pyarrow.feather.write_feather(result.toArrow(), "answer.arrow")
        print("null", file=answers)
    except Exception as error:
        print(json.dumps(str(error)[:3000]), file=answers)
"""


def delta_jars() -> list[Path]:
    """Spark has its own copies of the rest."""
    jars = java.with_dependencies("delta", ["io.delta:delta-spark_4.1_2.13:4.4.1"])
    return [jar for jar in jars if jar.name.startswith(("delta-", "unitycatalog-"))]


def hudi_jar() -> Path:
    return java.jar("org.apache.hudi:hudi-spark4.0-bundle_2.13:1.2.1")


def spark_for_hudi() -> Path:
    """A folder for `PYTHONPATH`."""
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", f"pyspark=={HUDI_SPARK}", "--target"]
    return cached(CACHE / f"pyspark-{HUDI_SPARK}", lambda folder: run_quietly([*pip, folder]))


def install() -> None:
    delta_jars()
    hudi_jar()
    spark_for_hudi()


class Engine:
    def __init__(self, process: subprocess.Popen[str], folder: Path) -> None:
        self.process, self.folder = process, folder

    def run(self, *statements: str) -> None:
        assert self.process.stdin and self.process.stdout
        for statement in statements:
            print(json.dumps(statement), file=self.process.stdin, flush=True)
            answer = self.process.stdout.readline()
            if answer != "null\n":
                cause = json.loads(answer) if answer else (self.folder / "log").read_text()[-3000:]
                raise SetupError(f"Spark failed at {statement}: {cause}")

    def query(self, select: str) -> Path:
        """The Arrow file that holds the answer until the next query."""
        self.run(select)
        return self.folder / "answer.arrow"


@contextmanager
def start(table_format: str, folder: Path) -> Iterator[Engine]:
    """Runs Spark for `delta`, `hudi` or `iceberg`. The table `ml.t` lies in `folder / "warehouse/ml.db/t"`."""
    warehouse = folder / "warehouse"
    warehouse.mkdir(parents=True, exist_ok=True)
    environment = os.environ | {"JAVA_HOME": str(java.java_home()), "SPARK_LOCAL_IP": "127.0.0.1"}
    environment |= {"SPARK_LOCAL_HOSTNAME": "localhost", "PYSPARK_PYTHON": sys.executable}
    environment.pop("SPARK_HOME", None)
    if table_format == "iceberg":
        catalog = {"": "org.apache.iceberg.spark.SparkCatalog", ".type": "jdbc", ".cache-enabled": "false"}
        catalog |= {".uri": f"jdbc:sqlite:{warehouse}/catalog.db", ".warehouse": f"file://{warehouse}"}
        own = {f"spark.sql.catalog.default{name}": value for name, value in catalog.items()}
        own["spark.sql.extensions"] = "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions"
        own["spark.sql.defaultCatalog"], jars = "default", java.jars()
    elif table_format == "delta":
        own, jars = DELTA, delta_jars()
    else:
        own, jars = HUDI, [hudi_jar()]
        environment["PYTHONPATH"] = str(spark_for_hudi())
    places = {"spark.sql.warehouse.dir": str(warehouse), "spark.local.dir": str(folder / "scratch")}
    settings = SETTINGS | own | places | {"spark.driver.extraClassPath": os.pathsep.join(map(str, jars))}
    command, pipe = [sys.executable, "-c", PROGRAM, json.dumps(settings)], subprocess.PIPE
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log, cwd=folder, env=environment, text=True) as child,
    ):
        engine = Engine(child, folder)
        engine.run("CREATE NAMESPACE IF NOT EXISTS ml")
        yield engine
