"""A person's word on one of the agent's replies, from which the agent can be trained."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from decklog._history import messages, ratings
from decklog._history.messages import Message
from decklog._history.ratings import Rating
from decklog._search import index
from decklog._server.console.actions import memory_parts as parts
from decklog._server.console.actions.declaration import Action, Field, Form, Notice, Question, Target, Undo
from decklog._server.console.display import link
from decklog._server.console.model import conversations
from decklog._storage import Address, Transaction, values
from decklog.errors import NotFound


@dataclass(frozen=True)
class _Reply:
    message: Message
    rating: Rating | None


class _OnReply(Action[_Reply]):
    fields: ClassVar[Sequence[Field]] = (Field("better", "A better wording (optional)", "textarea"),)

    def look(self, tx: Transaction, form: Form) -> Target[_Reply]:
        scope, name = form.view.address, values.check_name(form.param("name"), "conversation's name")
        index.lock(tx, messages.CORPUS, scope)
        found = messages.read_around(tx, scope, name, values.check_name(form.param("message"), "message's id"), 0)
        if not found or Address(found[0].agent, found[0].subject) != scope:
            raise NotFound(f"There is no such message in {scope}. It may have been erased or pruned.")
        [message] = found
        rating = ratings.of_messages(tx, scope, name, [message.id]).get(message.id)
        facts = [("Reply", values.excerpt(message.text, 2000))]
        facts.append(("Rating", "None" if rating is None else "Good" if rating.good else "Bad"))
        facts += [("Better wording", values.excerpt(rating.better, 2000))] if rating and rating.better else []
        url, trail = link("conversation", scope, name=name, around=message.id), rating and ("history", rating.id)
        seen = conversations.fingerprint(rating)
        return Target(_Reply(message, rating), scope, f"A reply in {name}", seen, url, facts, trail)


class _Rate(_OnReply):
    is_good: bool

    def question(self, form: Form, thing: _Reply) -> Question | None:
        if thing.rating is None or thing.rating.better is None or self._better(form, thing) is not None:
            return None
        return Question(
            "Drop the better wording?", "The better wording of this reply goes, and cannot be brought back."
        )

    def perform(self, form: Form, thing: _Reply) -> None:
        with form.view.open_scope("operator") as scope:
            message = thing.message
            scope.history.rate(message.conversation, message.id, good=self.is_good, better=self._better(form, thing))

    def notice(self, tx: Transaction, form: Form, before: _Reply) -> Notice:
        better, earlier = self._better(form, before), before.rating
        text = f"Rated {'good' if self.is_good else 'bad'}: the reply {parts.quote(before.message.text)}."
        if better is not None:
            text += f" {'Better still is' if self.is_good else 'The agent should have said'} {parts.quote(better)}."
        named = {"name": before.message.conversation, "message": before.message.id}
        if earlier is None:
            return Notice(text, undo=Undo(Unrate.path, named))
        can_undo = earlier.better is None and better is None and earlier.good != self.is_good
        return Notice(text, undo=Undo((Good if earlier.good else Bad).path, named) if can_undo else None)

    def _better(self, form: Form, reply: _Reply) -> str | None:
        """The field comes filled with the wording of a bad rating, which whoever now says "good" does not mean."""
        typed, earlier = form.text("better"), reply.rating
        is_left_over = (
            earlier is not None and not earlier.good and (earlier.better or "").split() == (typed or "").split()
        )
        return None if self.is_good and is_left_over else typed


class Good(_Rate):
    path, label, is_good = "reply/good", "Good", True


class Bad(_Rate):
    path, label, is_good = "reply/bad", "Bad", False


class Unrate(_OnReply):
    path, label, fields = "reply/unrate", "Take the rating back", ()

    def perform(self, form: Form, thing: _Reply) -> None:
        form.param("seen")
        if (rating := thing.rating) is not None:
            form.view.write(lambda tx: ratings.withdraw(tx, form.view.address, rating.id))

    def notice(self, tx: Transaction, form: Form, before: _Reply) -> Notice:
        return Notice(f"Took back the rating of the reply {parts.quote(before.message.text)}.")
