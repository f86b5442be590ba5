import os
import pty
import select
import signal
import sys
from pathlib import Path

import pytest

import decklog
from support.waiting import PATIENCE

EXEC = ("decklog", "exec", "--key", "k")
# Takes the terminal that its first argument names, then becomes the command in the rest.
LOGIN = "import os, sys; os.login_tty(os.open(sys.argv[1], os.O_RDWR)); os.execvp(sys.argv[2], sys.argv[2:])"

pytestmark = pytest.mark.usefixtures("cli")


def status():
    with decklog.open() as store:
        return store.agent("default").effects.get("k").status


class Screen:
    """An interactive shell on a pseudo-terminal."""

    def __init__(self, descriptor):
        self._descriptor = descriptor
        self._unread = ""

    def type(self, keys):
        os.write(self._descriptor, keys.encode())

    def read_until(self, text):
        while text not in self._unread:
            assert select.select([self._descriptor], [], [], PATIENCE)[0], self._unread
            self._unread += os.read(self._descriptor, 4096).decode()
        before, _, self._unread = self._unread.partition(text)
        return before


@pytest.fixture
def screen(children):
    Path("ask").write_text('echo ready; read name; echo "hello $name"')
    ours, theirs = pty.openpty()
    shell = ("bash", "--norc", "--noediting", "-i")
    children.python(LOGIN, os.ttyname(theirs), *shell, env={"PS1": "prompt> ", "HISTFILE": ""})
    screen = Screen(ours)
    screen.read_until("prompt> ")
    yield screen
    os.close(ours)
    os.close(theirs)


def test_streams_and_extra_descriptors_pass_through(cli):
    ended = cli.shell("decklog exec --key k sh -c 'cat; echo err >&2; echo extra >&7' 7> extra", input="in\n")
    assert (ended.stdout, ended.stderr, Path("extra").read_text()) == ("in\n", "err\n", "extra\n")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1])
def test_a_signal_reaches_the_whole_group_and_gives_128_plus_its_number(children, number):
    running = children.start(*EXEC, "--", "sh", "-c", "(echo up; exec sleep 600) & wait")
    running.read_line()
    running.process.send_signal(number)
    assert running.wait().returncode == 128 + number  # It waits for `sleep` to let go of standard output.
    assert status() == "unknown"


def test_a_command_that_handles_a_signal_decides_the_outcome(children):
    running = children.start(*EXEC, "--", "sh", "-c", "trap 'exit 0' TERM; echo up; while :; do sleep 0.1; done")
    running.read_line()
    running.process.terminate()
    assert (running.wait().returncode, status()) == (0, "done")


def test_what_nohup_ignores_stays_ignored(cli):
    assert cli.shell("nohup decklog exec --key k -- sh -c 'kill -HUP $$; echo alive'").stdout == "alive\n"


def test_captured_output_arrives_while_the_command_runs(children):
    running = children.start(*EXEC, "--capture", "--", "sh", "-c", "echo first; read line; echo second")
    assert running.read_line() == "first"
    running.send_line()
    assert running.output() == "second"


def test_a_background_process_that_holds_the_captured_output_does_not_hold_up_the_outcome(children):
    running = children.start(*EXEC, "--capture", "--", "sh", "-c", "sleep 600 & echo $!")
    sleeper = int(running.read_line())
    try:
        assert (running.wait().returncode, status()) == (0, "done")
    finally:
        os.kill(sleeper, signal.SIGKILL)


def test_a_reader_that_leaves_stops_a_captured_command(cli):
    ended = cli.shell("decklog exec --key k --capture -- yes | head -1; echo ${PIPESTATUS[0]}")
    assert ended.stdout == f"y\n{128 + signal.SIGPIPE}\n"


def test_capturing_a_flood_takes_under_50_megabytes(children):
    measure = """
        import resource, subprocess, sys
        subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
        print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
    """
    peak = int(children.python(measure, *EXEC, "--capture", "head", "-c", 200_000_000, "/dev/zero").output())
    assert peak * (1 if sys.platform == "darwin" else 1024) < 50_000_000


@pytest.mark.parametrize("line", ["-- sh ask", "--capture -- sh ask", "-- sh ask | cat"])
def test_an_interactive_command_reads_the_terminal_and_gives_it_back(screen, line):
    screen.type(f"sh -c 'decklog exec --key k {line}; read more; echo \"then $more\"'\n")
    screen.read_until("ready")
    screen.type("Ada\n")
    screen.read_until("hello Ada")
    screen.type("Grace\n")
    screen.read_until("then Grace")
    assert status() == "done"


@pytest.mark.parametrize("redirection", ["", "| cat"])
def test_control_c_interrupts_the_command(screen, redirection):
    screen.type(f"decklog exec --key k -- sh ask {redirection}\n")
    screen.read_until("ready")
    screen.type("\x03")
    screen.read_until("prompt> ")
    screen.type("echo code=${PIPESTATUS[0]}=\n")
    screen.read_until("code=130=")
    assert status() == "unknown"


def test_control_z_suspends_the_job_and_fg_resumes_it(screen):
    screen.type("decklog exec --key k -- sh ask\n")
    screen.read_until("ready")
    screen.type("\x1a")
    assert "Stopped" in screen.read_until("prompt> ")
    screen.type("fg\nAda\n")
    screen.read_until("hello Ada")
    screen.read_until("prompt> ")
    assert status() == "done"
