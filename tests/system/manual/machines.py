"""The servers and people of the manual, made of namespaces, so that its commands run as written.

Each server has its own host name, accounts, /root, /var/lib and /var/tmp, and stand-in GPUs.
The servers of one lab share /home, as they would over NFS.

By default this needs no privilege: every account is one real account under another name, in a user
namespace, and a worker runs all jobs under its own. On a network that root has laid out, the
accounts are real.
"""

import os
import re
import select
import shutil
import subprocess
import sys
from dataclasses import dataclass

from driver import Card, Driver
from grid import BUILD, IS_ROOT, PATIENCE_S, ROOT


@dataclass
class Server:
    lab: str
    model: str
    mib: int
    count: int


SERVERS = {"gpu1": Server("lab-a", "NVIDIA L40", 46068, 2),
           "gpu2": Server("lab-a", "NVIDIA A100-SXM4-80GB", 81920, 2),
           "big1": Server("lab-b", "NVIDIA H100 80GB HBM3", 81559, 4)}
PEOPLE = {"lab-a": ["alice", "bob"], "lab-b": ["kim"]}
UIDS = {"alice": 54321, "bob": 54322, "kim": 54323}
# With uid 0, a worker in a user namespace would try to change accounts, and fail.
STAND_IN_ROOT_UID = 54320
NOBODY_UID = 65534

# It has only Python's library to bring the interface up, since the plain tests install no `ip`.
HOLD_LOOPBACK = """
import fcntl, socket, struct, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
print(flush=True)
sys.stdin.read()
"""


def become(uid):
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]


def private_network(grid):
    """Returns the words that put a command on a new loopback, where a page may use any port."""
    unprivileged = become(NOBODY_UID) if IS_ROOT else []
    holder = grid.spawn(
        [*unprivileged, "unshare", "--map-root-user", "--net", sys.executable, "-c", HOLD_LOOPBACK],
        stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=grid.env)
    # Until it has spoken, its network may still be the machine's.
    assert holder.stdout.readline(), "cannot make a network namespace"
    return [*unprivileged, "nsenter", f"--target={holder.pid}", "--user", "--net",
            "--preserve-credentials"]


class Shell:
    """One person's bash on one server. Its variables and directory last between commands."""

    def __init__(self, process, folder):
        self.process, self.folder, self.count = process, folder, 0

    def run(self, command):
        """Returns the file with its output, to which a command in the background goes on adding."""
        self.count += 1
        output = self.folder / str(self.count)
        # The subshell at the end restores $? for the next command.
        print(f"{{ {command}\n}} >{output} 2>&1 </dev/null; s=$?; echo; (exit $s)",
              file=self.process.stdin, flush=True)
        assert select.select([self.process.stdout], [], [], PATIENCE_S)[0], (
            f"'{command}' does not end, and has printed:\n{output.read_text()}")
        assert self.process.stdout.readline(), f"the shell has ended at '{command}'"
        return output


class Machines:
    def __init__(self, grid, installed, networks=None, broker_address="127.0.0.1"):
        """`networks` has, for each server, the words with which root enters its network."""
        self.grid, self.shells = grid, {}
        self.has_root = networks is not None
        self.networks = networks or dict.fromkeys(SERVERS, private_network(grid))
        self.uids = {"root": 0 if self.has_root else STAND_IN_ROOT_UID, **UIDS}
        self.folder = grid.folder / "machines"
        # These are copied, since the servers' own homes may hide the checkout.
        self.programs = shutil.copytree(ROOT / "tests/standin/bin", self.folder / "bin")
        shutil.copy(BUILD / "tests/libnvidia-ml.so.1", self.folder)
        self.path = f"{self.programs}:{installed}:/usr/sbin:/usr/bin:/sbin:/bin"
        (self.folder / "hosts").write_text(
            f"127.0.0.1 localhost {' '.join(SERVERS)} big1.example.org\n"
            f"{broker_address} gpu1.example.org\n")
        (self.folder / "passwd").write_text(
            f"nobody:x:{NOBODY_UID}:{NOBODY_UID}::/nonexistent:/usr/sbin/nologin\n"
            + "".join(f"{name}:x:{uid}:{uid}::{home_of(name)}:/bin/bash\n"
                      for name, uid in self.uids.items()))
        for lab, people in PEOPLE.items():
            self._make_folder(lab, "root")
            for person in people:
                self._make_folder(f"{lab}/{person}", person)
        self.drivers = {name: self._furnish(name, server) for name, server in SERVERS.items()}

    def _make_folder(self, path, owner):
        folder = self.folder / path
        folder.mkdir(parents=True)
        if IS_ROOT:
            os.chown(folder, *[self.uids[owner] if self.has_root else NOBODY_UID] * 2)
        return folder

    def _furnish(self, name, server):
        """Makes the server's own folders, and returns its driver."""
        self._make_folder(f"{name}/root", "root")
        self._make_folder(f"{name}/var/lib", "root")
        self._make_folder(f"{name}/var/tmp", "root").chmod(0o1777)
        cards = [Card(f"GPU-{name}-{i}", server.model, server.mib, bus=i + 1)
                 for i in range(server.count)]
        return Driver(self.grid, cards, name=f"driver-{name}")

    def _log_in(self, account, server):
        uid = self.uids[account]
        mounts = {"/etc/passwd": "passwd", "/etc/hosts": "hosts", "/home": SERVERS[server].lab,
                  **{path: server + path for path in ("/root", "/var/lib", "/var/tmp")}}
        as_account = (become(uid) if self.has_root else
                      ["unshare", f"--map-user={uid}", f"--map-group={uid}"])
        script = " && ".join([
            f"hostname {server}",
            *(f"mount -nc --bind {self.folder / own} {path}" for path, own in mounts.items()),
            "cd", f"exec {' '.join(as_account)} bash"])
        env = {**self.drivers[server].env, "LD_LIBRARY_PATH": str(self.folder), "PATH": self.path,
               "HOME": home_of(account), "USER": account, "LOGNAME": account, "SHELL": "/bin/bash",
               "GPOOL_HOME": "", "XDG_STATE_HOME": "", "LC_ALL": "C.UTF-8", "TZ": "UTC"}
        process = self.grid.spawn(
            [*self.networks[server], "unshare", "--mount", "--uts", "sh", "-c", script],
            env=env, cwd="/", stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        return Shell(process, self._make_folder(f"outputs/{account}@{server}", account))

    def _with_worker_options(self, account, command):
        """Declares a server's cores and memory, and stands in for root's choice of accounts."""
        options = "--cpus 32 --mem 256G"
        if account == "root" and not self.has_root:
            options += " --run-as root"
            command = re.sub(r" --guests \S+", "", command)
        return re.sub(r"^(gpool up|gpool-worker)\b", rf"\1 {options}", command)

    def run(self, place, command):
        """`place` is like alice@gpu1. Returns the file with the command's output."""
        account, server = place.split("@")
        if place not in self.shells:
            self.shells[place] = self._log_in(account, server)
        return self.shells[place].run(self._with_worker_options(account, command))


def home_of(account):
    return "/root" if account == "root" else f"/home/{account}"
