"""The library's rules about memory and search, under the names by which templates call them."""

from decklog._brief import fit
from decklog._history.messages import with_ellipses
from decklog._memory import due_dates, review
from decklog._search import marks
from decklog._server.console.actions.memory_parts import overriding
from decklog._server.console.model import conversations, knowledge

FILTERS = {
    "overriding": overriding,
    "passage": marks.passage,
    "rating_fingerprint": conversations.fingerprint,
    "split_at_matches": marks.split_at_matches,
    "with_ellipses": with_ellipses,
}
FUNCTIONS = {
    "due_dates": due_dates,
    "fingerprint": knowledge.fingerprint,
    "is_too_long": fit.is_too_long,
    "rules_at_stake": review.rules_at_stake,
    "too_long_for_brief": fit.too_long_for_brief,
}
