"""Chooses the embedding model, and runs the default one, MiniLM, on ONNX Runtime."""

import inspect
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, TypeAlias

from decklog._storage.locks import Mutex
from decklog.errors import InvalidInput

EmbedFunction: TypeAlias = Callable[[list[str]], Any]
EmbedderChoice: TypeAlias = EmbedFunction | str | os.PathLike[str] | None

DEFAULT = "default"

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"  # Pinning keeps upstream changes out of results.
_WEIGHTS, _TOKENIZER = "onnx/model_quantized.onnx", "tokenizer.json"
_MAX_TOKENS = 512  # Callers cut text into chunks that fit.
_DOWNLOAD_SECONDS = 600  # A thread waits this long for another that is loading the model.
_RETRY_SECONDS = 300  # Without this pause, an offline machine would wait for the network at every call.


class Model:
    """The model loads on its first call. Threads may share it."""

    def __init__(self, folder: str | None) -> None:
        self._folder = folder
        self._loading = Mutex("the embedding model", timeout=_DOWNLOAD_SECONDS)
        self._loaded: tuple[Any, Any] | None = None
        self._failure = ""
        self._retry_at = 0.0

    def __call__(self, texts: list[str]) -> Sequence[Any]:
        import numpy as np

        tokenizer, session = self._loaded or self._loading.run(self._load)
        vectors = []
        # The model quantises per batch, so batching would make a text's vector depend on its neighbours.
        for text in texts:
            ids = np.array([tokenizer.encode(text).ids], dtype=np.int64)
            inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
            vectors.append(session.run(None, inputs)[0][0].mean(axis=0))
        return vectors

    def _load(self) -> tuple[Any, Any]:
        if self._loaded is None and time.monotonic() >= self._retry_at:
            try:
                self._loaded = _load_folder(self._folder or _default_folder())
            except Exception as error:
                self._failure = f"{self._folder or REPOSITORY} could not be loaded: {error}"
                self._retry_at = time.monotonic() + _RETRY_SECONDS
        if self._loaded is None:
            raise OSError(self._failure)
        return self._loaded


def resolve_embedder(choice: EmbedderChoice) -> EmbedFunction | None:
    """Resolve `decklog.open(embedder=)` without loading anything."""
    if isinstance(choice, str) and choice == DEFAULT:
        setting = os.environ.get("DECKLOG_MODEL", "")
        return None if setting.lower() == "off" else shared_model(_folder(setting) if setting else None)
    if isinstance(choice, str | os.PathLike):
        return shared_model(_folder(choice))
    if choice is not None and (not callable(choice) or inspect.iscoroutinefunction(choice)):
        raise InvalidInput("`embedder` must be a plain function from texts to vectors, a model's folder, or None.")
    return choice


@cache
def shared_model(folder: str | None) -> Model:
    """All the stores of a process share one copy."""
    return Model(folder)


def _default_folder() -> str:
    """Use the cache's documented layout, since importing `try_to_load_from_cache` slows a first search by half."""
    from huggingface_hub import constants

    cached = os.path.join(constants.HF_HUB_CACHE, f"models--{REPOSITORY.replace('/', '--')}")
    pinned = os.path.join(cached, "snapshots", REVISION)
    if _has_model(pinned):
        return pinned
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download(REPOSITORY, _WEIGHTS, revision=REVISION)
        return os.path.dirname(hf_hub_download(REPOSITORY, _TOKENIZER, revision=REVISION))
    except Exception:
        # The first release fetched the main branch, and a machine that is offline may have nothing else.
        with suppress(OSError), open(os.path.join(cached, "refs", "main")) as revision:
            if _has_model(fetched := os.path.join(cached, "snapshots", revision.read())):
                return fetched
        raise


def _has_model(folder: str) -> bool:
    return all(os.path.isfile(os.path.join(folder, name)) for name in (_TOKENIZER, _WEIGHTS))


def _load_folder(folder: str) -> tuple[Any, Any]:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # The import reads this.
    import onnxruntime  # type: ignore[import-untyped]
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(os.path.join(folder, _TOKENIZER))
    tokenizer.no_padding()
    tokenizer.enable_truncation(_MAX_TOKENS)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # A pool of threads would not survive a fork.
    weights = os.path.join(folder, _WEIGHTS)
    return tokenizer, onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])


def _folder(path: str | os.PathLike[str]) -> str:
    return os.path.abspath(os.path.expanduser(path))
