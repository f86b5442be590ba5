"""Normalises Unicode in linear time. Never pass users' text straight to `unicodedata.normalize`."""

import re
import unicodedata
from itertools import pairwise

# Python sorts a run of combining marks in quadratic time. No language needs more than 30 in a row (Unicode's annex 15),
# so a longer run is normalised in parts. The class holds every mark, two halfwidth letters that become marks, and
# also signs such as emoji, between which a cut changes no word.
_LONG_RUN = re.compile(r"(?:[^\w\x00-\x7f]|[\uff9e\uff9f]){32}")


def nfkc(text: str) -> str:
    if text.isascii():
        return text
    cuts = [0, *(run.end() for run in _LONG_RUN.finditer(text)), len(text)]
    return "".join(unicodedata.normalize("NFKC", text[start:end]) for start, end in pairwise(cuts))
