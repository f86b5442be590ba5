"""The guides leave two lists to the commands' help, so those must name everything that there is."""

import re

from decklog._cli.export import export
from decklog._cli.server import mcp
from decklog._server.mcp_tools import create_toolbox
from decklog._service.key_templates import KeyTemplate
from decklog._service.toolbox import Policy
from decklog._storage.tables import TABLES


def listed_in(command):
    """The names in the first column of the help's table."""
    return {name for row in re.findall(r"(?m)^  (\w[\w, ]*?)  ", command.epilog) for name in row.split(", ")}


def test_the_help_of_export_names_every_kind_of_record():
    assert listed_in(export) == {table.record for table in TABLES if table.record}


def test_the_help_of_mcp_names_every_tool():
    with_an_effect = Policy({KeyTemplate("refund:{order}"): False}, False)

    assert listed_in(mcp) == set(create_toolbox(with_an_effect).tools)
