"""Reads the shape of conversations from their speakers and lengths: who is an assistant, and what answers what."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

ASSISTANTS = frozenset("assistant ai bot chatbot model agent llm gpt chatgpt claude gemini copilot tool system".split())
USERS = frozenset("user human customer".split())

# A person's turn has about 15 terms, and an assistant's several hundred. A speaker who is called an assistant needs
# one of these to count as one: a typical length, or a multiple of the other speakers' length. Any other needs both.
_NAMED_LENGTH, _NAMED_MULTIPLE = 30, 1.5
_UNNAMED_LENGTH, _UNNAMED_MULTIPLE = 60, 3
_SHORT_ANSWER_TERMS = 6


class Turns(NamedTuple):
    """Each array has a position for each message. A distance is 0 where there is no such message."""

    is_reply: NDArray[Any]
    """It is an assistant's. One that writes as briefly as the person it talks to counts as a person."""
    with_assistant: NDArray[Any]
    """Its conversation has such replies."""
    to_prompt: NDArray[Any]
    """A reply's prompt lies this many positions before it."""
    to_answer: NDArray[Any]
    """The next message of another speaker lies this many positions after it."""
    answers_reply: NDArray[Any]
    """It follows a reply that asks a question, and is too short to be understood without it."""
    relative_length: NDArray[Any]
    """This is its length over the mean: of all replies if it is one, and else of all other messages."""


def read_turns(
    group: NDArray[Any],
    speaker: NDArray[Any],
    length: NDArray[Any],
    asks: NDArray[Any],
    assistants: Collection[int],
    users: Collection[int],
) -> Turns:
    """The messages must be in order, with each conversation's together. The last two arguments number speakers."""
    positions = np.arange(len(group), dtype=np.int32)
    begins = np.concatenate([[True], group[1:] != group[:-1]])
    is_reply = _find_replies(group, speaker, length, assistants, users)
    prompt = np.maximum.accumulate(np.where(begins | ~is_reply, positions, 0))
    takes_over = begins | np.concatenate([[True], speaker[1:] != speaker[:-1]])
    answer = np.append(positions[takes_over][1:], 0)[takes_over.cumsum() - 1]
    side = is_reply.view(np.int8)
    mean_length = np.bincount(side, length + 1) / np.bincount(side).clip(min=1)
    return Turns(
        is_reply,
        np.bincount(group, is_reply)[group] > 0,
        (positions - prompt) * ~is_reply[prompt],
        ((answer - positions) * ~begins[answer]).astype(np.int32),
        np.roll(is_reply & asks, 1) & ~begins & ~is_reply & (length <= _SHORT_ANSWER_TERMS),
        ((length + 1) / mean_length[side]).astype(np.float32),
    )


def _find_replies(
    group: NDArray[Any],
    speaker: NDArray[Any],
    length: NDArray[Any],
    assistants: Collection[int],
    users: Collection[int],
) -> NDArray[Any]:
    """Judge each speaker of each conversation, by geometric means, which one pasted page hardly moves."""
    speakers = int(speaker.max()) + 1
    pairs, pair = np.unique(group * speakers + speaker, return_inverse=True)
    conversation, who = np.divmod(pairs, speakers)
    count, total = np.bincount(pair), np.bincount(pair, np.log1p(length))
    others = np.bincount(conversation, count)[conversation] - count
    typical = np.exp(total / count)
    multiple = typical / np.exp((np.bincount(conversation, total)[conversation] - total) / others.clip(min=1))
    multiple[others == 0] = 1
    named = np.isin(who, list(assistants)) & ((typical >= _NAMED_LENGTH) | (multiple >= _NAMED_MULTIPLE))
    unnamed = ~np.isin(who, list(users)) & (typical >= _UNNAMED_LENGTH) & (multiple >= _UNNAMED_MULTIPLE)
    unnamed &= count > 1  # One long message is as likely to be a letter.
    return np.asarray((named | unnamed)[pair])
