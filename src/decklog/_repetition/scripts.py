"""Whether the embedder can read a text. To an English model, all Thai is one unknown word, and so all alike."""

from weakref import WeakKeyDictionary

from decklog._search import embedding
from decklog._search.embedding import Embedder

_END_OF_LATIN = "\u0250"
_UNRELATED = ["เรือออกจากท่าตอนเช้า", "ดอกเบี้ยทำให้หนี้โตเร็ว"]  # A boat leaves at dawn; interest makes debts grow.
_ALIKE = 0.9

_multilingual: WeakKeyDictionary[Embedder, bool] = WeakKeyDictionary()


def can_read(embedder: Embedder, text: str) -> bool:
    """Raises `ModelFailed`. Never call it inside a transaction."""
    letters = [character for character in text if character.isalpha()]
    if text.isascii() or 2 * sum(letter < _END_OF_LATIN for letter in letters) > len(letters):
        return True
    if embedder not in _multilingual:
        embedded = embedder.embed([_UNRELATED])
        one, other = embedding.unit(embedded.vectors[0], len(embedded.signature.vector))
        floor = embedded.signature.floor
        _multilingual[embedder] = (float(one @ other) - floor) / (1 - floor) < _ALIKE
    return _multilingual[embedder]
