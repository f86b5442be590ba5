"""The names that the hook answers to and that its installer writes."""

MODULE = ("-P", "-m", "decklog")  # -P stops a project's modules from shadowing ours.
FILE_TOOLS = ("Read", "Edit", "MultiEdit", "Write", "NotebookEdit")
TASK_TOOLS = ("TodoWrite", "TaskCreate", "TaskUpdate")
AGENT_TOOLS = ("Agent", "Task")  # The second is the earlier name of the first.
TOOLS = (*FILE_TOOLS, *TASK_TOOLS, *AGENT_TOOLS)
EVENTS = ("SessionStart", "SubagentStart", "UserPromptSubmit", "PostToolUse", "PreCompact", "Stop", "SessionEnd")
