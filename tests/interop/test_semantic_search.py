"""The example of semantic search, with the real model on real text."""

import importlib.util
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def wordnet():
    if Path("/usr/share/wordnet/data.noun").exists():
        yield Path("/usr/share/wordnet")
        return
    if not shutil.which("apt-get"):
        pytest.skip("Debian's wordnet-base is not installed")
    spec = importlib.util.spec_from_file_location("bench_datasets", ROOT / "benches/datasets.py")
    datasets = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(datasets)
    with datasets.debian_files("wordnet-base") as files:
        yield files / "usr/share/wordnet"


def test_a_filtered_question_finds_a_row_that_pyiceberg_appended(wordnet):
    command = [sys.executable, ROOT / "examples/semantic_search.py", "--wordnet", wordnet]
    result = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr
    appended = int(re.search(r"PyIceberg appended (\d+)", result.stdout)[1])
    assert f"the index has {2000 + appended} rows in 2 shards" in result.stdout
    hits = re.findall(r"^\d\.\d+  (.+?) \((\w+)\):", result.stdout, re.MULTILINE)
    assert hits[0] == ("ferry", "noun")
    assert [part for _, part in hits] == ["noun"] * 5
