"""A grid over the three sites of an Internet, each with its own accounts and directories."""

import os
import subprocess

from grid import Daemon, User
from internet import Internet

# Site a's alice runs as `visitor` at b, and under a guest uid at c. Site b's alice is someone else
# who has the same name and uid.
ACCOUNTS = {"a": {"alice": 2001}, "b": {"alice": 2001, "visitor": 2002}, "c": {}}
GUESTS = "72000-72009"


class Sites:
    def __init__(self, grid, internet, programs):
        self.grid, self.internet, self.programs = grid, internet, programs
        self.operators, self.workers = {}, {}

    def _daemon(self, site, program, name, *args):
        daemon = Daemon(self.grid, program, name, args, place=self.internet.root_at(site))
        daemon.command[0] = self.programs / program
        return daemon

    def _person(self, site, name, place):
        user = User(self.grid, name, site)
        user.place, user.program = place, self.programs / "gpool"
        return user

    def _start_site(self, site, token):
        operator = self.operators[site] = self._person(site, "root", self.internet.root_at(site))
        operator.run("join", token)
        (self.grid.folder / "map").write_text("alice@a = visitor\n")
        accounts = {"a": ["--no-shared-fs"], "b": ["--map", self.grid.folder / "map"],
                    "c": ["--guests", GUESTS]}[site]
        self.workers[site] = self._daemon(
            site, "gpool-worker", f"gpu-{site}", "--join", operator.invite("worker"), "--name",
            f"gpu-{site}", "--gpus", "l40:1", "--cpus", "4", *accounts)
        self.workers[site].start()
        if site != "a":
            operator.run("admin", "trust", "a")

    def start(self, config="", sites="abc"):
        """Starts the broker and a worker at each site, and returns the user alice of site a."""
        for site, accounts in ACCOUNTS.items():
            for name, uid in accounts.items():
                self.internet.add_account(site, name, uid)
        self.grid.rules.write_text(f"[grid]\n{config}\n")
        broker = self.grid.broker = self._daemon("a", "gpool-broker", "broker", "--config",
                                                 self.grid.rules, "--listen",
                                                 f"{Internet.ADDRESSES['a']}:7717")
        broker.start()
        token = subprocess.run([*broker.command[:3], "--init", "--site", "a"], check=True,
                               capture_output=True, text=True, env=self.grid.env).stdout
        self._start_site("a", token)
        for site in sites[1:]:
            self._start_site(site, self.operators["a"].invite("site", site))
        return self.add_alice("a")

    def add_alice(self, site):
        """Adds a user alice. Her `folder` is her working directory, as this process sees it."""
        alice = self._person(site, "alice", self.internet.as_account(site, "alice",
                                                                     "/home/alice/project"))
        alice.env["GPOOL_HOME"] = "/home/alice/.gpool"
        alice.folder = self.internet.path_at(site, "/home/alice/project")
        alice.folder.mkdir()
        os.chown(alice.folder, *[ACCOUNTS[site]["alice"]] * 2)
        alice.run("join", self.operators[site].invite("user", "alice"))
        return alice


def write_noise(path, mib):
    """Writes random bytes, which neither compression nor deduplication can shrink."""
    with open(path, "wb") as file:
        for _ in range(mib):
            file.write(os.urandom(1 << 20))


def write_tree(folder, count, size):
    for number in range(count):
        path = folder / f"d{number // 100}" / f"f{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(os.urandom(size // 2).hex())
