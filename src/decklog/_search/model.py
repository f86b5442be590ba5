"""The choice of embedding model, and the default one: MiniLM on ONNX Runtime, from Hugging Face or a folder."""

import inspect
import os
import time
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeAlias

from decklog._search.turns import Turns
from decklog.errors import InvalidInput

Function: TypeAlias = Callable[[list[str]], Any]
Choice: TypeAlias = Function | str | os.PathLike[str] | None

DEFAULT = "default"

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_WEIGHTS, _TOKENIZER = "onnx/model_quantized.onnx", "tokenizer.json"
_WINDOW = 512  # Tokens. Callers cut text into pieces that fit.
_RETRY_SECONDS = 300  # After a failed load, so that a machine with no network does not wait on it at every call.


class Model:
    """Loads on its first call. Threads may share it."""

    def __init__(self, folder: str | None) -> None:
        self._folder = folder
        self._loading = Turns()
        self._parts: tuple[Any, Any] | None = None
        self._failure = ""
        self._retry_at = 0.0

    def __call__(self, texts: list[str]) -> Sequence[Any]:
        import numpy as np

        tokenizer, session = self._load()
        vectors = []
        # One at a time: the model quantises by the batch, so a text's vector would depend on its neighbours.
        for text in texts:
            ids = np.array([tokenizer.encode(text).ids], dtype=np.int64)
            inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
            vectors.append(session.run(None, inputs)[0][0].mean(axis=0))
        return vectors

    def _load(self) -> tuple[Any, Any]:
        with self._loading():
            if self._parts is None and time.monotonic() >= self._retry_at:
                try:
                    self._parts = _open(*map(self._path, (_TOKENIZER, _WEIGHTS)))
                except Exception as error:
                    self._failure = f"{self._folder or REPOSITORY} could not be loaded: {error}"
                    self._retry_at = time.monotonic() + _RETRY_SECONDS
            if self._parts is None:
                raise OSError(self._failure)
            return self._parts

    def _path(self, name: str) -> str:
        if self._folder is not None:
            return os.path.join(self._folder, name)
        if (cached := _cached(name)) is not None:
            return cached
        from huggingface_hub import hf_hub_download

        return str(hf_hub_download(REPOSITORY, name))


def choose(choice: Choice) -> Function | None:
    """The embedder that `decklog.open(embedder=)` names. Nothing is loaded yet."""
    if isinstance(choice, str) and choice == DEFAULT:
        setting = os.environ.get("DECKLOG_MODEL", "")
        return None if setting.lower() == "off" else shared(_folder(setting) if setting else None)
    if isinstance(choice, str | os.PathLike):
        return shared(_folder(choice))
    if choice is not None and (not callable(choice) or inspect.iscoroutinefunction(choice)):
        raise InvalidInput("`embedder` must be a plain function from texts to vectors, a model's folder, or None.")
    return choice


@cache
def shared(folder: str | None) -> Model:
    """One copy for all the stores of a process."""
    return Model(folder)


def _cached(name: str) -> str | None:
    """By the cache's documented layout. Importing `try_to_load_from_cache` would add half to a first search's time."""
    from huggingface_hub import constants

    folder = os.path.join(constants.HF_HUB_CACHE, f"models--{REPOSITORY.replace('/', '--')}")
    try:
        with open(os.path.join(folder, "refs", "main")) as revision:
            path = os.path.join(folder, "snapshots", revision.read(), name)
    except OSError:
        return None
    return path if os.path.isfile(path) else None


def _open(tokenizer_path: str, weights_path: str) -> tuple[Any, Any]:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Read on import.
    import onnxruntime  # type: ignore[import-untyped]
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(tokenizer_path)
    tokenizer.no_padding()
    tokenizer.enable_truncation(_WINDOW)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # A pool of threads would not survive a fork.
    return tokenizer, onnxruntime.InferenceSession(weights_path, options, providers=["CPUExecutionProvider"])


def _folder(path: str | os.PathLike[str]) -> str:
    return os.path.abspath(os.path.expanduser(path))
