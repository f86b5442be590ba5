"""Runs several examples through a model as one row, with no padding, and with what they begin with computed once.

The row is a prefix tree, in which a token attends only to its ancestors. In a short lesson the template and the
instructions are half of the tokens, so this about halves the work.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch

from decklog._learning.examples import Example

ROW_TOKENS = 512  # Attention costs the square of a row's length. No common sliding window is shorter, either.


class Row:
    def __init__(self, examples: Sequence[Example] = ()) -> None:
        self.examples: list[Example] = []
        self._nodes: dict[tuple[int, int], int] = {}  # From the parent's place and a token to that token's place.
        self._paths: list[list[int]] = []
        for example in examples:
            self.add(example)

    def __len__(self) -> int:
        return len(self._nodes)

    def add(self, example: Example) -> None:
        path = [-1]
        for token in example.inputs:
            path.append(self._nodes.setdefault((path[-1], token), len(self._nodes)))
        self.examples.append(example)
        self._paths.append(path[1:])

    def predict(self, model: Any) -> Sequence[torch.Tensor]:
        """Return each example's log-probabilities at the places of its reply. No other logits are computed."""
        lengths = [len(example.reply) for example in self.examples]
        wanted = [place for path, length in zip(self._paths, lengths, strict=True) for place in path[-length:]]
        inputs = {"input_ids": torch.tensor([[token for _, token in self._nodes]])}
        if len(self.examples) > 1:
            inputs |= self._tree(model.dtype)
        inputs["logits_to_keep"] = torch.tensor(wanted)
        logits = model(**{name: each.to(model.device) for name, each in inputs.items()}, use_cache=False).logits[0]
        if len(logits) != len(wanted):  # This model ignores `logits_to_keep`.
            logits = logits[wanted]
        return list(logits.float().log_softmax(-1).split(lengths))

    def _tree(self, dtype: torch.dtype) -> dict[str, torch.Tensor]:
        positions = torch.zeros(len(self), dtype=torch.long)
        mask = torch.full((len(self), len(self)), torch.finfo(dtype).min, dtype=dtype)
        for path in map(torch.tensor, self._paths):
            positions[path] = torch.arange(len(path))
            later, earlier = torch.tril_indices(len(path), len(path))
            mask[path[later], path[earlier]] = 0
        return {"position_ids": positions[None], "attention_mask": mask[None, None]}


def pack(examples: Sequence[Example], row_tokens: int) -> Iterator[Row]:
    """An example that is longer than `row_tokens` has a row to itself."""
    row = Row()
    for example in examples:
        if row.examples and len(row) + len(example.inputs) > row_tokens:
            yield row
            row = Row()
        row.add(example)
    if row.examples:
        yield row


def row_tokens_for(model: Any, first: Example, second: Example) -> int:
    """Try packing on this model, and return 0 if it changes a prediction, as it does in one with recurrent layers."""
    window = getattr(model.config, "sliding_window", None) or ROW_TOKENS
    with torch.no_grad():
        [alone] = Row([second]).predict(model)
        try:
            _, packed = Row([first, second]).predict(model)
        except (IndexError, RuntimeError, TypeError, ValueError):  # It takes no such mask.
            return 0
    rounding = 1e-3 if model.dtype == torch.float32 else 5e-2
    return min(window, ROW_TOKENS) if float((alone - packed).abs().mean()) < rounding else 0
