"""An estimate of tokens that errs on the high side in every script, without loading a tokenizer."""

import math
import re

# A word takes the space before it into its first token. Anything else is matched one character at a time.
_PIECE = re.compile(r" ?([A-Z]?[a-z]+)| ?[!-~]|(.)", re.DOTALL)
_HARD_TO_SAY = re.compile(r"(?=[^aeiouy]{3})|[jqxz]|(?=[aeiouy]{3})")
# English has four or more. This is low enough to cover Finnish and Swahili in GPT-2's tokenizer.
_LETTERS_PER_TOKEN = 2


def estimate(text: str) -> int:
    """Words cost by their length, and all else a token for each byte, which no byte-level tokenizer exceeds.

    The estimate for several lines is the sum of those for each line and each line break.
    """
    total = 0
    for word, other in _PIECE.findall(text):
        total += _word(word) if word else len(other.encode()) or 1
    return total


def _word(word: str) -> int:
    # Random letters, as in an id, split into far more tokens than a word of their length.
    oddities = len(_HARD_TO_SAY.findall(word.lower()))
    # The first token takes one letter more, since short words are mostly common ones.
    return min(len(word), math.ceil((len(word) - 1 + 2 * oddities) / _LETTERS_PER_TOKEN) or 1)
