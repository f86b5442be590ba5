"""Turns ChatGPT's inline marks, which stand between private-use characters, into the words that it showed."""

import json
import re
from contextlib import suppress

_MARK = re.compile("\ue200(\\w{1,40})(?:\ue202([^\ue200\ue201]*))?\ue201")
# A reply may also have a mark that was cut off, brackets around a cited passage, or a citation of the older kind.
_REMNANT = re.compile(
    "\ue200\\w{1,40}\ue202[^\ue200\ue201\n]*\\Z|[\ue203\ue204\ue206]|【[\\d:]{1,20}†[^【】\n]{0,200}】"
)
_NAMED_KINDS = ("entity", "product_entity", "product")
_LINK_KINDS = ("url", "link_title", "video")


def as_shown(text: str, *, is_reply: bool) -> str:
    """A user's text loses only whole marks, since fonts for terminals put icons at the same code points."""
    text = _MARK.sub(lambda found: _words(found[1], (found[2] or "").split("\ue202")), text)
    return _REMNANT.sub("", text) if is_reply else text


def _words(kind: str, fields: list[str]) -> str:
    """Citations, pictures and widgets have no words of their own, except for a formula."""
    if kind in _LINK_KINDS:
        return f"{fields[0]} ({fields[-1]})" if len(fields) > 1 and "://" in fields[-1] else fields[0]
    with suppress(ValueError, RecursionError):
        match json.loads(fields[0]):
            case [_, str(name), *_] if kind in _NAMED_KINDS:
                return name
            case {"name": str(name)} if kind in _NAMED_KINDS:
                return name
            case dict(widgets) if kind == "genui":
                contents = (widget.get("content") for widget in widgets.values() if isinstance(widget, dict))
                return " ".join(content for content in contents if isinstance(content, str))
    return ""
