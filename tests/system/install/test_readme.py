"""The README's commands, as it gives them."""

import os
import re
import subprocess

import pytest

from cable import Cable
from driver import Card, Driver
from grid import PATIENCE_S, ROOT, until

SERVERS = {"first": Card("GPU-one", "NVIDIA L40", 46068),
           "second": Card("GPU-two", "NVIDIA A100 80GB PCIe")}
ALICE_UID = 54321


@pytest.mark.parametrize("account", [None, "nobody"])
def test_the_demo(grid, installed, account, request):
    if account:
        request.getfixturevalue("needs_root")
    # Given as text, since the checkout may be closed to that account.
    env = {**grid.env, "GPOOL_BUILD": str(installed), "TMPDIR": str(grid.work)}
    result = subprocess.run(["bash", "-c", (ROOT / "examples/demo").read_text()], user=account,
                            env=env, cwd="/",
                            capture_output=True, text=True, timeout=PATIENCE_S)
    assert result.returncode == 0, result.stderr
    assert "job 25 trains on GPU" in result.stdout and "26 of 26 jobs completed" in result.stdout
    until(lambda: not grid.marked_pids(), "the demo's processes to end")
    assert list(grid.work.iterdir()) == []


class Servers(Cable):
    """Each end has its own host name, /var/lib and homes."""

    def __init__(self, grid, installed):
        super().__init__()
        self.grid = grid
        self.drivers = {server: Driver(grid, [card], name=f"driver-{server}")
                        for server, card in SERVERS.items()}
        tools = grid.folder / "tools"
        tools.mkdir()
        (tools / "nvidia-smi").write_text('#!/bin/sh\necho "$(id -un) on $(uname -n)"\n')
        (tools / "nvidia-smi").chmod(0o755)
        self.path = f"{tools}:{installed}:/usr/sbin:/usr/bin:/sbin:/bin"

    def create(self):
        with open("/etc/passwd") as accounts:
            others = "".join(line for line in accounts if not line.startswith("alice:"))
        (self.grid.folder / "passwd").write_text(
            f"{others}alice:x:{ALICE_UID}:{ALICE_UID}::/home/alice:/bin/sh\n")
        for server in SERVERS:
            for folder in "lib", "home/root", "home/alice":
                (self.grid.folder / server / folder).mkdir(parents=True)
            os.chown(self.grid.folder / server / "home/alice", ALICE_UID, ALICE_UID)
        super().create()

    def start(self, server, account, command):
        own = self.grid.folder / server
        enter = (f"hostname {server} && mount --bind {self.grid.folder}/passwd /etc/passwd && "
                 f"mount --bind {own}/lib /var/lib && mount --bind {own}/home /home && cd && "
                 f'exec setpriv --reuid {account} --regid "$(id -g {account})" --clear-groups '
                 'sh -c "$0"')
        env = {**self.drivers[server].env, "PATH": self.path, "HOME": f"/home/{account}",
               "GPOOL_HOME": "", "XDG_STATE_HOME": ""}
        return self.grid.spawn([*self.enter(server), "unshare", "-mu", "sh", "-c", enter, command],
                               env=env, stdout=subprocess.PIPE, text=True)

    def run(self, server, account, command):
        process = self.start(server, account, command)
        out = process.communicate(timeout=PATIENCE_S)[0]
        assert process.returncode == 0, command
        return out.strip()


@pytest.fixture
def servers(grid, installed, needs_namespaces):
    made = Servers(grid, installed)
    try:
        made.create()
        yield made
    finally:
        made.destroy()


def test_pooling_two_servers(servers):
    section = (ROOT / "README.md").read_text().partition("## Pool two servers")[2]
    block = next(block for block in section.split("```")[1::2] if "# On the" in block)
    tokens, outputs = {}, {}
    for line in filter(None, block.splitlines()[1:]):
        if place := re.match(r"# On the (\w+) server, as (\w+)", line):
            server, account = place.groups()
            continue
        command, _, comment = (part.strip() for part in line.partition("#"))
        command = re.sub(r"\w+_TOKEN", lambda name: tokens[name[0]], command)
        if command.endswith("&"):
            servers.start(server, account, command[:-1])
            until(lambda: "2 of 2 up" in servers.run("first", "root", "gpool status"),
                  "the second server to join")
            continue
        outputs[command.split()[1]] = servers.run(server, account, command)
        if printed := re.search(r"prints (\w+_TOKEN)", comment):
            tokens[printed[1]] = outputs[command.split()[1]]

    assert "192.0.2.1:7717" in outputs["up"]
    assert [line.split()[0] for line in outputs["gpus"].splitlines()] == ["NODE", "first", "second"]
    assert outputs["run"] == "alice on second"
    assert servers.run("first", "alice", "gpool run -G l40:1 -- nvidia-smi") == "alice on first"
