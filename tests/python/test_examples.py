"""The examples run, and so does the code in the package's pages."""

import re

import pytest

import icestitch
from support import ROOT, examples


def test_fashion_mnist_trains_and_reproduces_its_training_set(fashion_mnist, script):
    source = (ROOT / "examples" / "fashion_mnist.py").read_text()
    output = script(source, "--images", fashion_mnist, "--rows", 3000).stdout
    trained, now, reproduced = (re.search(f"{words} (\\w+)", output)[1] for words in ("on", "is now", "reproduced"))
    assert trained == reproduced != now
    assert float(re.search(r"accuracy: (.*)", output)[1]) > 0.7


def test_flights_are_loaded_day_by_day_and_a_plane_is_erased(script):
    output = script((ROOT / "examples" / "flights.py").read_text(), "--days", 20).stdout
    assert "a retried load inserts 0 rows" in output and "the consumer agrees: True" in output
    assert re.search(r"flew ([1-9]\d*) times.*\nerased \1 flights, and 0 are left", output)
    assert all(int(count) < 5_000 for count in re.findall(r"(\d+) changes", output))
    with_weather, flights = map(int, re.search(r"(\d+) of (\d+) flights have weather.*, 6\)", output).groups())
    assert 0.99 * flights < with_weather <= flights


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in page.read_text()]
PRINTED = {"statistics": "age 31 0 0 True", "vector-search": "graph in shard 0: 4900 of 5000 rows"}


# The examples for clusters need servers, and run with the interop tests.
@pytest.mark.parametrize("page", [page for page in PAGES if page.stem != "cluster"], ids=lambda page: page.stem)
def test_the_examples_of_a_page_run_in_order(page, script):
    blocks = examples(page, "python")
    assert blocks
    assert PRINTED.get(page.stem, "") in script("\n".join(blocks)).stdout


def test_the_examples_in_rust_are_among_what_cargo_tests():
    sources = ["crates/icestitch/tests/table/manual.rs", "crates/icestitch-iceberg-rust/src/lib.rs"]
    tested = "".join((ROOT / source).read_text() for source in sources)
    lines = "".join(examples("docs/rust.md", "rust")).splitlines()
    assert lines and [line for line in lines if line not in tested] == []


def test_the_reference_names_every_method():
    page = (ROOT / "docs" / "python.md").read_text()
    names = {name for kind in (icestitch.Catalog, icestitch.Table, icestitch.Scan) for name in dir(kind)}
    assert [name for name in names if name[0] != "_" and not re.search(f"`(\\w+\\.)?{name}\\b", page)] == []
