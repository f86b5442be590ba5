"""Separate hosts on one Linux machine, and partitions between them and the hub that has the database and the service.

The hub and each host are network namespaces with no name. The machine's own network is not touched, and whatever is
set up here goes when its processes do, however they end.
"""

import ctypes
import os
import random
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

from chaos.faults import Outside

HUB = ("192.0.2.1", "192.0.2.2")
"""The hub's addresses: one for each database server."""

_CLONE_NEWNET = 0x40000000
_BRIEF = (0.2, 2.0)  # Seconds. Past the lease, yet connections survive and deliver what they held back.
_LONG = (17.0, 22.0)  # Past the time-outs of both decklog and the server, so that each gives the other up.

# Packets are dropped where they arrive, so that a sender gets silence and no error.
_RULES = """
table ip chaos {
    set everything { type ipv4_addr; flags timeout; }
    set database { type ipv4_addr; flags timeout; }
    chain input {
        type filter hook input priority 0;
        ip saddr @everything counter drop
        ip saddr @database ip protocol tcp counter drop
    }
}
"""


class Unavailable(Exception):
    """This machine or user cannot make namespaces."""


@dataclass(frozen=True)
class Machine:
    addresses: Sequence[str]
    prefix: Sequence[str] = ()
    """Runs a command there."""

    def run(self, *command: str, script: str = "") -> str:
        return subprocess.check_output([*self.prefix, *command], input=script, text=True)

    def ignore(self, senders: Sequence[str], seconds: float, traffic: str = "everything") -> None:
        elements = ", ".join(f"{sender} timeout {seconds * 1000:.0f}ms" for sender in senders)
        self.run("nft", f"add element ip chaos {traffic} {{ {elements} }}")

    def listen_again(self, senders: Sequence[str]) -> None:
        self.run("nft", f"delete element ip chaos everything {{ {', '.join(senders)} }}")

    def is_ignoring(self, sender: str) -> bool:
        return f"{sender} timeout" in self.run("nft", "list ruleset")


@dataclass(frozen=True)
class Network:
    hub: Machine
    hosts: Sequence[Machine]

    def partitions(self, faults: int, seed: int) -> list[Outside]:
        cut = partial(self._cut, random.Random(f"{seed} network"))
        return [
            Outside("partition past the lease", 25, partial(cut, _BRIEF), self._heal),
            Outside("partition past every time-out", max(1, min(400, faults // 2)), partial(cut, _LONG), self._heal),
        ]

    def packets_dropped(self) -> int:
        rules = "".join(machine.run("nft", "list ruleset") for machine in (self.hub, *self.hosts))
        return sum(map(int, re.findall(r"counter packets (\d+)", rules)))

    def _cut(self, chance: random.Random, length: tuple[float, float]) -> bool:
        """Cut one host off from the database, or from the service too, in one direction or both."""
        host = chance.choice(self.hosts)
        if self.hub.is_ignoring(host.addresses[0]) or host.is_ignoring(HUB[0]):
            return False
        seconds, traffic = chance.uniform(*length), chance.choice(["database", "database", "everything"])
        requests, replies = (self.hub, host), (host, self.hub)
        for receiver, sender in chance.choice([[requests], [replies], [requests, replies]]):
            receiver.ignore(sender.addresses, seconds, traffic)
        return True

    def _heal(self) -> None:
        for machine in (self.hub, *self.hosts):
            machine.run("nft", "flush set ip chaos everything; flush set ip chaos database")


@contextmanager
def private_network(hosts: int) -> Iterator[Network]:
    """Move this process into a hub for the rest of its life, and link hosts to it. Start no thread before this."""
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET) != 0:
        raise Unavailable(f"Cannot make a network namespace: {os.strerror(ctypes.get_errno())}. Run this as root.")
    hub = Machine(HUB)
    hub.run("ip", "link", "add", "name", "hub", "type", "bridge")
    _bring_up(hub, "hub")
    with ExitStack() as stack:
        yield Network(hub, [stack.enter_context(_host(hub, number)) for number in range(1, hosts + 1)])


@contextmanager
def _host(hub: Machine, number: int) -> Iterator[Machine]:
    name = f"host-{number}"
    keeper = ["unshare", "--net", "--uts", "sh", "-ec", f"hostname {name}; hostname; exec cat"]
    with (
        tempfile.TemporaryDirectory(prefix=f"decklog-chaos-{name}-") as locks,
        subprocess.Popen(keeper, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as kept,
    ):
        if kept.stdout.readline().strip() != name:
            raise Unavailable("Cannot make a namespace with a host name of its own. Run this as root.")
        enter = ("nsenter", f"--target={kept.pid}", "--net", "--uts", "env", f"DECKLOG_LOCK_DIR={locks}")
        host = Machine([f"192.0.2.{10 + number}"], enter)
        hub.run("ip", "link", "add", "name", name, "type", "veth", "peer", "name", "uplink", "netns", str(kept.pid))
        hub.run("ip", "link", "set", "dev", name, "master", "hub", "up")
        _bring_up(host, "uplink")
        yield host


def _bring_up(machine: Machine, interface: str) -> None:
    for address in machine.addresses:
        machine.run("ip", "address", "add", f"{address}/24", "dev", interface)
    for device in ("lo", interface):
        machine.run("ip", "link", "set", "dev", device, "up")
    machine.run("nft", "--file", "-", script=_RULES)
