"""mem0 and LangGraph's store, opened with the model that decklog uses. Each is imported only when it is opened."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

REQUIREMENTS = "memory-peers.txt"
MODEL, DIMENSIONS = "Xenova/all-MiniLM-L6-v2", 384

Embed = Callable[[Sequence[str]], list[list[float]]]


def minilm(texts: Sequence[str]) -> list[list[float]]:
    """Run as decklog runs it: the quantised weights, on one thread, a text at a time."""
    import numpy as np

    tokenizer, session = _model()
    vectors = []
    for text in texts:
        ids = np.array([tokenizer.encode(text).ids], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vector = session.run(None, inputs)[0][0].mean(axis=0)
        vectors.append((vector / np.linalg.norm(vector)).tolist())
    return vectors


def cached_minilm(known: dict[str, list[float]]) -> Embed:
    """The model, asked only for what `known` lacks, which it adds."""

    def embed(texts: Sequence[str]) -> list[list[float]]:
        new = [text for text in dict.fromkeys(texts) if text not in known]
        known.update(zip(new, minilm(new) if new else [], strict=True))
        return [known[text] for text in texts]

    return embed


@cache
def _model() -> tuple[Any, Any]:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(_fetched("tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(512)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    weights = _fetched("onnx/model_quantized.onnx")
    return tokenizer, onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])


def _fetched(name: str) -> str:
    """Once it is in the cache, the peers are spared the import of the client, as decklog is."""
    import huggingface_hub.constants

    snapshots = Path(huggingface_hub.constants.HF_HUB_CACHE, f"models--{MODEL.replace('/', '--')}", "snapshots")
    return str(next(snapshots.glob(f"*/{name}"), None) or huggingface_hub.hf_hub_download(MODEL, name))


class Mem0Embedder:
    """mem0's own local embedders bring PyTorch or LangChain with them, which would count against it."""

    def __init__(self, config: Any) -> None:
        self.config = config

    def embed(self, text: str, memory_action: str | None = None) -> list[float]:
        return self.config.model([text])[0]


def open_mem0(folder: Path, embed: Embed) -> Any:
    """On its default store, Qdrant in local mode. It makes a client for an LLM, which `infer=False` never calls."""
    os.environ.update(MEM0_DIR=str(folder), MEM0_TELEMETRY="False")  # Both are read on import.
    from mem0 import Memory
    from mem0.utils.factory import EmbedderFactory

    EmbedderFactory.provider_to_class["huggingface"] = f"{__name__}.Mem0Embedder"
    vectors = {"path": str(folder / "qdrant"), "on_disk": True, "embedding_model_dims": DIMENSIONS}
    return Memory.from_config(
        {
            "vector_store": {"provider": "qdrant", "config": vectors},
            "embedder": {"provider": "huggingface", "config": {"model": embed}},
            "llm": {"provider": "openai", "config": {"api_key": "unused"}},
            "history_db_path": str(folder / "history.db"),
        }
    )


def open_langgraph(folder: Path, embed: Embed) -> Any:
    import sqlite3

    from langgraph.store.sqlite import SqliteStore

    if not hasattr(sqlite3.Connection, "enable_load_extension"):  # It needs one, which many Pythons cannot load.
        import pysqlite3 as sqlite3

    connection = sqlite3.connect(folder / "langgraph.db", check_same_thread=False, isolation_level=None)
    store = SqliteStore(connection, index={"dims": DIMENSIONS, "embed": embed, "fields": ["text"]})
    store.setup()
    return store
