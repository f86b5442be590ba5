"""Splits a Markdown page into its list items, paragraphs and table rows, each with the headings above it."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from decklog._importing.sources.records import MalformedInput
from decklog._storage.values import excerpt

if TYPE_CHECKING:
    from markdown_it.token import Token
    from markdown_it.tree import SyntaxTreeNode as Node

EXPORT_MARK = "<!-- Written by `decklog export`. Edits here do not reach the store, and an import skips this page. -->"
MAX_LINES = 20_000
MAX_TOKENS = 200_000  # The parser makes five of a list item, and three of a table's cell.
MAX_LEVELS = 60  # A list takes two of the parser's levels, and a quotation one.

_MAX_LABEL = 200  # Each item repeats its headings and lead-ins, so they are cut to this length.
_MAX_LEAD_INS = 3
_FRONT_MATTER = re.compile(r"\A\s*(---|\+\+\+)[ \t]*\n[\w-]+ ?[:=].*?\n\1[ \t]*(\n|\Z)", re.DOTALL)
_TYPED_BULLET = re.compile(r"^([ \t]*)[•◦▪][ \t]", re.MULTILINE)
_CODE_OR_COMMENT = re.compile(r"(`[^`\n]*`)|<!--(?:(?!<!--).)*?-->", re.DOTALL)
_TAG = re.compile(r"</?[A-Za-z][^<>]*>")
_BOLD_LINE = re.compile(r"\*\*([^*]+)\*\*:?")
_INCLUDE = re.compile(r"@\S+\.md", re.IGNORECASE)  # This is how CLAUDE.md points to another file.
_LISTS, _CODE = ("bullet_list", "ordered_list"), ("fence", "code_block")


@dataclass
class Block:
    context: tuple[str, ...]
    """These are its headings, and then the lines that lead in to its list."""
    parts: list[str]


def without_front_matter(page: str) -> str:
    return _FRONT_MATTER.sub("", page, count=1)


def split(page: str) -> list[Block]:
    """Return the blocks in order. Their text keeps its inline Markdown, but not its line wrapping."""
    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode

    if page.count("\n") > MAX_LINES:
        raise MalformedInput(f"it has more than {MAX_LINES:,} lines")
    # A no-break space after "-" or "#" would hide an item or a heading.
    page = _TYPED_BULLET.sub(r"\1- ", without_front_matter(page.replace("\xa0", " ")))
    # A line such as "[todo]: ring" would vanish as a link's definition.
    parser = MarkdownIt("commonmark", {"maxNesting": MAX_LEVELS + 2}).enable("table").disable("reference")
    parser.block.parse(page, parser, {}, tokens := _LimitedTokens())
    return _Splitter().read(SyntaxTreeNode(tokens))


class _LimitedTokens(list["Token"]):
    """Stops the parser as soon as a page passes a limit."""

    def append(self, token: "Token") -> None:
        if token.level > MAX_LEVELS:  # The parser would drop what lies deeper, without a word.
            raise MalformedInput(f"its lists are nested {MAX_LEVELS // 2} deep or more")
        if len(self) >= MAX_TOKENS:
            raise MalformedInput(f"it has more than about {MAX_TOKENS // 4:,} items and table cells")
        super().append(token)


class _Splitter:
    def __init__(self) -> None:
        self._blocks: list[Block] = []
        self._headings: dict[int, str] = {}

    def read(self, root: "Node") -> list[Block]:
        self._read_children(root, ())
        return [block for block in self._blocks if block.parts]

    def _read_children(self, parent: "Node", lead_ins: tuple[str, ...]) -> None:
        last: Block | None = None
        in_item = parent.type == "list_item"
        for node in parent.children:
            if node.type == "heading":
                level = int(node.tag[1])
                above = {depth: text for depth, text in self._headings.items() if depth < level}
                self._headings, last = {**above, level: _label(_inline_text(node))}, None
            elif node.type in _CODE:
                last = self._add(f"```\n{node.content.rstrip()}\n```", node.content, lead_ins, onto=last)
            elif node.type == "paragraph":
                if not _INCLUDE.fullmatch(text := _inline_text(node)):
                    last = self._add(text, text, lead_ins, onto=last if in_item else None)
            elif node.type == "html_block":
                self._read_html(node, lead_ins)
            elif node.type == "table":
                self._read_table(node, (*lead_ins, *_take_lead_in(last, in_item)))
                last = None
            elif node.type in _LISTS:
                inner = (*lead_ins, *_take_lead_in(last, in_item))
                for item in node.children:
                    self._read_children(item, inner)
                last = None
            else:
                self._read_children(node, lead_ins)
                last = None

    def _read_html(self, node: "Node", lead_ins: tuple[str, ...]) -> None:
        """Tags such as <important> often wrap a list, which Markdown takes as part of the HTML."""
        for part in re.split(r"(?m)^[ \t]*[-*+][ \t]", _TAG.sub(" ", _without_comments(node.content))):
            self._add(" ".join(part.split()), part, lead_ins)

    def _read_table(self, table: "Node", lead_ins: tuple[str, ...]) -> None:
        header, *rows = (
            [_inline_text(cell) for cell in row.children] for part in table.children for row in part.children
        )
        for row in rows:
            cells = (
                f"{_label(name)}: {cell}" if name else cell for name, cell in zip(header, row, strict=False) if cell
            )
            self._add("; ".join(cells), "".join(row), lead_ins)

    def _add(self, text: str, content: str, lead_ins: tuple[str, ...], *, onto: Block | None = None) -> Block | None:
        """Start a block, or go on with one, unless the content has no letter or digit."""
        if not any(map(str.isalnum, content)):
            return onto
        if onto is None:
            context = (*self._headings.values(), *lead_ins[-_MAX_LEAD_INS:])
            self._blocks.append(onto := Block(tuple(filter(None, context)), []))
        onto.parts.append(text)
        return onto


def _take_lead_in(block: Block | None, is_item: bool) -> tuple[str, ...]:
    """Return what introduces a list, as "Never do these:" does. If it says nothing more, it is no block of its own."""
    if block is None:
        return ()
    text = block.parts[0]
    introduces = text.rstrip("*_").endswith((":", "：")) or bool(_BOLD_LINE.fullmatch(text))
    if introduces and len(block.parts) == 1 and len(text) <= _MAX_LABEL:
        block.parts = []
    elif introduces and len(text) > _MAX_LABEL:  # Its end is what bears on the list.
        text = f"…{text[1 - _MAX_LABEL :]}"
    return (_label(text),) if introduces or is_item else ()


def _inline_text(node: "Node") -> str:
    lines = _without_comments("".join(child.content for child in node.children)).split("\n")
    return " ".join(filter(None, map(str.strip, lines)))


def _without_comments(text: str) -> str:
    return _CODE_OR_COMMENT.sub(lambda found: found[1] or "", text)


def _label(text: str) -> str:
    bold = _BOLD_LINE.fullmatch(text)
    return excerpt((bold[1] if bold else text).rstrip(":： "), _MAX_LABEL)
