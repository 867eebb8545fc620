"""The crates keep to the layers of ARCHITECTURE.md, and the lower ones stay light enough to vendor."""

import json
import re
import subprocess

import pytest

from support import ROOT

# A crate may depend only on those in earlier lines.
LAYERS = [
    "puffin-format offset-index icestitch-stitch icestitch-pq icestitch-schema icestitch-sketch icestitch-storage",
    "update-file vamana icestitch-metadata",
    "icestitch-catalog icestitch-input",
    "icestitch-scan",
    "icestitch-derived",
    "icestitch-lake",
    "icestitch-iceberg icestitch-delta icestitch-hudi icestitch-inspect",
    "icestitch-history icestitch-sql",
    "icestitch",
    "icestitch-cli icestitch-iceberg-rust icestitch-spark icestitch-benches",
    "icestitch-python",
]
LAYER = {name: number for number, names in enumerate(LAYERS) for name in names.split()}
HEAVY = {"datafusion", "object_store", "reqwest", "aws-config", "rusqlite", "tokio-postgres", "tokio", "iceberg"}
MOST_LINES = 12_000
MOST_MODULES_IN_A_CYCLE = 4
CRATES = sorted(path.parent.name for path in ROOT.glob("crates/*/src"))


def cargo(*arguments):
    return subprocess.run(["cargo", *arguments], cwd=ROOT, capture_output=True, text=True, check=True).stdout


def built_for(*selection):
    """Each package that the selection compiles, with its version and its features."""
    tree = cargo("tree", "--locked", *selection, "--edges", "normal,build", "--prefix", "none", "--format", "{p} {f}")
    return set(tree.replace(" (*)", "").splitlines())


def names_in(packages):
    return {package.split()[0] for package in packages}


def test_dependencies_point_down():
    packages = json.loads(cargo("metadata", "--no-deps", "--format-version", "1"))["packages"]
    assert {package["name"] for package in packages} == set(LAYER)
    for package in packages:
        used = {need["name"] for need in package["dependencies"] if need["kind"] is None} & set(LAYER)
        assert not {name for name in used if LAYER[name] >= LAYER[package["name"]]}, package["name"]


@pytest.mark.parametrize("crate", ["icestitch-scan", "icestitch-derived"])
def test_the_crates_for_engines_know_no_table_format_and_bring_nothing_heavy(crate):
    assert not names_in(built_for("-p", crate)) & (HEAVY | {"icestitch-metadata", "icestitch-catalog", "parquet"})


def test_every_heavy_dependency_is_a_feature():
    assert names_in(built_for("-p", "icestitch")) & HEAVY == HEAVY - {"iceberg"}
    assert not names_in(built_for("-p", "icestitch", "--no-default-features")) & HEAVY


def test_the_wheel_reuses_the_build_of_the_command():
    assert not built_for("-p", "icestitch-cli") - built_for("-p", "icestitch-python")


def test_the_table_has_one_impl_block():
    sources = ROOT.glob("crates/icestitch/src/**/*.rs")
    assert [path.name for path in sources for _ in re.findall(r"(?m)^impl Table \{", path.read_text())] == ["table.rs"]


@pytest.mark.parametrize("crate", CRATES)
def test_a_crate_is_small_and_has_no_large_cycle(crate):
    source, uses, lines = ROOT / "crates" / crate / "src", {}, 0
    for path in source.rglob("*.rs"):
        text = path.read_text()
        lines += text.count("\n")
        code = re.sub(r"//.*", "", text.partition("#[cfg(test)]")[0])
        uses.setdefault(path.relative_to(source).parts[0].removesuffix(".rs"), set()).update(
            re.findall(r"\bcrate::(\w+)", code)
        )
    assert lines <= MOST_LINES

    reached = {module: used & set(uses) for module, used in uses.items()}
    for between in uses:
        for found in reached.values():
            if between in found:
                found |= reached[between]
    cycle = max(({other for other in found if module in reached[other]} for module, found in reached.items()), key=len)
    assert len(cycle) <= MOST_MODULES_IN_A_CYCLE, sorted(cycle)
