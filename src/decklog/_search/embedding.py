"""Turns texts into stored vectors with whatever embedder the user chose, and says when that does not work."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from decklog._search import model
from decklog._storage import values

if TYPE_CHECKING:
    from numpy.typing import NDArray

_TEXTS_PER_CALL = 64
_PIECE_BYTES = 480  # A few sentences. It fits the model's window in any script, and one fact is not lost in it.
_END_OF_LATIN = "\u0250"
_SAME_MODEL = 0.95  # One quantised model gives a text vectors that agree to 0.98; different models, hardly at all.
_UNRELATED = [
    "The ferry leaves the harbour at dawn, whatever the weather.",
    "Compound interest makes small debts grow quickly.",
    "She added basil to the soup and turned down the heat.",
    "The compiler rejected a variable that was never declared.",
]


class ModelFailed(Exception):
    """The embedder cannot be used now. Whoever catches this goes on with words, and says so."""


@dataclass(frozen=True)
class Signature:
    """What an embedder makes of some fixed texts. It tells embedders apart, even two of one size."""

    vector: bytes
    floor: float
    """The cosine of unrelated texts: about 0 for MiniLM, but 0.75 for some models."""

    def matches(self, stored: bytes | None) -> bool:
        """Whether this embedder's vectors can join an index with that signature. `None` is one that has none yet."""
        if stored is None or stored == self.vector:
            return True
        if len(stored) != len(self.vector):
            return False
        ours, theirs = unit(self.vector + stored, len(stored))
        return bool(ours @ theirs >= _SAME_MODEL)


@dataclass(frozen=True)
class Embedded:
    signature: Signature
    vectors: list[bytes]
    """For each document, the vectors of its pieces end to end, a signed byte for each dimension."""


class Embedder:
    def __init__(self, function: model.Function) -> None:
        self._function = function
        self._signature: Signature | None = None

    def signature(self) -> Signature:
        if self._signature is None:
            rows = self._call(_UNRELATED)
            first, *others = unit(b"".join(rows), len(rows[0]))
            floor = sum(float(first @ other) for other in others) / len(others)
            self._signature = Signature(rows[0], min(floor, 0.9) if floor > 0.2 else 0.0)
        return self._signature

    def understands(self, text: str) -> bool:
        """The default model knows only the Latin script, and finds any two texts in another one alike."""
        if text.isascii() or not isinstance(self._function, model.Model):
            return True
        letters = [character for character in text if character.isalpha()]
        return 2 * sum(letter < _END_OF_LATIN for letter in letters) >= len(letters)

    def embed(self, documents: Sequence[Sequence[str]]) -> Embedded:
        """Embed documents, each given as its pieces. Never call it inside a transaction."""
        signature = self.signature()
        texts = [piece for pieces in documents for piece in pieces]
        rows = [
            row for at in range(0, len(texts), _TEXTS_PER_CALL) for row in self._call(texts[at : at + _TEXTS_PER_CALL])
        ]
        if any(len(row) != len(signature.vector) for row in rows):
            raise ModelFailed("its vectors are not all of one size")
        each = iter(rows)
        return Embedded(signature, [b"".join(next(each) for _ in pieces) for pieces in documents])

    def _call(self, texts: list[str]) -> list[bytes]:
        import numpy as np

        try:
            vectors = np.asarray(list(self._function(list(texts))), dtype=np.float32)
        except Exception as error:
            raise ModelFailed(values.excerpt(" ".join(str(error).split()) or type(error).__name__, 300)) from error
        if vectors.ndim != 2 or len(vectors) != len(texts) or not vectors.size or not np.isfinite(vectors).all():
            raise ModelFailed("it did not return one vector of finite numbers for each text")
        largest = np.abs(vectors).max(axis=1, keepdims=True).clip(min=1e-30)
        return [row.tobytes() for row in np.rint(vectors / largest * 127).astype(np.int8)]


def pieces(text: str) -> list[str]:
    """The text in runs of whole sentences that fit the model, so that a long one is found by any of its parts."""
    found = [""]
    for sentence in re.split(r"(?<=[.!?])(?=\s)|(?<=[。！？\n])", text):
        size = _PIECE_BYTES if sentence.isascii() else _PIECE_BYTES * len(sentence) // len(sentence.encode())
        for part in re.findall(rf"(?s).{{1,{size}}}(?:\s|\Z)|.{{{size}}}", sentence):
            if len((found[-1] + part).encode()) > _PIECE_BYTES:
                found.append("")
            found[-1] += part
    return [piece.strip() for piece in found if piece.strip()] or [text]


def unit(stored: bytes, dimensions: int) -> "NDArray[Any]":
    """Stored vectors as rows of length 1."""
    import numpy as np

    rows = np.frombuffer(stored, dtype=np.int8).reshape(-1, dimensions).astype(np.float32)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1)
    return rows
