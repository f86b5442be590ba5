"""Run this file as a script to write the references of the audit's findings and of the server again."""

import ast
import inspect
import re
from pathlib import Path
from typing import get_args

import pytest

from decklog._audit import findings, memory
from decklog._cli.group import cli
from decklog._server import limits, metrics, problems, rest
from decklog._server.operations import OPERATIONS
from decklog._service import schemas
from decklog._service.access_tokens import ROLES
from decklog._trail import alerts

DOCS = Path(__file__).parents[2] / "docs" / "reference"
SOURCE = Path(findings.__file__).parents[1]
GENERATED = "Generated from the source by `make reference`."


def table(header, rows):
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *rows]) + "\n"


def source_of(folder):
    return [file.read_text() for file in sorted(folder.rglob("*.py"))]


def findings_page():
    rows = [(f"`{kind}`", *description) for kind, description in findings.KINDS.items()]
    opening = f"# Findings of the audit\n\n{GENERATED} See [how to audit a store](../how-to/audit.md).\n"
    return "\n".join([opening, table(["Kind", "Severity", "Meaning"], rows)])


def route_rows():
    for each in OPERATIONS.values():
        roles = ", ".join(role for role, included in ROLES.items() if each.role in included)
        yield f"`{rest.method_of(each)} {rest.path_of(each)}`", roles, f"{each.summary}."


def error_rows():
    raised = re.findall(r'Problem\(\s*(\d+),\s*"(\w+)"', "\n".join(source_of(SOURCE / "_server")))
    codes = {(int(status), code) for status, code in raised}
    codes |= {(status, kind.code) for kind, status in problems._STATUS.items()}
    codes |= {
        (problems.unavailable().status, kind.code) for kind in (problems.StoreUnavailable, problems.CommitInDoubt)
    }
    rows = {status: ", ".join(f"`{code}`" for its, code in sorted(codes) if its == status) for status, _ in codes}
    return sorted({**rows, problems._CONFLICT: "Any other of [the library's codes](errors.md)"}.items())


def metric_rows():
    own = metrics.Metrics()
    for metric, suffix in ((own.requests, "_total"), (own.seconds, "")):
        yield f"`{metric._name}{suffix}`", ", ".join(metric._labelnames), metric._documentation
    for gauges, labels in ((metrics._GAUGES, "agent"), (metrics._LIMIT_GAUGES, "agent, limit")):
        yield from ((f"`decklog_{name}`", labels, meaning) for name, meaning in gauges.items())


def server_page():
    bounds = {
        "Bytes in a body": limits.MAX_BODY_BYTES,
        "Seconds for a body to arrive": limits.BODY_SECONDS,
        "Items in a list": schemas.MAX_ITEMS,
        "Open requests of one token": limits.MAX_OPEN_REQUESTS,
        "Requests a second of one token, unless `--rate` is given": next(
            option.default for option in cli.get_command(None, "serve").params if option.name == "rate"
        ),
    }
    sections = {
        "Routes": table(["Route", "Roles", "Meaning"], route_rows()),
        "Errors": table(["Status", "`error.code`"], error_rows()),
        "Limits": table(["What", "At most"], [(what, f"{most:,}") for what, most in bounds.items()]),
        "Metrics": table(["Metric", "Labels", "Meaning"], metric_rows()),
    }
    opening = f"# Server reference\n\n{GENERATED} See [how to use the server](../how-to/server.md).\n"
    return "\n".join([opening, *(f"## {title}\n\n{rows}" for title, rows in sections.items())])


PAGES = {"findings.md": findings_page, "server.md": server_page}


@pytest.mark.parametrize("name", PAGES)
def test_the_tables_are_what_the_source_says(name):
    assert (DOCS / name).read_text() == PAGES[name](), "Run: make reference"


def test_the_listed_findings_are_those_that_the_audit_makes():
    nodes = [node for text in source_of(SOURCE / "_audit") for node in ast.walk(ast.parse(text))]
    parameters = {
        node.name: [each.arg for each in node.args.args] for node in nodes if isinstance(node, ast.FunctionDef)
    }
    parameters["Finding"] = list(inspect.signature(findings.Finding).parameters)
    made = {*memory._QUOTED_KINDS, *get_args(alerts.Kind)} - {"approval"}  # That alert is found as `approval_waiting`.
    for call in (node for node in nodes if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)):
        given = dict(zip(parameters.get(call.func.id, []), call.args, strict=False))
        if isinstance(kind := (given | {each.arg: each.value for each in call.keywords}).get("kind"), ast.Constant):
            made.add(kind.value)

    assert made == set(findings.KINDS)


def test_the_help_lists_each_environment_variable():
    read = re.findall(r'"(DECKLOG_\w+)"', "\n".join(source_of(SOURCE)))

    assert set(re.findall(r"DECKLOG_\w+", cli.epilog)) == set(read)


if __name__ == "__main__":
    for name, write in PAGES.items():
        (DOCS / name).write_text(write())
