"""Follows Claude's own list of tasks through its tool calls, so that the next visit learns which were left open."""

from collections.abc import Mapping
from typing import Any

from decklog._hook.masking import mask
from decklog._storage import values

_MAX_TASKS, _TEXT_LENGTH = 100, 200
_CLOSED = ("completed", "deleted")


def after_call(tasks: list[list[str]], event: Mapping[str, Any]) -> list[list[str]]:
    """Return the open tasks, each as an id and a text. A call of an unknown shape changes nothing."""
    opened = {task[0]: task[1] for task in tasks}
    match event["tool_name"], event.get("tool_input"), event.get("tool_response"):
        case "TodoWrite", {"todos": list(todos)}, _:
            listed = (todo for todo in todos if isinstance(todo, dict) and todo.get("status") not in _CLOSED)
            opened = {f"todo {number}": _storable(todo.get("content", "")) for number, todo in enumerate(listed)}
        case "TaskCreate", {"subject": subject}, {"task": {"id": task_id}}:
            opened[_storable(task_id)] = _storable(subject)
        case "TaskUpdate", {"taskId": task_id, "status": status}, _ if status in _CLOSED:
            opened.pop(_storable(task_id), None)
        case "TaskUpdate", {"taskId": task_id, "subject": subject}, _ if _storable(task_id) in opened:
            opened[_storable(task_id)] = _storable(subject)
    return [list(task) for task in opened.items()][:_MAX_TASKS]


def _storable(given: object) -> str:
    return values.excerpt(mask(str(given)), _TEXT_LENGTH)
