"""Words what is new in a brief, for a model that has been given an earlier one."""

import re
from collections.abc import Iterator, Sequence

from decklog._brief.knowledge import MAX_TEXT_LENGTH
from decklog._brief.layout import Section, quote

_ENDED, _GONE = "## No longer in force", "## No longer listed"
# A line of another section may be missing only because the topic has changed, or for lack of room.
_OPEN_MATTERS = (Section.GAPS.heading, Section.OTHERS.heading)
_OWN_WORK = ("- effect ", "- run ", "- the last attempt ")
_QUOTATION_OR_AGE = re.compile(r'("(?>(?:[^"\\]++|\\.)*)")|\[new\] |,? (?:\d+ (?:day|hour|minute)s? ago|just now)')


def describe(earlier: str, later: str, ended: Sequence[str], *, is_mid_turn: bool) -> str:
    """`ended` has the texts of memories that the model was shown, and that hold no more.

    In the middle of a turn the model has seen its tools' results, so the run's progress is not repeated.
    """
    before, after = dict(_lines(earlier)), dict(_lines(later))
    sections = {_ENDED: [f"- {quote(text, MAX_TEXT_LENGTH)}" for text in ended]}
    sections[_GONE] = [line for key, line in before.items() if key not in after and key[0] in _OPEN_MATTERS]
    for (heading, wording), line in after.items():
        is_own_work = is_mid_turn and heading == Section.RUN.heading and line.startswith(_OWN_WORK)
        if (heading, wording) not in before and not is_own_work:
            sections.setdefault(heading, []).append(line)
    return "\n\n".join("\n".join([heading, *lines]) for heading, lines in sections.items() if lines)


def _lines(brief: str) -> Iterator[tuple[tuple[str, str], str]]:
    """Yield each line under its heading and its wording without ages, since growing older is no news."""
    heading = ""
    for line in brief.split("\n"):
        if line.startswith("## "):
            heading = line
        elif line:  # The notice of what was left out is the only line that is no item.
            yield (heading if line.startswith("- ") else Section.MORE.heading, _QUOTATION_OR_AGE.sub(r"\1", line)), line
