"""Other libraries. Each is imported only in the process that runs it."""

from __future__ import annotations

import json
import math
import shutil
import subprocess
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from .engine import Engine, Role, Setting, ladder, timed, variant
from .ours import arrow_table
from .problem import Problem

Answer = tuple[NDArray[Any], float]


def list_count(problem: Problem) -> int:
    """Returns the power of two nearest to twice the square root of the rows."""
    return 1 << round(math.log2(2 * math.sqrt(problem.rows)))


def one_by_one(ask: Callable[[NDArray[Any]], Any], queries: NDArray[Any], k: int) -> Answer:
    answers, seconds = timed(lambda: [ask(query) for query in queries])
    return np.array([np.resize(ids, k) for ids in answers]), seconds


class SymphonyQg(Engine):
    """SymphonyQG. Its defaults are degree 32 and raw vectors."""

    package = "rabitqlib"
    bits: ClassVar[int] = 32
    degree: ClassVar[int] = 32

    def build(self, threads: int) -> float:
        from rabitqlib import SymqgIndex

        index, vectors = (
            SymqgIndex(self.problem.dimension, max_degree=self.degree, nbits=self.bits, seed=1),
            self.problem.vectors,
        )
        seconds = timed(lambda: index.add(vectors, num_threads=threads))[1]
        index.save(self.path)
        return seconds

    def load(self) -> None:
        from rabitqlib import SymqgIndex

        self.index = SymqgIndex.load(self.path)

    def search(self, k: int, setting: Setting, threads: int) -> Answer:
        return timed(lambda: self.index.search(self.queries, k, setting[0], num_threads=threads)[0])


class NgtQg(Engine):
    """NGT's quantized graph. Its wheel cannot build one, so `qbg` and `ngtpy` must come from its source."""

    package = "ngt"
    most_queries = 1000
    subvector: ClassVar[int] = 2

    def build(self, threads: int) -> float:
        import ngtpy

        def work() -> None:
            first = str(self.folder / "first")
            ngtpy.create(first, self.problem.dimension, edge_size_for_creation=40)
            index = ngtpy.Index(first)
            index.batch_insert(self.problem.vectors, num_threads=threads)
            index.save()
            optimizer = ngtpy.Optimizer(num_of_outgoings=32, num_of_incomings=64, log_disabled=True)
            optimizer.set_processing_modes(
                search_parameter_optimization=False,
                accuracy_table_generation=False,
                prefetch_parameter_optimization=False,
            )
            optimizer.execute(first, self.path)
            shutil.rmtree(first)
            for step in (["create-qg", "-Q", str(self.subvector)], ["build-qg", "-E", "64"]):
                subprocess.run(["qbg", *step, self.path], check=True, capture_output=True)

        return timed(work)[1]

    def load(self) -> None:
        import ngtpy

        self.index = ngtpy.QuantizedIndex(self.path, log_disabled=True)
        self.index.set_with_distance(False)

    def sweeps(self, k: int) -> list[Iterator[Setting]]:
        return [((epsilon, tenths) for epsilon in range(-6, 20)) for tenths in (15, 30)]

    def search(self, k: int, setting: Setting, threads: int) -> Answer:
        self.index.set(epsilon=setting[0] / 100, result_expansion=setting[1] / 10)
        return one_by_one(lambda query: self.index.search(query, k), self.queries, k)


class Vsag(Engine):
    """VSAG's HGraph, on codes that are reranked by the vectors. Its wheel takes one query a call."""

    package = "pyvsag"
    most_queries = 1000
    codes: ClassVar[str] = "sq8_uniform"
    degree: ClassVar[int] = 32

    def empty(self, threads: int) -> Any:
        import pyvsag

        graph = {"max_degree": self.degree, "ef_construction": 200, "build_thread_count": threads}
        codes = {"base_quantization_type": self.codes, "use_reorder": True, "precise_quantization_type": "fp32"}
        shape = {"dtype": "float32", "metric_type": "l2", "dim": self.problem.dimension}
        return pyvsag.Index("hgraph", json.dumps(shape | {"index_param": graph | codes}))

    def build(self, threads: int) -> float:
        index, vectors = self.empty(threads), self.problem.vectors
        seconds = timed(lambda: index.build(vectors.ravel(), np.arange(len(vectors)), *vectors.shape))[1]
        index.save(self.path)
        return seconds

    def load(self) -> None:
        self.index = self.empty(1)
        self.index.load(self.path)

    def search(self, k: int, setting: Setting, threads: int) -> Answer:
        parameters = json.dumps({"hgraph": {"ef_search": min(setting[0], 1000)}})
        return one_by_one(lambda query: self.index.knn_search(query, k, parameters)[0], self.queries, k)


