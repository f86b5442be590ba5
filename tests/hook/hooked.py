"""Plays Claude Code's part: sends events to the hook's process, shaped as the client documents them."""

import json
import subprocess
import sys

from click.testing import CliRunner

from decklog._cli.group import cli

SESSION = "5e551011-0000-4000-8000-000000000001"


def command(*words, text="", **options):
    words = [sys.executable, "-m", "decklog", *map(str, words)]
    return subprocess.run(words, input=text, capture_output=True, text=True, **options)


def in_process(*words):
    """For what a person runs. Events always go to a process of their own."""
    return CliRunner().invoke(cli, list(map(str, words)))


class Claude:
    def __init__(self, folder, url):
        self.url, self.repository, self.transcript = url, folder.resolve() / "shop", folder / "transcript.jsonl"
        (self.repository / ".git").mkdir(parents=True)
        (self.repository / "src").mkdir()
        self.lines = 0

    def event(self, name, **fields):
        common = {"session_id": SESSION, "transcript_path": str(self.transcript), "cwd": str(self.repository / "src")}
        return json.dumps({**common, "hook_event_name": name, **fields})

    def start(self, session, **fields):
        """The hand-over's lines, without the brief's last section and the commands."""
        context = self.send("SessionStart", **{"session_id": session, "source": "startup", **fields})
        assert len(context) <= 10_000
        return [line for line in context.split("## More")[1].splitlines()[2:-3] if line]

    def send(self, name, env=None, **fields):
        """The context that the hook adds."""
        ended = command("hook", "--store", self.url, text=self.event(name, **fields), env=env)
        assert (ended.returncode, ended.stderr) == (0, "")
        if not ended.stdout:
            return ""
        (output,) = json.loads(ended.stdout).values()
        assert (output.keys(), output["hookEventName"]) == ({"hookEventName", "additionalContext"}, name)
        return output["additionalContext"]

    def uses(self, tool, path, **fields):
        assert not self.send("PostToolUse", tool_name=tool, tool_input={"file_path": str(path)}, **fields)

    def logs(self, speaker, text):
        self.lines += 1
        ids = {"sessionId": SESSION, "uuid": f"line-{self.lines}", "parentUuid": f"line-{self.lines - 1}"}
        with self.transcript.open("a") as file:
            print(json.dumps({**ids, "type": speaker, "message": {"role": speaker, "content": text}}), file=file)
