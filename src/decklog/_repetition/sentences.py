"""Splits a text into the sentences that say something, without greetings and filler."""

import operator
import re
from functools import cache
from itertools import takewhile

from decklog._repetition import word_lists
from decklog._search import analyser, embedding

_MAX_SENTENCES = 48  # A longer text is compared in this many runs of sentences.

# No sentence ends at an initial or a common abbreviation.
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
_ABOUT_SELF = re.compile(r"(?i)\b(?:i|me|my|today|week|day)\b")
_CLAUSE_END = re.compile(r"(?:[,:;]|\s[-–—])\s+(?:but\s+)?")


def split(text: str) -> list[str]:
    """A text that has only courtesies keeps them, since they are its point."""
    sentences = _split_raw(text)
    stripped = [_without_filler(sentence) for sentence in sentences]
    if len(sentences) > 1 and _SIGNATURE.fullmatch(stripped[-1]) and any(map(_is_sign_off, sentences[-2:])):
        stripped.pop()
    kept = list(filter(None, stripped)) or sentences
    found = [chunk for sentence in kept for chunk in embedding.chunks(sentence)]
    run = max(1, -(-len(found) // _MAX_SENTENCES))
    return [" ".join(found[start : start + run]) for start in range(0, len(found), run)]


def chunks(text: str) -> list[str]:
    """The sentences get one vector together, and then one each if there are several."""
    found = split(text)
    return found if len(found) == 1 else [" ".join(found), *found]


def without_courtesies(text: str) -> str:
    """This keeps more than `split` does. "The patch is old" has only everyday words, but it is no courtesy."""
    sentences = _split_raw(text)
    if len(sentences) > 2 and _SIGNATURE.fullmatch(sentences[-1]):
        is_signed = _is_sign_off(sentences[-2]) and not count_content_terms(sentences[-2])
        sentences = sentences[:-2] if is_signed else sentences
    kept = [rest for rest in map(_without_opening, sentences) if count_content_terms(rest) or not _is_courtesy(rest)]
    return " ".join(kept).strip() or text


def where_they_differ(one: str, other: str) -> tuple[str, str]:
    """Leave out filler, and the sentences that both texts have, as long as each is left with something of its own."""
    ours, theirs = split(one), split(other)
    if ours == theirs:  # What looked like filler is all that tells them apart.
        ours, theirs = (_split_raw(without_courtesies(text)) for text in (one, other))
    shared = set(ours) & set(theirs)
    our_rest, their_rest = ([sentence for sentence in side if sentence not in shared] for side in (ours, theirs))
    if our_rest and their_rest:
        return " ".join(our_rest), " ".join(their_rest)
    return " ".join(our_rest + sorted(shared)), " ".join(their_rest + sorted(shared))  # The model reads only so far.


def count_content_terms(text: str) -> int:
    return _count_content(set(analyser.terms(text)))


def is_aside(sentence: str) -> bool:
    """A sentence such as "I read this on the train" may be small talk, but not surely enough to drop it."""
    chatty = _is_courtesy(sentence) or _ABOUT_SELF.search(sentence)
    return bool(chatty) and count_content_terms(sentence) <= 3 and not _takes_stance(sentence)


def is_slight(sentence: str) -> bool:
    """Tell whether it says too little to be a second point."""
    return is_aside(sentence) or (count_content_terms(sentence) <= 2 and not _takes_stance(sentence))


def template_slots(one: str, other: str) -> tuple[str, str] | None:
    """Return what each text has between a shared header and footer, including filler."""
    ours, theirs = _split_raw(one), _split_raw(other)
    prefix = _common_prefix_length(ours, theirs)
    suffix = _common_prefix_length(ours[prefix:][::-1], theirs[prefix:][::-1])
    frame = ours[:prefix], ours[len(ours) - suffix :]
    if prefix + suffix == min(len(ours), len(theirs)) or not all(any(map(_without_filler, part)) for part in frame):
        return None
    return " ".join(ours[prefix:-suffix]), " ".join(theirs[prefix:-suffix])


def is_all_filler(text: str) -> bool:
    return not any(map(_without_filler, _split_raw(text)))


def _split_raw(text: str) -> list[str]:
    return [part.strip() for part in _SENTENCE_END.split(text) if part.strip()]


def _common_prefix_length(ours: list[str], theirs: list[str]) -> int:
    return sum(takewhile(bool, map(operator.eq, ours, theirs)))


def _takes_stance(sentence: str) -> bool:
    """The sentence "I do not agree" takes one, but "I do not usually comment" and "I could be wrong" do not."""
    if _DEMAND.search(sentence) or _REBUTTAL.search(sentence):
        return True
    has_a_subject = count_content_terms(sentence) > 1 or _STANCE.search(sentence)
    return bool(has_a_subject and (_DENIAL.search(sentence) or _HEDGE.search(sentence)))


def _without_filler(sentence: str) -> str:
    rest = _without_opening(sentence)
    return "" if _is_filler(rest) else rest


def _without_opening(sentence: str) -> str:
    if greeting := _GREETING.match(sentence):
        sentence = sentence[greeting.end() :].lstrip(",!:. ")
    if (opening := _CLAUSE_END.search(sentence)) and _is_preamble(sentence[: opening.start()]):
        sentence = sentence[opening.end() :]
    return sentence


def _is_preamble(clause: str) -> bool:
    """An example is "Good point" before "but"."""
    return bool(analyser.terms(clause)) and not count_content_terms(clause) and _is_filler(clause)


def _is_filler(sentence: str) -> bool:
    terms = set(analyser.terms(sentence))
    if not (content := _count_content(terms)):  # "This is not good" has no subject of its own, but it takes a side.
        return _is_courtesy(sentence) or not any(sign.search(sentence) for sign in (_DENIAL, _DEMAND, _HEDGE))
    return 3 * content <= len(terms) and _is_courtesy(sentence) and not any(map(str.isdigit, sentence))


def _count_content(terms: set[str]) -> int:
    return len(terms - _courtesy_terms() - _discourse_terms())


def _is_courtesy(text: str) -> bool:
    return bool(_OFFER.search(text)) or not _courtesy_terms().isdisjoint(analyser.terms(text))


def _is_sign_off(sentence: str) -> bool:
    return _is_courtesy(sentence) or sentence.lower().startswith("best")


@cache
def _courtesy_terms() -> frozenset[str]:
    return frozenset(analyser.terms(word_lists.COURTESY))


@cache
def _discourse_terms() -> frozenset[str]:
    return frozenset(analyser.terms(word_lists.DISCOURSE)) | analyser.everyday_terms()