class Scann(Engine):
    """ScaNN's tree of anisotropic codes, with exact reranking. The data has unit length, so it uses the dot product."""

    package = "scann"
    role: ClassVar[Role] = "lists"
    most_queries = 1000
    #: Whether each row is in two lists.
    soar: ClassVar[bool] = False

    @classmethod
    def suits(cls, problem: Problem) -> bool:
        return problem.metric == "cosine"

    def build(self, threads: int) -> float:
        from scann import scann_ops_pybind as scann

        lists, options = list_count(self.problem), {"soar_lambda": 1.0} if self.soar else {}
        builder = scann.builder(self.problem.vectors, 10, "dot_product").set_n_training_threads(threads)
        builder.tree(lists, 1, training_sample_size=100 * lists, spherical=True, quantize_centroids=True, **options)
        index, seconds = timed(builder.score_ah(2, anisotropic_quantization_threshold=0.2).reorder(1).build)
        index.serialize(str(self.folder))
        return seconds

    def load(self) -> None:
        from scann import scann_ops_pybind as scann

        self.index = scann.load_searcher(str(self.folder))

    def sweeps(self, k: int) -> list[Iterator[Setting]]:
        return [ladder(4, list_count(self.problem), factor) for factor in ((3, 5, 10) if k <= 10 else (2, 3, 5))]

    def search(self, k: int, setting: Setting, threads: int) -> Answer:
        self.index.set_num_threads(threads)
        search = self.index.search_batched if threads == 1 else self.index.search_batched_parallel
        return timed(lambda: search(self.queries, k, k * setting[1], setting[0])[0])


class RabitqIvf(Engine):
    """The inverted file of RaBitQ, with its default of 7 bits."""

    package = "rabitqlib"
    role: ClassVar[Role] = "lists"
    most_queries = 1000
    bits: ClassVar[int] = 7

    def build(self, threads: int) -> float:
        from rabitqlib import IvfIndex

        vectors = self.problem.vectors
        index = IvfIndex(self.problem.dimension, list_count(self.problem), nbits=self.bits, seed=1)
        seconds = timed(lambda: index.add(vectors, num_threads=threads, fast_quantization=True))[1]
        index.save(self.path)
        return seconds

    def load(self) -> None:
        from rabitqlib import IvfIndex

        self.index = IvfIndex.load(self.path)

    def sweeps(self, k: int) -> list[Iterator[Setting]]:
        return [ladder(5, list_count(self.problem))]

    def search(self, k: int, setting: Setting, threads: int) -> Answer:
        return timed(lambda: self.index.search(self.queries, k, setting[0], num_threads=threads)[0])


class FaissFlat(Engine):
    """Faiss's exact search. With fewer queries than these it would not use BLAS on short vectors."""

    package = "faiss-cpu"
    role: ClassVar[Role] = "exact"
    most_queries = 1024

    def factory(self) -> str:
        return "Flat"

    def build(self, threads: int) -> float:
        import faiss

        faiss.omp_set_num_threads(threads)
        index, vectors = faiss.index_factory(self.problem.dimension, self.factory()), self.problem.vectors
        if hasattr(index, "hnsw"):
            index.hnsw.efConstruction = 100
        seconds = timed(lambda: index.train(vectors))[1] + timed(lambda: index.add(vectors))[1]
        faiss.write_index(index, self.path)
        return seconds

    def load(self) -> None:
        import faiss

        self.index = faiss.read_index(self.path)

    def sweeps(self, k: int) -> list[Iterator[Setting]]:
        return [iter([()])]

    def parameters(self, setting: Setting) -> str:
        return ""

    def search(self, k: int, setting: Setting, threads: int) -> Answer:
        import faiss

        faiss.omp_set_num_threads(threads)
        space: Any = faiss.ParameterSpace()
        space.set_index_parameters(self.index, self.parameters(setting))
        return timed(lambda: self.index.search(self.queries, k)[1])


