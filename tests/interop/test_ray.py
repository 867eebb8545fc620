"""Work on a local Ray cluster."""

import os
import signal

import pytest
from engine_cases import ROWS, EngineCases, lines, values

import icestitch
from support import examples, local_ray


@pytest.fixture(scope="module")
def ray_logs():
    with local_ray.start() as logs:
        yield logs


@pytest.fixture
def engine(ray_logs):
    return "ray"


def test_the_examples_of_the_manual_run(ray_logs, spark_engine, warehouse):
    class Model:
        def encode(self, texts):
            return [[1.0, len(text)] for text in texts]

    rows = {"id": [1, 2], "text": ["a", "bb"], "split": ["train", "test"], "label": [0, 1], "age": [17, 40]}
    catalog = icestitch.connect(warehouse)
    table = catalog.create_table("ml.users", rows | {"score": [0.5, 1.5]}, key="id")
    spark = spark_engine.session.newSession()
    spark.sql("CREATE TEMPORARY VIEW orders AS SELECT explode(array(2L, 2L)) AS user_id")
    names = {"icestitch": icestitch, "load_model": Model, "catalog": catalog, "table": table, "spark": spark}
    # This cluster has no GPU, and the orders are a view.
    source = "".join(examples("docs/cluster.md", "python")).replace(", num_gpus=1", "").replace("shop.orders", "orders")
    exec(source, names)
    assert list(map(list, (row["emb"] for row in names["dataset"].take_all()))) == [[1, 1]]
    assert names["users"].collect() == [(2, 1.5)] and values(table, "orders") == [None, 2]


class TestRay(EngineCases):
    def test_a_killed_worker_is_replaced_and_resources_are_passed_on(self, table, engine, tmp_path):
        def function(batch):
            import ray

            with open(tmp_path / "calls", "a") as calls:
                print(batch["x"][0], ray.get_runtime_context().get_assigned_resources().get("licence"), file=calls)
            if batch["x"][0].as_py() == 200 and not (tmp_path / "killed").exists():
                (tmp_path / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return {"y": batch["x"]}

        # Ray has room for only one of the two workers, and the other must hold nothing up.
        one_at_a_time = icestitch.Ray(workers=2, resources={"licence": 1})
        before = len(table.history())
        table.update(function, inputs=["x"], on_engine=one_at_a_time)
        assert values(table, "y") == list(range(ROWS)) and len(table.history()) == before + 1
        assert sorted(lines(tmp_path / "calls")) == [f"{first} 1.0" for first in (0, 100, 200, 200, 300)]

    def test_a_worker_that_always_dies_commits_nothing(self, table, engine):
        before = table.version
        with pytest.raises(icestitch.Error, match="nothing was committed"):
            table.update(lambda batch: os._exit(1), on_engine=icestitch.Ray(workers=1, retries=0))
        with pytest.raises(icestitch.InputError, match="num_cores"):
            table.update({"y": "x"}, on_engine=icestitch.Ray(num_cores=1))
        assert table.version == before

    def test_ray_data_reads_one_version_with_its_updates(self, table, engine):
        table.update({"y": "x * 2"})
        table.delete("id = 151")
        dataset = table.scan(["id", "y"], where="y >= 300").to_ray(override_num_blocks=2)
        table.update({"y": "0"})
        rows = sorted((row["id"], row["y"]) for row in dataset.take_all())
        assert rows == [(id, 2 * id) for id in range(150, ROWS) if id != 151]

    def test_shards_are_spread_evenly_and_mostly_stay(self, engine):
        from icestitch._ray import homes

        nodes = [f"node{number}" for number in range(10)]
        before, after = homes(200, nodes), homes(200, nodes[1:])
        assert {before.count(node) for node in nodes} == {20}
        assert sum(old == new for old, new in zip(before, after, strict=True)) > 150

    def test_no_log_holds_a_secret(self, ray_logs, s3):
        logs = [path for path in ray_logs.rglob("*") if path.is_file()]
        assert logs and not [path for path in logs if s3.secret_key.encode() in path.read_bytes()]
