"""The versions of each framework that its adapter supports. pyproject.toml has the same ranges."""

import re
from importlib import metadata

from decklog.errors import Refused

SUPPORTED = {
    "langchain": ("langchain", "1.3", "2"),
    "langgraph": ("langgraph", "1.2", "2"),
    "openai-agents": ("openai-agents", "0.21", "1"),
    "pydantic-ai": ("pydantic-ai-slim", "2.30", "3"),
}
"""For each extra, the distribution, its oldest version that is known to work, and its next major version."""


class FrameworkMissing(Refused, ImportError):
    """The framework is not installed in a version that the adapter supports."""


def require(extra: str) -> None:
    distribution, oldest, beyond = SUPPORTED[extra]
    try:
        installed = metadata.version(distribution)
    except metadata.PackageNotFoundError:
        found = "it is not installed"
    else:
        if _numbers(oldest) <= _numbers(installed) < _numbers(beyond):
            return
        found = f"{installed} is installed"
    wanted = f"{distribution}>={oldest},<{beyond}"
    raise FrameworkMissing(
        f"This adapter needs {wanted}, but {found}. Install decklog with its extra, pip install '.[{extra}]', or "
        f"run: pip install '{wanted}'"
    )


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:2]]