class FaissHnsw(FaissFlat):
    """Faiss's HNSW, with 32 edges a node in its lowest level."""

    role: ClassVar[Role] = "graph"
    most_queries = 1000

    def factory(self) -> str:
        return "HNSW16"

    def sweeps(self, k: int) -> list[Iterator[Setting]]:
        return [ladder(max(10, k // 2), 100 * k)]

    def parameters(self, setting: Setting) -> str:
        return f"efSearch={setting[0]}"


class FaissFastScan(FaissFlat):
    """Faiss's inverted file of 4-bit codes, with exact reranking of a multiple of k."""

    role: ClassVar[Role] = "lists"
    most_queries = 1000
    finer: ClassVar[int] = 1

    def factory(self) -> str:
        return f"IVF{self.finer * list_count(self.problem)},PQ{self.problem.dimension // 2}x4fs,RFlat"

    def sweeps(self, k: int) -> list[Iterator[Setting]]:
        return [ladder(5, list_count(self.problem), factor) for factor in ((3, 5, 10) if k <= 10 else (2, 3, 5))]

    def parameters(self, setting: Setting) -> str:
        return f"nprobe={setting[0]},k_factor_rf={setting[1]}"


class FaissReduced(FaissFastScan):
    """The same after a reduction to 128 principal components, which pays on long vectors."""

    @classmethod
    def suits(cls, problem: Problem) -> bool:
        return problem.dimension > 512

    def factory(self) -> str:
        return f"PCAR128,IVF{list_count(self.problem)},PQ128x4fs,RFlat"


class Svs(Engine):
    """Intel's Vamana, on bytes or half floats. Its LVQ and LeanVec codes refuse to run on other makers' CPUs."""

    package = "scalable-vs"
    most_queries = 1000

    def narrow(self, vectors: NDArray[Any]) -> NDArray[Any]:
        return vectors.astype(np.uint8 if self.problem.stored.dtype == np.uint8 else np.float16)

    def build(self, threads: int) -> float:
        import svs

        vectors, settings = self.narrow(self.problem.stored), svs.VamanaBuildParameters(window_size=100)
        index, seconds = timed(lambda: svs.Vamana.build(settings, vectors, svs.DistanceType.L2, num_threads=threads))
        index.save(*(str(self.folder / part) for part in ("config", "graph", "data")))
        return seconds

    def load(self) -> None:
        import svs

        config, graph, data = (str(self.folder / part) for part in ("config", "graph", "data"))
        is_bytes = self.problem.stored.dtype == np.uint8
        loader = svs.VectorDataLoader(data, svs.uint8 if is_bytes else svs.float16, dims=self.problem.dimension)
        self.index = svs.Vamana(config, svs.GraphLoader(graph), loader)
        self.queries = self.narrow(self.queries) if is_bytes else self.queries

    def search(self, k: int, setting: Setting, threads: int) -> Answer:
        self.index.num_threads, self.index.search_window_size = threads, setting[0]
        return timed(lambda: self.index.search(self.queries, k)[0])


class Hnswlib(Engine):
    """hnswlib, which pip compiles for this CPU."""

    package = "hnswlib"
    most_queries = 1000

    def build(self, threads: int) -> float:
        import hnswlib

        index, vectors = hnswlib.Index("l2", self.problem.dimension), self.problem.vectors
        index.init_index(self.problem.rows, M=16, ef_construction=100)
        seconds = timed(lambda: index.add_items(vectors, num_threads=threads))[1]
        index.save_index(self.path)
        return seconds

    def load(self) -> None:
        import hnswlib

        self.index = hnswlib.Index("l2", self.problem.dimension)
        self.index.load_index(self.path)

    def search(self, k: int, setting: Setting, threads: int) -> Answer:
        self.index.set_ef(setting[0])
        return timed(lambda: self.index.knn_query(self.queries, k, num_threads=threads)[0])


class DiskAnn(Engine):
    """DiskANN's index in memory, on the data's own type."""

    package = "diskannpy"
    most_queries = 1000

    def build(self, threads: int) -> float:
        from diskannpy import build_memory_index

        vectors = np.array(self.problem.stored)
        seconds = timed(lambda: build_memory_index(vectors, "l2", str(self.folder), 64, 32, threads))[1]
        (self.folder / "ann_vectors.bin").unlink(missing_ok=True)
        return seconds

    def load(self) -> None:
        from diskannpy import StaticMemoryIndex

        self.index = StaticMemoryIndex(str(self.folder), num_threads=0, initial_search_complexity=1000)
        self.queries = self.queries.astype(self.problem.stored.dtype)

    def search(self, k: int, setting: Setting, threads: int) -> Answer:
        return timed(lambda: self.index.batch_search(self.queries, k, setting[0], threads).identifiers)


class LanceHnsw(Engine):
    """Lance's graph on 8-bit codes, with one query a call. It returns only row ids, which spares it a read."""

    package = "pylance"
    role: ClassVar[Role] = "call"
    most_queries = 300

    def index_options(self) -> dict[str, Any]:
        return {"index_type": "IVF_HNSW_SQ", "num_partitions": 1, "m": 16, "ef_construction": 100}

    def build(self, threads: int) -> float:
        import lance

        dataset = lance.write_dataset(arrow_table(self.problem), self.path, max_rows_per_file=self.problem.rows)
        return timed(lambda: dataset.create_index("vector", **self.index_options()))[1]

    def load(self) -> None:
        import lance

        self.dataset = lance.dataset(self.path)

    def sweeps(self, k: int) -> list[Iterator[Setting]]:
        return [ladder(max(k, 20), 30 * k, 0), ladder(max(2 * k, 40), 30 * k, 2)]

    def search_options(self, setting: Setting) -> dict[str, Any]:
        return {"ef": setting[0]}

    def search(self, k: int, setting: Setting, threads: int) -> Answer:
        options = {"column": "vector", "k": k, "refine_factor": setting[1] or None, **self.search_options(setting)}

        def ask(query: NDArray[Any]) -> Any:
            return self.dataset.to_table(["_distance"], nearest={**options, "q": query}, with_row_id=True)

        answers, seconds = timed(lambda: [ask(query) for query in self.queries])
        return np.array([np.resize(hits["_rowid"].to_numpy(), k) for hits in answers]), seconds


class LanceRabitq(LanceHnsw):
    """Lance's inverted file of RaBitQ codes, with one query a call."""

    def index_options(self) -> dict[str, Any]:
        return {"index_type": "IVF_RQ", "num_bits": 8, "num_partitions": list_count(self.problem) // 8}

    def sweeps(self, k: int) -> list[Iterator[Setting]]:
        return [ladder(3, list_count(self.problem) // 8, 0)]

    def search_options(self, setting: Setting) -> dict[str, Any]:
        return {"nprobes": setting[0]}


PEERS: dict[str, type[Engine]] = {
    "symphonyqg": SymphonyQg,
    "symphonyqg-8bit": variant(SymphonyQg, bits=8),
    "symphonyqg-64": variant(SymphonyQg, degree=64),
    "ngt-qg": NgtQg,
    "ngt-qg-1": variant(NgtQg, subvector=1),
    "vsag": Vsag,
    "vsag-4bit": variant(Vsag, codes="sq4_uniform"),
    "vsag-4bit-64": variant(Vsag, codes="sq4_uniform", degree=64),
    "scann": Scann,
    "scann-soar": variant(Scann, soar=True),
    "rabitq-ivf": RabitqIvf,
    "rabitq-ivf-raw": variant(RabitqIvf, bits=32),
    "faiss-fastscan": FaissFastScan,
    "faiss-fastscan-fine": variant(FaissFastScan, finer=2),
    "faiss-pca-fastscan": FaissReduced,
    "faiss-hnsw": FaissHnsw,
    "faiss-flat": FaissFlat,
    "svs": Svs,
    "hnswlib": Hnswlib,
    "diskann": DiskAnn,
    "lance-hnsw": LanceHnsw,
    "lance-rabitq": LanceRabitq,
}
