"""Run this file as a script to write the command reference again."""

from pathlib import Path

import click

from decklog._cli.group import cli as decklog_command

PAGE = Path(__file__).parents[2] / "docs" / "reference" / "commands.md"
INTRODUCTION = """# Command reference

The help text of every command. [The command line](../how-to/cli.md) explains their use.
`make reference` writes this page again.
"""


def reference():
    root = click.Context(decklog_command, info_name="decklog", terminal_width=100, **decklog_command.context_settings)
    commands = [decklog_command.get_command(root, name) for name in decklog_command.list_commands(root)]
    contexts = [root, *(click.Context(command, root, command.name) for command in commands)]
    sections = [f"## {context.command_path}\n\n```text\n{context.get_help()}\n```\n" for context in contexts]
    return "\n".join([INTRODUCTION, *sections])


def test_the_reference_is_the_help_text():
    assert PAGE.read_text() == reference(), "Run: make reference"


if __name__ == "__main__":
    PAGE.write_text(reference())
