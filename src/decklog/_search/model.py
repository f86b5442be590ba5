"""Chooses the embedding model, and fetches and loads the two ready ones."""

import importlib.util
import inspect
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple, TypeAlias

from decklog._storage.locks import Mutex
from decklog.errors import InvalidInput

EmbedFunction: TypeAlias = Callable[[list[str]], Any]
EmbedderChoice: TypeAlias = EmbedFunction | str | os.PathLike[str] | None

DEFAULT, MULTILINGUAL = "default", "multilingual"

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"  # Pinning keeps upstream changes out of results.
_TOKENIZER, _ONNX_WEIGHTS = "tokenizer.json", "onnx/model_quantized.onnx"
_MAX_TOKENS = 512  # Callers cut text into chunks that fit.
_DOWNLOAD_SECONDS = 600  # A thread waits this long for another that is loading the model.
_RETRY_SECONDS = 300  # Without this pause, an offline machine would wait for the network at every call.


_Encode: TypeAlias = Callable[[list[int]], Any]


class _Source(NamedTuple):
    repository: str
    revision: str
    files: tuple[str, ...]

    def is_in(self, folder: str) -> bool:
        return all(os.path.isfile(os.path.join(folder, name)) for name in self.files)


_ENGLISH = _Source(REPOSITORY, REVISION, (_ONNX_WEIGHTS, _TOKENIZER))
_MULTILINGUAL = _Source(
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    ("config.json", "model.safetensors", _TOKENIZER),
)
_NO_MODEL_THERE = (
    f'it is no folder with a model. Choose "{DEFAULT}", "{MULTILINGUAL}", or a folder with {_TOKENIZER} and either '
    f"{_ONNX_WEIGHTS}, or config.json and model.safetensors"
)
_MULTILINGUAL_FLOOR = 0.05  # With this, its closest unrelated English texts score as those of the default model do.


class Model:
    """The model loads on its first call. Threads may share it."""

    def __init__(self, folder: str | None, *, is_multilingual: bool = False) -> None:
        self.is_multilingual = is_multilingual
        self.floor = _MULTILINGUAL_FLOOR if is_multilingual else 0.0
        """This cosine means what 0 does with the default model, for which all thresholds were chosen."""
        self._folder = folder
        self._source = _MULTILINGUAL if is_multilingual else _ENGLISH
        self._loading = Mutex("the embedding model", timeout=_DOWNLOAD_SECONDS)
        self._loaded: tuple[Any, _Encode] | None = None
        self._failure = ""
        self._retry_at = 0.0

    def __call__(self, texts: list[str]) -> Sequence[Any]:
        tokenizer, encode = self._loaded or self._loading.run(self._load)
        # The default model quantises per batch, so batching would make a text's vector depend on its neighbours.
        return [encode(tokenizer.encode(text).ids).mean(axis=0) for text in texts]

    def _load(self) -> tuple[Any, _Encode]:
        if self._loaded is None and time.monotonic() >= self._retry_at:
            try:
                if self.is_multilingual and importlib.util.find_spec("safetensors") is None:
                    raise OSError("its extra is missing. Run: pip install 'decklog[multilingual]'")
                folder = self._folder or _fetch(self._source)
                if not self._source.is_in(folder):
                    raise OSError(_NO_MODEL_THERE)
                self._loaded = _tokenizer(folder), (_numpy_encoder if self.is_multilingual else _onnx_encoder)(folder)
            except Exception as error:
                self._failure = f"{self._folder or self._source.repository} could not be loaded: {error}"
                self._retry_at = time.monotonic() + _RETRY_SECONDS
        if self._loaded is None:
            raise OSError(self._failure)
        return self._loaded


def resolve_embedder(choice: EmbedderChoice) -> EmbedFunction | None:
    """Resolve `decklog.open(embedder=)` without loading anything."""
    if isinstance(choice, str) and choice == DEFAULT:
        choice = os.environ.get("DECKLOG_MODEL", "")
        if choice.strip().lower() in ("", "off"):
            return None if choice.strip() else shared_model(None)
    if isinstance(choice, str) and not _ENGLISH.is_in(choice):  # A folder of that name comes before a ready model.
        if (name := choice.strip().lower()) == DEFAULT:
            return shared_model(None)
        if name == MULTILINGUAL:
            return shared_model(None, is_multilingual=True)
    if isinstance(choice, str | os.PathLike):
        folder = _folder(choice)
        return shared_model(folder, is_multilingual=_MULTILINGUAL.is_in(folder) and not _ENGLISH.is_in(folder))
    if choice is not None and (not callable(choice) or inspect.iscoroutinefunction(choice)):
        raise InvalidInput(
            '`embedder` must be a plain function from texts to vectors, "multilingual", a model\'s folder, or None.'
        )
    return choice


@cache
def shared_model(folder: str | None, *, is_multilingual: bool = False) -> Model:
    """All the stores of a process share one copy."""
    return Model(folder, is_multilingual=is_multilingual)


def _fetch(source: _Source) -> str:
    """Use the cache's documented layout, since importing `try_to_load_from_cache` slows a first search by half."""
    from huggingface_hub import constants

    cached = os.path.join(constants.HF_HUB_CACHE, f"models--{source.repository.replace('/', '--')}")
    pinned = os.path.join(cached, "snapshots", source.revision)
    if source.is_in(pinned):
        return pinned
    from huggingface_hub import hf_hub_download

    try:
        paths = [hf_hub_download(source.repository, name, revision=source.revision) for name in source.files]
        return os.path.dirname(paths[-1])
    except Exception as error:
        # The first release fetched the main branch, and a machine that is offline may have nothing else.
        with suppress(OSError), open(os.path.join(cached, "refs", "main")) as revision:
            if source.is_in(fetched := os.path.join(cached, "snapshots", revision.read())):
                return fetched
        raise OSError(
            f"fetching it from Hugging Face failed with {type(error).__name__}. Connect this machine once, "
            f"or set DECKLOG_MODEL to a folder with its {', '.join(source.files)}"
        ) from error


def _tokenizer(folder: str) -> Any:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(os.path.join(folder, _TOKENIZER))
    tokenizer.no_padding()
    tokenizer.enable_truncation(_MAX_TOKENS)
    return tokenizer


def _onnx_encoder(folder: str) -> _Encode:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # The import reads this.
    import numpy as np
    import onnxruntime  # type: ignore[import-untyped]

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # A pool of threads would not survive a fork.
    weights = os.path.join(folder, _ONNX_WEIGHTS)
    session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])

    def encode(tokens: list[int]) -> Any:
        ids = np.array([tokens], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        return session.run(None, inputs)[0][0]

    return encode


def _numpy_encoder(folder: str) -> _Encode:
    from decklog._search import bert

    return bert.Encoder(folder)


def _folder(path: str | os.PathLike[str]) -> str:
    return os.path.abspath(os.path.expanduser(path))
