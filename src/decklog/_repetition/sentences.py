"""The sentences of a text that say something, without the greetings and filler around them."""

import re
from functools import cache

from decklog._repetition import word_lists
from decklog._search import analyser, embedding

MOST = 48
"""A text with more sentences is compared in this many runs of them."""

# Not after an initial or a common abbreviation.
_SENTENCE_END = re.compile(
    r"(?<=[.!?])(?<!\b[A-Za-z]\.)(?<!\b(?:Mr|Ms|Dr|St|Jr|No|vs)\.)(?<!Mrs\.)(?<! \.)\s+"
    r"|(?<=[。！？])|\n\s*\n|\n(?![a-z])"
)
_GREETING = re.compile(r"(?i:hi|hello|hey|dear|thanks|thank you)(?: @?[A-Z][\w.-]*| @[\w.-]+){1,2}(?=[,!:]|\.?$)")
_DENIAL = re.compile(r"(?i)\b(?:not|no|never|cannot)\b|n['’]t\b")
_DEMAND = re.compile(r"(?i)\d|`|\b(?:should|must|needs?|please|suggest|recommend)\b")
_HEDGE = re.compile(r"(?i)\b(?:would|could)\b")
_STANCE = re.compile(r"(?i)\b(?:agree|believe|think|convinced|true|right|correct|case|so|good|works?)\b")
_REBUTTAL = re.compile(r"(?i)\b(?:disagree|doubt|nonsense|myth)\b|(?:\bis|\bare|\bwas|['’]s) (?:wrong|false|untrue)\b")
_OFFER = re.compile(r"(?i)\b(?:let (?:me|us) know|feel free|look(?:ing)? forward|can['’]?(?:no)?t wait|no worries)\b")
_SIGNATURE = re.compile(r"[-–— ]*[A-Z]\w*(?: [A-Z]\w*)?")
_OF_SELF = re.compile(r"(?i)\b(?:i|me|my|today|week|day)\b")
_CLAUSE_END = re.compile(r"(?:[,:;]|\s[-–—])\s+(?:but\s+)?")


def of(text: str) -> list[str]:
    """A text that is nothing but courtesies is its own point."""
    sentences = _sentences(text)
    rests = [_without_filler(sentence) for sentence in sentences]
    if len(sentences) > 1 and _SIGNATURE.fullmatch(rests[-1]) and any(map(_takes_leave, sentences[-2:])):
        rests.pop()
    kept = list(filter(None, rests)) or sentences
    found = [piece for sentence in kept for piece in embedding.pieces(sentence)]
    run = max(1, -(-len(found) // MOST))
    return [" ".join(found[at : at + run]) for at in range(0, len(found), run)]


def pieces(text: str) -> list[str]:
    """What gets a vector: all the points together, and then each if there are several."""
    found = of(text)
    return found if len(found) == 1 else [" ".join(found), *found]


def substance(text: str) -> int:
    """How many different words of the text could be what it is about."""
    return len(set(analyser.terms(text)) - _courtesy() - _talk())


def is_aside(sentence: str) -> bool:
    """Whether it may be small talk: "I read this on the train". That is too unsure to drop it unseen."""
    chatty = _is_courtesy(sentence) or _OF_SELF.search(sentence)
    return bool(chatty) and substance(sentence) <= 3 and not _takes_a_side(sentence)


def is_slight(sentence: str) -> bool:
    """Whether it says too little to be a second point."""
    return is_aside(sentence) or (substance(sentence) <= 2 and not _takes_a_side(sentence))


def slots(one: str, other: str) -> tuple[str, str] | None:
    """What each text has between a header and a footer that they share, filler included."""
    ours, theirs = _sentences(one), _sentences(other)
    head = _in_common(ours, theirs)
    foot = _in_common(ours[head:][::-1], theirs[head:][::-1])
    frame = ours[:head], ours[len(ours) - foot :]
    if head + foot == min(len(ours), len(theirs)) or not all(any(map(_without_filler, part)) for part in frame):
        return None
    return " ".join(ours[head:-foot]), " ".join(theirs[head:-foot])


def is_all_filler(text: str) -> bool:
    return not any(map(_without_filler, _sentences(text)))


def _sentences(text: str) -> list[str]:
    return [part.strip() for part in _SENTENCE_END.split(text) if part.strip()]


def _in_common(ours: list[str], theirs: list[str]) -> int:
    """How many sentences both begin with."""
    return next(
        (at for at, pair in enumerate(zip(ours, theirs, strict=False)) if pair[0] != pair[1]),
        min(len(ours), len(theirs)),
    )


def _takes_a_side(sentence: str) -> bool:
    """As "I do not agree" does, but neither "I do not usually comment" nor "I could be wrong"."""
    if _DEMAND.search(sentence) or _REBUTTAL.search(sentence):
        return True
    has_a_subject = substance(sentence) > 1 or _STANCE.search(sentence)
    return bool(has_a_subject and (_DENIAL.search(sentence) or _HEDGE.search(sentence)))


def _without_filler(sentence: str) -> str:
    if greeting := _GREETING.match(sentence):
        sentence = sentence[greeting.end() :].lstrip(",!:. ")
    if (opening := _CLAUSE_END.search(sentence)) and _is_preamble(sentence[: opening.start()]):
        sentence = sentence[opening.end() :]
    return "" if _is_filler(sentence) else sentence


def _is_preamble(clause: str) -> bool:
    """Such as "Good point" before "but"."""
    return bool(analyser.terms(clause)) and not substance(clause) and _is_filler(clause)


def _is_filler(sentence: str) -> bool:
    said, terms = substance(sentence), set(analyser.terms(sentence))
    if not said:  # "This is not good" has no subject of its own, but it takes a side.
        return _is_courtesy(sentence) or not any(sign.search(sentence) for sign in (_DENIAL, _DEMAND, _HEDGE))
    has_figure = any(character.isdigit() for character in sentence)
    return _is_courtesy(sentence) and not has_figure and 3 * said <= len(terms)


def _is_courtesy(text: str) -> bool:
    return bool(_OFFER.search(text)) or not _courtesy().isdisjoint(analyser.terms(text))


def _takes_leave(sentence: str) -> bool:
    return _is_courtesy(sentence) or sentence.lower().startswith("best")


@cache
def _courtesy() -> frozenset[str]:
    return frozenset(analyser.terms(word_lists.COURTESY))


@cache
def _talk() -> frozenset[str]:
    return frozenset(analyser.terms(word_lists.TALK)) | analyser.everyday_terms()
