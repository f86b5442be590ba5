"""What Claude Code would be told: sends `decklog hook` the events of two short sessions, in a throwaway folder."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import decklog


def send(event: str, session: str = "monday", **fields: object) -> None:
    payload = {"session_id": session, "cwd": str(project), "hook_event_name": event, **fields}
    hook = [sys.executable, "-m", "decklog", "hook", "--store", str(folder / "decklog.db")]
    if output := subprocess.check_output(hook, input=json.dumps(payload), text=True):
        print(f"{event} adds to the context:\n{json.loads(output)['hookSpecificOutput']['additionalContext']}\n")


with tempfile.TemporaryDirectory() as temporary:
    folder = Path(temporary).resolve()
    (project := folder / "shop").mkdir()
    subprocess.run(["git", "init", "--quiet", project], check=True)
    (prices := project / "prices.py").write_text("VAT = 0.20\n")

    with decklog.open(folder / "decklog.db", embedder=None) as store:
        shop = store.agent("default").subject(str(project))
        shop.memory.remember("Never edit a migration that has been released", kind="rule")

        send("SessionStart", source="startup")
        send("PostToolUse", tool_name="Read", tool_input={"file_path": str(prices)})
        send("Stop", last_assistant_message="The till rounds half up.")
        prices.write_text("VAT = 0.21\n")  # Someone else's edit.
        send("UserPromptSubmit", prompt="Now add the discount")
        (project / "CLAUDE.md").write_text("Prices are in cents.\n")
        send("SessionStart", session="tuesday", source="startup")

        print("Found later:", shop.history.search("How does the till round?")[0].text)
