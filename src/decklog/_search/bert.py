"""Runs a BERT sentence encoder from its safetensors weights, with NumPy.

PyTorch would do the same, but it is a gigabyte to install and takes seconds to import, which every command would pay.
"""

import json
import math
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

CONFIG, WEIGHTS = "config.json", "model.safetensors"
_VOCABULARY = "embeddings.word_embeddings.weight"

_Array = NDArray[np.float32]


class Encoder:
    def __init__(self, folder: str) -> None:
        from safetensors import safe_open

        with open(os.path.join(folder, CONFIG), encoding="utf-8") as config:
            self._config = json.load(config)
        if (self._config.get("model_type"), self._config.get("hidden_act")) != ("bert", "gelu"):
            raise ValueError("only a BERT model can be run from safetensors")
        file: Any = safe_open(os.path.join(folder, WEIGHTS), framework="numpy")
        # The vocabulary is four fifths of the weights. It stays on disk, and only the rows in use are read.
        self._vocabulary = file.get_slice(_VOCABULARY)
        self._weights = {name: file.get_tensor(name) for name in set(file.keys()) - {_VOCABULARY}}

    def __call__(self, ids: list[int]) -> _Array:
        """Return a vector for each token."""
        states = np.concatenate([self._vocabulary[token : token + 1] for token in ids])
        states += self._weights["embeddings.position_embeddings.weight"][: len(ids)]
        states += self._weights["embeddings.token_type_embeddings.weight"][0]
        states = self._normalise("embeddings", states)
        for number in range(self._config["num_hidden_layers"]):
            layer = f"encoder.layer.{number}"
            states = self._add(f"{layer}.attention.output", states, self._attend(f"{layer}.attention.self", states))
            states = self._add(f"{layer}.output", states, _gelu(self._linear(f"{layer}.intermediate.dense", states)))
        return states

    def _attend(self, name: str, states: _Array) -> _Array:
        by_head = (len(states), self._config["num_attention_heads"], -1)
        query, key, value = (
            self._linear(f"{name}.{part}", states).reshape(by_head).swapaxes(0, 1) for part in ("query", "key", "value")
        )
        scores = query @ key.swapaxes(1, 2) / math.sqrt(query.shape[-1])
        shares = np.exp(scores - scores.max(axis=-1, keepdims=True))
        shares /= shares.sum(axis=-1, keepdims=True)
        return np.asarray((shares @ value).swapaxes(0, 1).reshape(states.shape))

    def _add(self, name: str, states: _Array, update: _Array) -> _Array:
        return self._normalise(name, states + self._linear(f"{name}.dense", update))

    def _linear(self, name: str, states: _Array) -> _Array:
        return np.asarray(states @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"])

    def _normalise(self, name: str, states: _Array) -> _Array:
        centred = states - states.mean(axis=-1, keepdims=True)
        centred /= np.sqrt((centred * centred).mean(axis=-1, keepdims=True) + self._config["layer_norm_eps"])
        return np.asarray(centred * self._weights[f"{name}.LayerNorm.weight"] + self._weights[f"{name}.LayerNorm.bias"])


def _gelu(x: _Array) -> _Array:
    """This is the usual approximation by tanh, since NumPy has no error function."""
    return np.asarray(0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))))
