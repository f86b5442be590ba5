"""Estimates tokens, erring on the high side in every script, without loading a tokenizer.

The rates are round numbers, chosen to stay above GPT-2's and BERT's tokenizers on every passage in
benchmarks/tokens.py. English is then counted at about 1.3 times its true cost.
"""

import math
import re

# A word takes the space before it into its first token. Anything else is matched one character at a time.
_PIECE = re.compile(r"( ?)([A-Z]?[a-z]+)| ?[!-~]|(.)", re.DOTALL)
_UNPRONOUNCEABLE = re.compile(r"(?=[^aeiouy]{3})|[jqxz]|(?=[aeiouy]{3})")
_NOT_ENGLISH = re.compile(r"[^aeiouy]{5}|[aeiou]{4}|[jvz][^aeiouy]|q(?!u)|aa|ii|uu|kk|[aiouz]$")

# Each is one token, and rare in other languages that use these letters.
_ENGLISH = frozenset(
    """about after all always and any are ask because been before being between both but can could did does each every
    first from goes has have her here him his how if instead into it its just keep last like made make many may more
    most much must never new next not now off once one only other our out own said same she should since some such
    than that the their them then there these they this those through too two under unless until upon use used very
    were what when where which while who why with within without would you your""".split()
)
# These are one token too, but show English only in a line that has one of the above.
_ALSO_ENGLISH = frozenset(
    "a also an as at be by do for go he i in is me my no of on or over so to up us was we will".split()
)

_LETTERS_PER_TOKEN = 2  # This is low enough for Finnish and Swahili.
_NON_ENGLISH_FACTOR = 1.1  # Lines without English, such as Welsh, Luganda or base64, cost this much more.
_ENGLISH_LETTERS_PER_TOKEN = 4.5
_LONGEST_COMMON_WORD = 10  # Longer words are mostly jargon, which splits like a foreign word.
_ENGLISH_WINDOW = 4  # A word counts as English if a sign of English is within this many words of it.
_CHARACTERS_PER_TOKEN = 4  # Callers check budgets by this rule of thumb.


def estimate(text: str) -> int:
    """Words cost by their length, and all else a token for each byte, which no byte-level tokenizer exceeds.

    The estimate for several lines is the sum of those for each line with its line break.
    """
    return sum(map(_estimate_line, text.splitlines(keepends=True)))


def lower_bound(text: str) -> int:
    return math.ceil(len(text) / _CHARACTERS_PER_TOKEN)


def _estimate_line(line: str) -> int:
    pieces = _PIECE.findall(line)
    words = [(space, word) for space, word, _ in pieces if word]
    total: float = sum(len(other.encode(errors="replace")) or 1 for _, word, other in pieces if not word)
    signs = [index for index, (_, word) in enumerate(words) if word.lower() in _ENGLISH]
    if signs:
        signs += [index for index, (_, word) in enumerate(words) if word in _ALSO_ENGLISH]
    english = {index for sign in signs for index in range(sign - _ENGLISH_WINDOW, sign + _ENGLISH_WINDOW + 1)}
    for index, (space, word) in enumerate(words):
        if space and (word in _ENGLISH or word in _ALSO_ENGLISH):
            total += 1
        elif space and index in english and word.islower() and not _NOT_ENGLISH.search(word):
            total += _estimate_english_word(word)
        else:
            total += _estimate_word(word, follows_space=bool(space)) * (1 if signs else _NON_ENGLISH_FACTOR)
    return max(math.ceil(total), lower_bound(line))


def _estimate_english_word(word: str) -> float:
    beyond = max(0, len(word) - _LONGEST_COMMON_WORD)
    return max(1, (len(word) - beyond) / _ENGLISH_LETTERS_PER_TOKEN) + beyond


def _estimate_word(word: str, *, follows_space: bool) -> int:
    # Random letters, as in an id, split into far more tokens than a word of their length.
    oddities = len(_UNPRONOUNCEABLE.findall(word.lower()))
    # After a space the first token takes one letter more, since short words are mostly common ones.
    return min(len(word), math.ceil((len(word) - follows_space + 2 * oddities) / _LETTERS_PER_TOKEN) or 1)
