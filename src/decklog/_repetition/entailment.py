"""This judge runs locally. Two texts make the same point if each follows from the other."""

import importlib
import math
import os

from decklog._repetition import sentences
from decklog._storage import values
from decklog._storage.locks import Mutex
from decklog.errors import InvalidInput, Refused

REPOSITORY = "cross-encoder/nli-deberta-v3-xsmall"
_REVISION = "a150876415327c80daeff35ca6f68f5ed8cf5c24"  # Pinning keeps upstream changes out of verdicts.
_MAX_TOKENS = 512  # Both texts share this limit.

# Two ways to make one point seldom entail each other strictly, so "neutral" counts little against them.
_WEIGHTS = {"entailment": 1.0, "contradiction": -0.75, "neutral": -0.25}
_MIDPOINT, _SLOPE = 1.0, 0.5  # On public pairs, about one different pair in twenty is then blocked.


class EntailmentJudge:
    """For `decklog.open(judge=)`. It needs the extra `judge`, and loads its model at once. Threads may share it.

    `model` is the name or the folder of a cross-encoder that has the labels entailment, neutral and contradiction.

    The default is `cross-encoder/nli-deberta-v3-xsmall`, which runs on PyTorch. It knows only English, and takes some
    near words for the same, such as "refunded" and "refundable".
    """

    def __init__(self, model: str | os.PathLike[str] = REPOSITORY) -> None:
        try:
            library = importlib.import_module("sentence_transformers")
        except ImportError as error:
            raise InvalidInput(
                f"The judge needs its model's library ({error}). Install decklog with its extra: pip install '.[judge]'"
            ) from None
        pinned = {"revision": _REVISION} if model == REPOSITORY else {}
        try:
            self._model = library.CrossEncoder(os.fspath(model), max_length=_MAX_TOKENS, **pinned)
            labels = {name.lower(): number for name, number in self._model.config.label2id.items()}
            self._weights = {labels[name]: weight for name, weight in _WEIGHTS.items()}
        except Exception as error:
            raise Refused(
                f"The judge's model {model} could not be loaded ({values.excerpt(repr(error), 300)}). Check the "
                "network, or pass the folder of an entailment model."
            ) from error
        self._mutex = Mutex("the judge's model")  # Its tokenizer cannot be used by two threads at once.

    def __call__(self, a: str, b: str) -> float:
        a, b = sentences.where_they_differ(a, b)  # Amid copied sentences, the model would miss a changed word.
        both_ways = self._mutex.run(lambda: self._model.predict([(a, b), (b, a)], show_progress_bar=False))
        scores = [sum(float(logits[label]) * weight for label, weight in self._weights.items()) for logits in both_ways]
        return 1 / (1 + math.exp((_MIDPOINT - sum(scores) / 2) * _SLOPE))
