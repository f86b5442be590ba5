"""Checks a caller's role and the scopes that it may access."""

from dataclasses import dataclass

from decklog._service.access_tokens import ROLES
from decklog.errors import InvalidInput, Refused


class Forbidden(Refused):
    """The caller's role or scope does not cover the call."""

    code = "forbidden"


@dataclass(frozen=True)
class Caller:
    """`name` is the actor in the trail. An `agent` or `subject` of `None` means all of them."""

    name: str
    role: str
    agent: str | None = None
    subject: str | None = None

    def has_role(self, role: str) -> bool:
        return role in ROLES[self.role]

    def require_role(self, role: str) -> None:
        if not self.has_role(role):
            raise Forbidden(
                f"Token {self.name!r} has the role {self.role!r}, and this needs {role!r}. Use a token with that role."
            )

    def can_access(self, agent: str, subject: str | None) -> bool:
        return self.agent in (None, agent) and self.subject in (None, subject)

    def resolve_scope(self, agent: str | None, subject: str | None) -> tuple[str, str | None]:
        """The agent and subject default to the caller's."""
        agent = self.agent if agent is None else agent
        subject = self.subject if subject is None else subject
        if agent is None:
            raise InvalidInput(f"Token {self.name!r} is for the whole store, so it must name an agent. Pass `agent`.")
        if not self.can_access(agent, subject):
            allowed = self.agent if self.subject is None else f"{self.agent}/{self.subject}"
            raise Forbidden(
                f"Token {self.name!r} reaches only {allowed}. Leave out `agent` and `subject`, or use another token."
            )
        return agent, subject
