"""What an action says about itself: its target, its question, what it does, and its notice."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Literal, TypeAlias, TypeVar

from starlette.datastructures import QueryParams

from decklog._server.console.model.viewer import Viewer
from decklog._storage import Address, Transaction
from decklog.errors import InvalidInput

T = TypeVar("T")
Link: TypeAlias = tuple[str, str]
"""A label and a URL."""

ACTIONS: dict[str, "Action[Any]"] = {}
"""Every action, by its path under /console."""


@dataclass(frozen=True)
class Field:
    name: str
    label: str
    kind: Literal["text", "textarea", "checkbox", "select", "hidden"] = "text"
    choices: Sequence[tuple[str, str]] = ()
    """The value and the label of each choice. The first is the default."""
    required: bool = False


REASON = Field("reason", "Reason (optional)")


@dataclass(frozen=True)
class Form:
    """A form as it was sent. The query names the target, and `typed` is the body, exactly as it was typed."""

    view: Viewer
    query: QueryParams
    typed: Mapping[str, str] = field(default_factory=dict)

    def param(self, name: str) -> str:
        if name not in self.query:
            raise InvalidInput(f"This request does not name its {name}. Load the page again, and resend it.")
        return self.query[name]

    def text(self, name: str) -> str | None:
        """A blank field counts as not given."""
        return self.typed.get(name, "").strip() or None

    def is_ticked(self, name: str) -> bool:
        return self.typed.get(name, "").lower() in ("on", "1", "true", "yes")

    def json(self, name: str) -> Any:
        try:
            return json.loads(self.text(name) or "null")
        except (ValueError, RecursionError) as error:
            raise InvalidInput(f"The {name} is not JSON ({error}). Mend it, or send it as plain text.") from None

    @property
    def reason(self) -> str | None:
        return self.text("reason")


@dataclass(frozen=True)
class Target(Generic[T]):
    """What an action applies to, as it is now."""

    value: T
    scope: Address
    name: str
    """What a heading calls it, such as "Effect refund:4711"."""
    fingerprint: str
    """This changes with whatever the person's decision rests on, including any count in the question."""
    url: str
    facts: Sequence[tuple[str, str]] = ()
    """Labels and texts, shown with a question or a refusal."""
    trail: tuple[str, str] | None = None
    """The family and the key of its events, such as ("effect", key). They tell who changed it."""
    also_accepts: Sequence[str] = ()
    """The fingerprints of earlier states from which the decision still follows."""
    links: Sequence[Link] = ()
    """Other pages that bear on the decision, shown with a question or a refusal."""


@dataclass(frozen=True)
class Question:
    heading: str
    consequence: str
    """What will follow, with the amount or the count."""
    items: Sequence[str] = ()
    fields: Sequence[Field] = ()
    """These are asked for besides the action's own."""


@dataclass(frozen=True)
class Undo:
    path: str
    params: Mapping[str, str | Sequence[str]]
    """The scope is that of the action's target, and the fingerprint is taken as the action leaves things."""


@dataclass(frozen=True)
class Notice:
    text: str
    """It names what was done, and to what. The page adds the scope."""
    warning: str = ""
    links: Sequence[Link] = ()
    undo: Undo | None = None
    go_to: str | None = None
    """Where to go instead of back, if the action has removed the page that it came from."""


class Action(ABC, Generic[T]):
    """A subclass that sets `path` gets a POST route, and can be offered by a template."""

    path: ClassVar[str]
    label: ClassVar[str]
    tone: ClassVar[Literal["", "primary", "danger"]] = ""
    fields: ClassVar[Sequence[Field]] = (REASON,)
    erases: ClassVar[bool] = False
    """An erasure takes many transactions, so only its first is guarded. Its notice must not quote what it erases."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "path" in vars(cls):
            ACTIONS[cls.path] = cls()

    @abstractmethod
    def look(self, tx: Transaction, form: Form) -> Target[T]:
        """Take the lock that the change will take, and then read the target. Raise `NotFound` if it has gone."""

    def question(self, form: Form, thing: T) -> Question | None:
        """Whatever can cause a payment or destroy something must return one."""
        return None

    def is_too_late(self, thing: T) -> bool:
        """Whether `perform` will refuse whatever is typed, so that the refusal must not offer the button again."""
        return False

    @abstractmethod
    def perform(self, form: Form, thing: T) -> None:
        """Call the library. The guard runs inside its write transactions, up to the one that adds to the trail."""

    @abstractmethod
    def notice(self, tx: Transaction, form: Form, before: T) -> Notice:
        """This runs at the end of the transaction that acted, and `tx.recorded` has the keys of what that changed."""
