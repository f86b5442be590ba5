"""Finds the project that a folder belongs to, whose path is the hook's subject."""

import os

from decklog._importing.sources import records
from decklog._tracking import repository
from decklog._tracking.repository import Location


def locate(folder: str) -> Location:
    """Outside git, prefer the folder that the session began in, since the agent may have run `cd`."""
    if (found := repository.find(folder)) is not None:
        return found
    folder, project = os.path.realpath(folder), os.environ.get("CLAUDE_PROJECT_DIR")
    if project and os.path.commonpath([folder, project := os.path.realpath(project)]) == project:
        return Location(project, project)
    return Location(folder, folder)


def subject_of(location: Location) -> str:
    return str(records.to_name(location.repository))
