"""Two days in a repository. The arguments are the command that starts the client."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import decklog
from real_client.stand_in import StandIn, texts
from support.repositories import Repository

TOKEN = "ghp_" + "a1B2" * 9
MONDAY, TUESDAY = f"Add refunds to the shop, and push with {TOKEN}", "When does the invoice worker restart?"
RESUMED, FORKED, ERRAND = "Anything new?", "Try it another way", "Round the cart"
TOOLS = "Read,Write,Bash,Agent,Task,TodoWrite,TaskCreate,mcp__decklog"
SWITCHED_OFF = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER")


class Story:
    def __init__(self, folder, client, api):
        self.client, self.api, self.failures = client, api, 0
        self.shop, self.store = Repository(folder / "shop"), folder / "store" / "decklog.db"
        (folder / "home").mkdir()
        self.store.parent.mkdir()
        tools = {os.path.dirname(shutil.which(name)) for name in ("git", "sh", client[0])}
        self.environment = {
            "HOME": str(folder / "home"),
            "TMPDIR": str(folder),
            "PATH": os.pathsep.join(tools),
            "ANTHROPIC_BASE_URL": api.url,
            "ANTHROPIC_API_KEY": "stand-in",
            "HTTPS_PROXY": api.url,
            "NO_PROXY": "127.0.0.1",
            "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
            "CLAUDE_CODE_ENABLE_TODO_TOOLS": "1",
            "DECKLOG_URL": str(self.store),  # The hook, the server and the model's shell must each inherit this.
            "DECKLOG_MODEL": "off",
            **dict.fromkeys(SWITCHED_OFF, "1"),
        }

    def run(self, *command):
        options = {"cwd": self.shop.root, "env": self.environment, "stdin": subprocess.DEVNULL, "timeout": 150}
        return subprocess.check_output(command, text=True, **options)

    def session(self, prompt, replies, *options):
        """Return the session's id."""
        self.api.scripts[prompt] = replies
        flags = ("--output-format", "json", "--permission-mode", "acceptEdits", "--allowedTools", TOOLS)
        return json.loads(self.run(*self.client, "-p", prompt, *options, *flags))["session_id"]

    def told(self, prompt, request):
        return all_text(self.api.requests[prompt][request])

    def check(self, promise, is_kept):
        print("ok  " if is_kept else "FAIL", promise)
        self.failures += not is_kept


def all_text(request):
    return "\n".join(text for message in request["messages"] for text in texts(message))


def plan(request):
    """Which of the two tools for tasks the client offers depends on its version."""
    if any(tool["name"] == "TodoWrite" for tool in request["tools"]):
        return "TodoWrite", {"todos": [{"content": "Test the refunds", "status": "pending", "activeForm": "Testing"}]}
    return "TaskCreate", {"subject": "Test the refunds", "description": "All of them"}


def remember_in_the_shell(request):
    command = re.search(r"To keep a fact, run `(.*)`", all_text(request))[1]
    return "Bash", {"command": command.replace("TEXT", "'The invoice worker restarts at noon'")}


def monday(story):
    cart = str(story.shop.root / "src/cart.py")
    story.shop.commit("Begin", {name: name for name in ("CLAUDE.md", "Makefile", "src/pay.py", "src/cart.py")})
    story.run(sys.executable, "-m", "decklog", "hook", "install", "--mcp")
    story.run(sys.executable, "-m", "decklog", "remember", "Never push to main", "--kind", "rule")
    story.api.scripts[ERRAND] = [("Read", {"file_path": cart}), ("Write", {"file_path": cart, "content": "2"}), "Done."]
    replies = [
        plan,
        ("Read", {"file_path": cart}),
        remember_in_the_shell,
        ("Agent", {"description": "Round", "prompt": ERRAND, "subagent_type": "general-purpose"}),
        ("mcp__decklog__remember", {"text": "The shop takes payments in src/pay.py"}),
        "Refunds are written, but not tested.",
    ]
    session = story.session(MONDAY, replies)
    story.check("A session starts with the rules.", "Never push to main" in story.told(MONDAY, 0))
    story.check("So does a subagent.", "Never push to main" in story.told(ERRAND, 0))
    story.check("A subagent's edit is news to the main agent.", f'- "{cart}"' in story.told(MONDAY, -1))
    return session


def tuesday(story):
    story.shop.git("mv", "src/pay.py", "src/payments.py")
    story.shop.commit("Tidy up", {"CLAUDE.md": "Use uv.", "Makefile": None})
    story.session(TUESDAY, ["At noon."])
    expected = {
        "The hand-over has the last request, masked.": "and push with [masked]",
        "It has the last reply.": "Refunds are written, but not tested.",
        "It has the open task.": 'Tasks left open: "Test the refunds"',
        "It has the commit.": 'by "Ana": "Tidy up"',
        "It has the instruction file.": 'edited "CLAUDE.md" (an instruction file)',
        "It has the rename.": 'renamed "src/pay.py" to "src/payments.py"',
        "What was remembered over MCP is in the brief, marked.": '"src/pay.py" is gone]: "The shop takes payments',
        "The prompt brings what the model's shell command stored.": "The invoice worker restarts at noon",
    }
    for promise, part in expected.items():
        story.check(promise, part in story.told(TUESDAY, 0))


def afterwards(story, session):
    story.session(RESUMED, ["A rename."], "--resume", session)
    story.check("A resumed session is told what it has missed.", '"Tidy up"' in story.told(RESUMED, 0))
    story.session(FORKED, ["Very well."], "--resume", session, "--fork-session")
    with decklog.open(story.store, embedder=None) as store:
        history = store.agent("default").subject(str(story.shop.root)).history
        said = [message.text for each in history.conversations() for message in history.read(each.id)]
    story.check("Each of the 8 messages is stored once, even after a fork.", len(said) == len(set(said)) == 8)
    stored = b"".join(path.read_bytes() for path in story.store.parent.iterdir() if path.is_file())
    story.check("The token is nowhere in the store's files.", TOKEN.encode() not in stored)
    story.check(f"The client asked for no other host. {' '.join(story.api.refused)}", not story.api.refused)


def main(client):
    with tempfile.TemporaryDirectory() as folder, StandIn() as api:
        story = Story(Path(folder).resolve(), client, api)
        print(story.run(*client, "--version").strip())
        session = monday(story)
        tuesday(story)
        afterwards(story, session)
    return story.failures


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
