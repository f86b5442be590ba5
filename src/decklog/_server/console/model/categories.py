"""One part of a page of things that wait for a person."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from decklog._server.console.model.viewer import Page, paginate
from decklog._storage import Address, Row

CARDS_PER_PAGE = 20


@dataclass(frozen=True)
class Category:
    total: int
    page: Page[Any]
    scopes_left_out: int = 0
    by_words_alone: bool = False


def load_category(
    only: str | None, start: int, name: str, waiting: Sequence[Row], load: Callable[..., Any]
) -> Category:
    """Each row begins with an agent and a subject. With `only`, any other category is counted but not loaded."""
    page = paginate(waiting if only in (None, name) else [], start, CARDS_PER_PAGE)
    return Category(len(waiting), page.map(lambda row: load(Address(*row[:2]), *row[2:])))
