"""Turns texts into stored vectors with the embedder that the user chose."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from decklog._search import model
from decklog._storage import values

if TYPE_CHECKING:
    from numpy.typing import NDArray

_TEXTS_PER_CALL = 64
_CHUNK_BYTES = 480  # This fits the model's window in any script, and is too short to dilute a fact.
_SENTENCE = re.compile(r"(?>(?:[^.!?。！？\n]++|[.!?](?!\s))*).?", re.DOTALL)
_END_OF_LATIN = "\u0250"
_SAME_MODEL_COSINE = 0.95  # One quantised model agrees with itself to 0.98, and different models hardly at all.
_UNRELATED_TEXTS = [
    "The ferry leaves the harbour at dawn, whatever the weather.",
    "Compound interest makes small debts grow quickly.",
    "She added basil to the soup and turned down the heat.",
    "The compiler rejected a variable that was never declared.",
]
_UNRELATED_THAI = ["เรือออกจากท่าตอนเช้า", "ดอกเบี้ยทำให้หนี้โตเร็ว"]  # A boat leaves at dawn; interest makes debts grow.
_INDISTINCT_COSINE = 0.9


class ModelFailed(Exception):
    """The embedder cannot be used now. Callers fall back on terms, and report that."""


@dataclass(frozen=True)
class Signature:
    """An embedder's output for fixed texts identifies it, even among embedders of one size."""

    vector: bytes
    floor: float
    """Unrelated texts have this cosine: about 0 for MiniLM, but 0.75 for some models."""

    def matches(self, stored: bytes | None) -> bool:
        """Tell whether this embedder suits an index. `None` means that the index has no vectors yet."""
        if stored is None or stored == self.vector:
            return True
        if len(stored) != len(self.vector):
            return False
        ours, theirs = unit_vectors(self.vector + stored, len(stored))
        return bool(ours @ theirs >= _SAME_MODEL_COSINE)


@dataclass(frozen=True)
class Embedded:
    signature: Signature
    vectors: list[bytes]
    """Each document's chunk vectors are concatenated, with a signed byte for each dimension."""


class Embedder:
    def __init__(self, function: model.EmbedFunction) -> None:
        self._function = function
        self._signature: Signature | None = None
        self._multilingual: bool | None = None

    def signature(self) -> Signature:
        if self._signature is None:
            rows = self._call(_UNRELATED_TEXTS)
            first, *others = unit_vectors(b"".join(rows), len(rows[0]))
            floor = sum(float(first @ other) for other in others) / len(others)
            known = self._function.floor if isinstance(self._function, model.Model) else 0.0
            self._signature = Signature(rows[0], min(floor, 0.9) if floor > 0.2 else known)
        return self._signature

    @property
    def is_ready(self) -> bool:
        """Whether it has answered before, so that `signature` need not wait for a model to load."""
        return self._signature is not None

    @property
    def is_english_only(self) -> bool:
        """A function of the user's is trusted with any language."""
        return isinstance(self._function, model.Model) and not self._function.is_multilingual

    def can_search(self, text: str) -> bool:
        """The default model knows only the Latin script, and finds any two texts in another one alike."""
        return text.isascii() or not self.is_english_only or _latin_majority(text) >= 0

    def can_compare(self, text: str) -> bool:
        """Tell whether the repetition guard can trust this text's vectors. Never call it inside a transaction.

        For a text that is not mostly Latin, the embedder is tested on Thai. An English model finds all Thai alike.
        """
        if text.isascii() or _latin_majority(text) > 0:
            return True
        if self._multilingual is None:
            embedded, floor = self.embed([_UNRELATED_THAI]), self.signature().floor
            one, other = unit_vectors(embedded.vectors[0], len(embedded.signature.vector))
            self._multilingual = (float(one @ other) - floor) / (1 - floor) < _INDISTINCT_COSINE
        return self._multilingual

    def embed(self, documents: Sequence[Sequence[str]]) -> Embedded:
        """Embed documents, each given as its chunks. Never call it inside a transaction."""
        signature = self.signature()
        texts = [chunk for chunks in documents for chunk in chunks]
        starts = range(0, len(texts), _TEXTS_PER_CALL)
        rows = [row for start in starts for row in self._call(texts[start : start + _TEXTS_PER_CALL])]
        if any(len(row) != len(signature.vector) for row in rows):
            raise ModelFailed("its vectors are not all of one size")
        remaining = iter(rows)
        return Embedded(signature, [b"".join(next(remaining) for _ in chunks) for chunks in documents])

    def _call(self, texts: list[str]) -> list[bytes]:
        import numpy as np

        try:
            vectors = np.asarray(list(self._function(list(texts))), dtype=np.float32)
        except Exception as error:
            raise ModelFailed(values.excerpt(" ".join(str(error).split()) or type(error).__name__, 400)) from error
        if vectors.ndim != 2 or len(vectors) != len(texts) or not vectors.size or not np.isfinite(vectors).all():
            raise ModelFailed("it did not return one vector of finite numbers for each text")
        largest = np.abs(vectors).max(axis=1, keepdims=True).clip(min=1e-30)
        return [row.tobytes() for row in np.rint(vectors / largest * 127).astype(np.int8)]


def chunks(text: str) -> list[str]:
    """Group whole sentences into chunks that fit the model, so that any part of a long text can match."""
    found = [""]
    used = 0
    for sentence in _SENTENCE.findall(text):
        parts = [sentence]
        if (length := len(sentence.encode())) > _CHUNK_BYTES:
            size = _CHUNK_BYTES * len(sentence) // length
            parts = re.findall(rf"(?s).{{1,{size}}}(?:\s|\Z)|.{{{size}}}", sentence)
        for part in parts:
            length = len(part.encode())
            if (used := used + length) > _CHUNK_BYTES:
                found.append("")
                used = length
            found[-1] += part
    return [chunk.strip() for chunk in found if chunk.strip()] or [text]


def unit_vectors(stored: bytes, dimensions: int) -> "NDArray[Any]":
    import numpy as np

    rows = np.frombuffer(stored, dtype=np.int8).reshape(-1, dimensions).astype(np.float32)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1)
    return rows


def _latin_majority(text: str) -> int:
    """Return how many more of the letters are Latin than are not."""
    return sum(1 if letter < _END_OF_LATIN else -1 for letter in text if letter.isalpha())
