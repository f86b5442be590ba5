"""Who is calling, and how far that reaches."""

from dataclasses import dataclass

from decklog._service.access_tokens import ROLES
from decklog.errors import InvalidInput, Refused


class Forbidden(Refused):
    """The caller's role or scope does not cover the call."""

    code = "forbidden"


@dataclass(frozen=True)
class Caller:
    name: str
    """The actor in the trail."""
    role: str
    agent: str | None = None
    """`None` reaches the whole store."""
    subject: str | None = None
    """`None` reaches the agent-wide scope and every subject."""

    def has(self, role: str) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)

    def require(self, role: str) -> None:
        if not self.has(role):
            raise Forbidden(
                f"Token {self.name!r} has the role {self.role!r}, and this needs {role!r}. Use a token with that role."
            )

    def reaches(self, agent: str, subject: str | None) -> bool:
        return self.agent in (None, agent) and self.subject in (None, subject)

    def place(self, agent: str | None, subject: str | None) -> tuple[str, str | None]:
        """The agent and subject of a call. What it leaves out is the caller's own."""
        agent = self.agent if agent is None else agent
        subject = self.subject if subject is None else subject
        if agent is None:
            raise InvalidInput(f"Token {self.name!r} is for the whole store, so it must name an agent. Pass `agent`.")
        if not self.reaches(agent, subject):
            own = self.agent if self.subject is None else f"{self.agent}/{self.subject}"
            raise Forbidden(
                f"Token {self.name!r} reaches only {own}. Leave out `agent` and `subject`, or use another token."
            )
        return agent, subject
