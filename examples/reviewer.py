"""Review the Python files of a folder. Explain each pattern once, point at its other places, and never nag.

    python examples/reviewer.py FOLDER

Code can name these findings, so they go by key: `eval:api/users.py`. A second run reports only what is new.
"""

import argparse
import re
from collections.abc import Iterator
from pathlib import Path

import decklog

RULES = {
    "sql-injection": (r"execute\(\s*f['\"]", "A query built from an f-string allows SQL injection. Pass parameters."),
    "eval": (r"(?<![\w.])eval\(", "eval runs whatever it is given. Use ast.literal_eval, or a parser."),
    "bare-except": (r"except\s*:", "A bare except also swallows Ctrl-C. Name the exceptions."),
    "shell": (r"shell\s*=\s*True", "A shell obeys any text that reaches the command. Pass a list of arguments."),
}


def findings(folder: Path) -> Iterator[tuple[str, str]]:
    for file in sorted(filter(Path.is_file, folder.rglob("*.py"))):
        source = file.read_text(encoding="utf-8", errors="replace")
        for rule, (pattern, _) in RULES.items():
            if re.search(pattern, source):
                yield rule, file.relative_to(folder).as_posix()


def is_first(project: decklog.Scope, text: str, key: str) -> bool:
    try:
        project.said.reserve(text, key=key)
    except decklog.Repeated:
        return False
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder.resolve()
    if not folder.is_dir():
        parser.error(f"{folder} is not a folder")

    with decklog.open() as store:
        project = store.agent("reviewer").subject(str(folder))
        for rule, file in findings(folder):
            advice = RULES[rule][1]
            if not is_first(project, f"{rule} in {file}", key=f"{rule}:{file}"):
                print(f"held     {file!r}: {rule} was reported before")
            elif is_first(project, advice, key=rule):
                print(f"comment  {file!r}: {advice}")
            else:
                print(f"mention  {file!r}: {rule} here too")


if __name__ == "__main__":
    main()
