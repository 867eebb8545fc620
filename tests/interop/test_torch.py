"""`to_torch` under real PyTorch, with loader workers and with two ranks."""

import itertools
import json
import os
import subprocess
import sys
import textwrap

import numpy as np
import pyarrow as pa
import pytest

import icestitch
from support import examples
from testbed import pytorch

ROWS = 2049
START = """
import json, sys
import torch, torch.distributed as dist
from torch.utils.data import DataLoader
import icestitch

scan = icestitch.connect("warehouse").table("ml.t").scan()

def ids(loader):
    return [batch["id"].tolist() for batch in loader]
"""


@pytest.fixture
def program(warehouse, tmp_path):
    """Starts a program that has `scan`, and returns a function that waits for what it prints."""
    numbers = np.arange(ROWS)
    rows = {"id": numbers, "emb": np.outer(numbers, np.ones(4)).astype(np.float32), "even": numbers % 2 == 0}
    rows |= {"image": pa.array([bytes([n % 256]) * 3 for n in range(ROWS)]), "tokens": [[n] * (n % 3) for n in numbers]}
    table = icestitch.connect(warehouse).create_table("ml.t", rows, rows_per_file=700)
    table.update({"label": "id % 10"})

    def start(source, *arguments):
        path = tmp_path / "program.py"
        path.write_text(START + "if __name__ == '__main__':\n" + textwrap.indent(textwrap.dedent(source), "    "))
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "GLOO_SOCKET_IFNAME": "lo"}
        command = [pytorch.install(), "-W", "error:The given NumPy array is not writable", path, *map(str, arguments)]
        child = subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True)

        def result():
            try:
                output, _ = child.communicate(timeout=300)
            finally:
                child.kill()
            assert child.returncode == 0
            return json.loads(output.splitlines()[-1])

        return result

    return start


def test_batches_are_writable_tensors_and_epochs_resume(program):
    first, second, resumed, again = program("""
        batch = next(iter(scan.to_torch(8)))
        assert batch["emb"].dtype == torch.float32 and batch["emb"].shape == (8, 4)
        assert batch["even"].dtype == torch.bool
        assert batch["image"][2] == b"\\2\\2\\2" and [t.tolist() for t in batch["tokens"][:3]] == [[], [1], [2, 2]]
        batch["emb"] += 1
        batch["label"] += 1
        assert next(iter(scan.to_torch(8)))["emb"][:, 0].tolist() == list(range(8))

        dataset = scan.to_torch(64, seed=1, buffer_rows=256)
        loader = DataLoader(dataset, batch_size=None, num_workers=3, persistent_workers=True)
        passes = []
        for epoch, start in [(0, 0), (1, 0), (1, 14), (0, 0)]:
            dataset.set_epoch(epoch, start)
            passes.append(ids(loader))
        print(json.dumps(passes))
    """)()
    assert sorted(itertools.chain(*first)) == sorted(itertools.chain(*second)) == list(range(ROWS))
    assert first != second and first == again and resumed == second[14:]


def test_narrow_tensors_come_back_as_they_went_in(program):
    assert (
        program("""
        kinds = {"half": torch.float16, "brain": torch.bfloat16, "byte": torch.int8}
        given = {name: (9 * torch.randn(20, 4)).to(kind) for name, kind in kinds.items()}
        table = icestitch.connect("warehouse").create_table("ml.narrow", given)
        (batch,) = table.scan().to_torch(20)
        print(json.dumps([batch[name].dtype == kinds[name] and batch[name].equal(given[name]) for name in kinds]))
    """)()
        == [True] * 3
    )


def test_the_example_of_the_manual_trains(program):
    (example,) = examples("docs/training.md", "py")
    assert program(f"model = torch.nn.Linear(4, 10)\n{example}print(float(model.weight.grad.abs().sum()))")() > 0


@pytest.mark.parametrize("workers", ["fork", "spawn"])
def test_two_ranks_take_the_same_number_of_steps(program, tmp_path, workers):
    # The number of rows leaves one shard a row over. A rank with one more step would wait here for ever.
    source = """
        dataset = scan.to_torch(256, seed=7)
        dist.init_process_group("gloo", init_method=sys.argv[2], rank=int(sys.argv[1]), world_size=2)
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 10))
        seen = []
        for batch in DataLoader(dataset, batch_size=None, num_workers=2, multiprocessing_context=sys.argv[3]):
            torch.nn.functional.cross_entropy(model(batch["emb"]), batch["label"]).backward()
            seen.append(batch["id"].tolist())
        dist.destroy_process_group()
        print(json.dumps(seen))
    """
    ranks = [program(source, rank, (tmp_path / "group").as_uri(), workers) for rank in range(2)]
    first, second = (rank() for rank in ranks)
    assert len(first) == len(second) == 4
    assert sorted(itertools.chain(*first, *second)) == list(range(ROWS))
