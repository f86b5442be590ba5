"""Reads the examples on a page of the docs. `python -m support.pages PAGE` runs them, in page order.

Python blocks share one namespace, and each `sh` block is a script of its own. A block that follows
`<!-- run by: FILE -->` is left to that file.
"""

import re
import subprocess
import sys
import textwrap
import types
from dataclasses import dataclass
from pathlib import Path

RUNNABLE = {"python", "sh"}

_BLOCK = re.compile(
    r"(?:<!-- run by: (?P<run_by>\S+) -->\s*?)?"
    r"^(?P<fence> *`{3,})(?P<language>[^\n`]*)\n(?P<code>.*?)^(?P=fence) *$",
    re.MULTILINE | re.DOTALL,
)


@dataclass(frozen=True)
class Block:
    line: int
    """The line of its opening fence."""
    language: str
    code: str
    run_by: str | None

    @property
    def runs_here(self) -> bool:
        return self.language in RUNNABLE and self.run_by is None


def blocks(page: Path) -> list[Block]:
    text = page.read_text(encoding="utf-8")
    return [
        Block(
            line=text.count("\n", 0, found.start("code")),
            language=found["language"].strip(),
            code=textwrap.dedent(found["code"]),
            run_by=found["run_by"],
        )
        for found in _BLOCK.finditer(text)
    ]


def run(page: Path) -> None:
    namespace = sys.modules["__main__"] = types.ModuleType("__main__")
    for block in blocks(page):
        if not block.runs_here:
            continue
        code = "\n" * block.line + block.code  # Errors then give the page's line numbers.
        if block.language == "python":
            exec(compile(code, page, "exec"), vars(namespace))
        elif status := subprocess.run(["bash", "-e", "-c", code, page], stdin=subprocess.DEVNULL).returncode:
            sys.exit(f"{page}:{block.line}: this example ended with code {status}:\n{block.code}")


if __name__ == "__main__":
    run(Path(sys.argv[1]))
