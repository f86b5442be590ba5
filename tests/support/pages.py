"""Reads the examples on a page of the docs. `python -m support.pages PAGE` runs them, in page order.

Python blocks share one namespace, and each `sh` block is a script of its own, which must end with code 0. A comment
on the line before a block changes what is done with it:

- `<!-- run by: FILE -->` leaves the block to that file.
- `<!-- save as: FILE -->` writes the block to a file, and `<!-- append to: FILE -->` adds it to the end of one.
- `<!-- output -->` marks a text block as all that the block before it prints: both streams of a script, or the standard
  output of Python. `...` stands for any text within a line, or on a line of its own for any number of lines. Blank
  lines and the number of spaces between words do not count.

A page in a folder named `tutorials` is followed as a new user would follow it: in an empty folder, with no store, no
`DECKLOG_*` settings and this Python first on the PATH. `cd` and `export` last from one `sh` block to the next.
"""

import contextlib
import io
import os
import re
import shlex
import subprocess
import sys
import tempfile
import textwrap
import types
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

RUNNABLE = {"python", "sh"}

_BLOCK = re.compile(
    r"(?:<!-- (?:run by: (?P<run_by>\S+)|(?P<verb>save as|append to): (?P<file>\S+)|(?P<output>output)) -->\s*?)?"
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
    file: str | None
    """Where the reader is to save it."""
    appends: bool
    is_output: bool

    @property
    def runs_here(self) -> bool:
        return self.language in RUNNABLE and self.run_by is None and self.file is None


def blocks(page: Path) -> list[Block]:
    text = page.read_text(encoding="utf-8")
    return [
        Block(
            line=text.count("\n", 0, found.start("code")),
            language=found["language"].strip(),
            code=textwrap.dedent(found["code"]),
            run_by=found["run_by"],
            file=found["file"],
            appends=found["verb"] == "append to",
            is_output=found["output"] is not None,
        )
        for found in _BLOCK.finditer(text)
    ]


def run(page: Path) -> None:
    if page.parent.name != "tutorials":
        _follow(page, terminal=None)
        return
    with _as_a_new_user() as terminal:
        _follow(page, terminal)


def _follow(page: Path, terminal: Path | None) -> None:
    namespace = sys.modules["__main__"] = types.ModuleType("__main__")
    printed = ""
    for block in blocks(page):
        if block.is_output and not _shows(block.code, printed):
            sys.exit(f"{page}:{block.line}: the page shows\n{block.code}but the example printed\n{printed}")
        printed = ""
        if block.file:
            _save(block, Path(block.file))
        elif block.runs_here and block.language == "python":
            printed = _run_python(block, page, namespace)
        elif block.runs_here:
            printed = _run_script(block, page, terminal)


@contextlib.contextmanager
def _as_a_new_user() -> Iterator[Path]:
    """Enters an empty folder, and gives the file that carries the terminal's state from one script to the next."""
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        for setting in [each for each in os.environ if each.startswith("DECKLOG_")]:
            del os.environ[setting]
        os.environ.update(
            XDG_DATA_HOME=str(home / "data"),
            XDG_STATE_HOME=str(home / "state"),
            PATH=os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()]),
            PYTHONUNBUFFERED="1",  # The two streams then come in the order that a terminal shows.
        )
        (home / "terminal").touch()
        (home / "folder").mkdir()
        with contextlib.chdir(home / "folder"):
            yield home / "terminal"


def _save(block: Block, file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    before = file.read_text(encoding="utf-8") + "\n" if block.appends else ""
    file.write_text(before + block.code, encoding="utf-8")


def _run_python(block: Block, page: Path, namespace: types.ModuleType) -> str:
    code = "\n" * block.line + block.code  # Errors then give the page's line numbers.
    output = io.StringIO()
    try:
        with contextlib.redirect_stdout(output):
            exec(compile(code, page, "exec"), vars(namespace))
    finally:
        print(output.getvalue(), end="", flush=True)
    return output.getvalue()


def _run_script(block: Block, page: Path, terminal: Path | None) -> str:
    code = "\n" * block.line + block.code
    if terminal:
        state = shlex.quote(str(terminal))
        code = f". {state}{code}{{ export -p; pwd; }} > {state}"
    with tempfile.TemporaryFile("a+", encoding="utf-8") as output:  # A job in the background would hold a pipe open.
        ended = subprocess.run(["bash", "-e", "-c", code, page], stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        output.seek(0)
        printed = output.read()
    print(printed, end="", flush=True)
    if ended.returncode:
        sys.exit(f"{page}:{block.line}: this example ended with code {ended.returncode}:\n{block.code}")
    if terminal:
        exports, _, folder = terminal.read_text().removesuffix("\n").rpartition("\n")
        terminal.write_text(exports)
        os.chdir(folder)
    return printed


def _shows(shown: str, printed: str) -> bool:
    pattern = "".join(
        r"(?:.*\n)*" if line == "...\n" else ".*".join(map(re.escape, line.split("..."))) for line in _lines(shown)
    )
    return re.fullmatch(pattern, "".join(_lines(printed))) is not None


def _lines(text: str) -> list[str]:
    return [" ".join(line.split()) + "\n" for line in text.splitlines() if line.strip()]


if __name__ == "__main__":
    run(Path(sys.argv[1]).resolve())
