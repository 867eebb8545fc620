"""The SQL of the manual runs in Spark."""

import re

from support import examples


def run(lake, page):
    """The rows of the last statement. Here Spark's catalog is the default one, and has another name."""
    text = re.sub(r"--.*|\bprod\.", "", "".join(examples(page, "sql")))
    return [lake.spark.sql(statement).collect() for statement in text.split(";") if statement.strip()][-1]


def test_the_page_on_spark(lake):
    rows = {"id": [1, 2], "age": [17, 40], "emb": [[0.1, 0.9], [0.9, 0.1]]}
    table = lake.catalog.create_table("ml.users", rows, key="id")
    assert run(lake, "docs/spark.md") == [(2,)]
    assert table.scan(["col1"]).to_arrow()["col1"].to_pylist() == ["new1", "new2"] and not table.unpublished_columns()


def test_the_tutorial(lake):
    table = lake.catalog.create_table("shop.products", {"id": [1], "price": [180], "sales": [20]}, key="id")
    run(lake, "docs/tutorial.md")
    assert table.count("revenue = 3600") == 1 and not table.unpublished_columns()
