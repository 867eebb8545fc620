"""Hybrid search, by meaning and by keyword, over definitions in an Iceberg table that PyIceberg also writes to.

    pip install onnxruntime "tokenizers<0.23" huggingface-hub "pyiceberg[sql-sqlite,pyarrow]"
    apt-get install wordnet-base
    python examples/semantic_search.py "a boat for carrying passengers across a river"

It embeds WordNet's glosses (Princeton University) with all-MiniLM-L6-v2, which is downloaded on first use.
"""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import pyarrow as pa
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from pyiceberg.catalog.sql import SqlCatalog
from tokenizers import Tokenizer

import icestitch

MODEL = "Xenova/all-MiniLM-L6-v2"
DIMENSION = 384


class Encoder:
    """Turns texts into vectors, by averaging the model's output over their tokens."""

    def __init__(self) -> None:
        self.tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
        self.tokenizer.enable_padding()
        self.tokenizer.enable_truncation(64)
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self.session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model_quantized.onnx"), options)

    def __call__(self, texts: list[str]) -> NDArray[np.float32]:
        vectors = np.empty((len(texts), DIMENSION), np.float32)
        # Texts of like length share a batch, so that little of it is padding.
        by_length = np.argsort([len(text) for text in texts])
        for rows in np.array_split(by_length, len(texts) // 32 + 1):
            encodings = self.tokenizer.encode_batch([texts[row] for row in rows])
            ids = np.array([encoding.ids for encoding in encodings], np.int64)
            mask = np.array([encoding.attention_mask for encoding in encodings], np.int64)
            states = self.session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[0]
            vectors[rows] = (states * mask[:, :, None]).sum(axis=1) / mask.sum(axis=1, keepdims=True)
        return vectors


def read_glosses(wordnet: Path) -> list[dict[str, str]]:
    """Returns each meaning's first word, its part of speech and its definition."""
    entries = []
    for part in ("noun", "verb", "adj"):
        for line in (wordnet / f"data.{part}").read_text(encoding="latin-1").splitlines():
            if line[0].isdigit():
                fields, _, gloss = line.partition("|")
                word = fields.split()[4].replace("_", " ")
                entries.append({"word": word, "part": part, "gloss": gloss.split(";")[0].strip()})
    return entries


def run(warehouse: Path, old: pa.Table, new: pa.Table, question: str) -> None:
    encode = Encoder()

    def embed(batch: pa.RecordBatch) -> pa.Array:
        return pa.FixedSizeListArray.from_arrays(encode(batch["gloss"].to_pylist()).ravel(), DIMENSION)

    table = icestitch.connect(warehouse).create_table("docs.glosses", old)
    table.derive("emb", embed, inputs=["gloss"])
    table.create_index("emb", metric="cosine")
    table.create_index("gloss", kind="text")
    print(f"Embedded and indexed {table.count()} glosses.")

    # PyIceberg needs no plug-in, and knows nothing of the embeddings or the index.
    theirs = SqlCatalog("default", uri=f"sqlite:///{warehouse / 'catalog.db'}", warehouse=f"file://{warehouse}")
    theirs.load_table("docs.glosses").append(new)
    print(f"PyIceberg appended {len(new)}.")

    table.refresh(functions={"emb": embed})
    index, _ = table.indexes()
    print(f"After a refresh of those rows alone, the index has {index.rows} rows in {index.shards} shards.")

    print(f"\nNouns for: {question}")
    # Rows that are near in meaning and also have the question's words come first.
    meaning, shown = ("emb", encode([question])[0]), ["word", "part", "gloss"]
    hits = table.search_text("gloss", question, k=5, where="part = 'noun'", columns=shown, vector=meaning)
    for hit in hits.to_pylist():
        print(f"{hit['_score']:.4f}  {hit['word']} ({hit['part']}): {hit['gloss']}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("question", nargs="?", default="a boat for carrying passengers across a river")
    parser.add_argument("--wordnet", type=Path, default=Path("/usr/share/wordnet"), help="the folder of data.noun")
    parser.add_argument("--rows", type=int, default=2000, help="how many glosses to start with")
    arguments = parser.parse_args()
    if not (arguments.wordnet / "data.noun").exists():
        parser.error(f"{arguments.wordnet} has no data.noun; install wordnet-base, or pass --wordnet")

    entries = read_glosses(arguments.wordnet)
    late = [entry for entry in entries if entry["word"].startswith("fer")]
    early = [entry for entry in entries if not entry["word"].startswith("fer")]
    early = early[:: max(1, len(early) // arguments.rows)][: arguments.rows]
    with tempfile.TemporaryDirectory() as folder:
        run(Path(folder), pa.Table.from_pylist(early), pa.Table.from_pylist(late), arguments.question)


if __name__ == "__main__":
    main()
