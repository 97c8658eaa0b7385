"""The README's commands, as it gives them."""

import os
import re
import subprocess

import pytest

from grid import BUILD, IS_ROOT, PATIENCE_S, ROOT, until

SERVERS = {"first": ("192.0.2.1", "NVIDIA L40|46068|1|GPU-one"),
           "second": ("192.0.2.2", "NVIDIA A100 80GB PCIe|81920|1|GPU-two")}
ALICE_UID = 54321


@pytest.mark.parametrize("account", [None, "nobody"])
def test_the_demo(grid, installed, account):
    if account and not IS_ROOT:
        pytest.skip("needs root, to use another account")
    # Given as text, since the checkout may be closed to that account.
    env = {**grid.env, "GPOOL_BUILD": str(installed), "TMPDIR": str(grid.work)}
    result = subprocess.run(["bash", "-c", (ROOT / "examples/demo").read_text()], user=account,
                            env=env, cwd="/",
                            capture_output=True, text=True, timeout=PATIENCE_S)
    assert result.returncode == 0, result.stderr
    assert "job 25 trains on GPU" in result.stdout and "26 of 26 jobs completed" in result.stdout
    until(lambda: not grid.marked_pids(), "the demo's processes to end")
    assert list(grid.work.iterdir()) == []


class Servers:
    """Two network namespaces on one cable, each with its own host name, /var/lib and homes."""

    def __init__(self, grid, installed):
        self.grid = grid
        self.names = {server: f"gpool-test-{os.getpid()}-{server}" for server in SERVERS}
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
        for server, name in self.names.items():
            subprocess.run(["ip", "netns", "add", name], check=True)
            for folder in "lib", "home/root", "home/alice":
                (self.grid.folder / server / folder).mkdir(parents=True)
            os.chown(self.grid.folder / server / "home/alice", ALICE_UID, ALICE_UID)
        self.ip("first", f"link add eth0 type veth peer name eth0 netns {self.names['second']}")
        for server, (address, _) in SERVERS.items():
            for command in f"addr add {address}/24 dev eth0", "link set eth0 up", "link set lo up":
                self.ip(server, command)

    def destroy(self):
        for name in self.names.values():
            subprocess.run(["ip", "netns", "delete", name])

    def ip(self, server, command):
        subprocess.run(["ip", "-n", self.names[server], *command.split()], check=True)

    def start(self, server, account, command):
        own = self.grid.folder / server
        enter = (f"hostname {server} && mount --bind {self.grid.folder}/passwd /etc/passwd && "
                 f"mount --bind {own}/lib /var/lib && mount --bind {own}/home /home && cd && "
                 f'exec setpriv --reuid {account} --regid "$(id -g {account})" --clear-groups '
                 'sh -c "$0"')
        env = {**self.grid.env, "PATH": self.path, "HOME": f"/home/{account}", "GPOOL_HOME": "",
               "XDG_STATE_HOME": "", "LD_LIBRARY_PATH": str(BUILD / "tests"),
               "STANDIN_GPUS": SERVERS[server][1]}
        return self.grid.spawn(["ip", "netns", "exec", self.names[server], "unshare", "-u", "sh",
                                "-c", enter, command], env=env, stdout=subprocess.PIPE, text=True)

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
