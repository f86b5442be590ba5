"""Turns conversations into a model's tokens, by that model's own chat template."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from jinja2 import TemplateError
from torch import Tensor

from decklog._history.ratings import Turn
from decklog.errors import Refused

MAX_TOKENS = 1_024  # The memory of a step grows with the longest lesson.


@dataclass(frozen=True, eq=False)
class Example:
    prompt: list[int]
    reply: list[int]
    likeliest: tuple[Tensor, Tensor] | None = None
    """An anchor has the probabilities and the ids of the base model's likeliest tokens at each place in the reply."""

    @property
    def inputs(self) -> list[int]:
        """Nothing is predicted from the last token, so the model is spared it."""
        return self.prompt + self.reply[:-1]


class Encoder:
    def __init__(self, base: str, tokenizer: Any, positions: int | None) -> None:
        self._base = base
        self._tokenizer = tokenizer
        self._controls = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
        self.max_tokens = min(MAX_TOKENS, positions or MAX_TOKENS)

    def lesson(self, messages: Sequence[Turn]) -> Example | None:
        """Drop the oldest exchanges until the lesson fits. Return `None` if it never does, or could forge a turn."""
        if any(control in turn["content"] for turn in messages for control in self._controls):
            return None
        instructions = [turn for turn in messages if turn["role"] == "system"]
        dialogue = messages[len(instructions) :]
        fitting = None
        for start in reversed(range(0, len(dialogue), 2)):
            example = self.example([*instructions, *dialogue[start:]])
            if len(example.inputs) > self.max_tokens:
                break
            fitting = example
        return fitting

    def example(self, messages: Sequence[Turn]) -> Example:
        """The prompt is tokenised by itself, as it is when the model is asked. The reply ends with its turn."""
        prompt, whole = self._render(messages[:-1], ask=True), self._render(messages, ask=False)
        if whole.startswith(prompt):
            reply = whole.removeprefix(prompt).rstrip("\n")
        else:  # Some templates open a reply otherwise than they show a past one.
            reply = messages[-1]["content"] + (self._tokenizer.eos_token or "")
        return Example(self._tokens(prompt), self._tokens(reply))

    def prompt(self, text: str) -> list[int]:
        return self._tokens(self._render([Turn(role="user", content=text)], ask=True))

    def _render(self, messages: Sequence[Turn], *, ask: bool) -> str:
        try:
            return str(self._tokenizer.apply_chat_template(list(messages), tokenize=False, add_generation_prompt=ask))
        except TemplateError as error:
            raise Refused(
                f"The chat template of {self._base} does not take these lessons ({error}). Choose another base model."
            ) from error

    def _tokens(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False, verbose=False))
