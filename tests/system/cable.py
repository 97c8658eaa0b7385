"""Two network namespaces on one cable, which nftables can cut."""

import os
import subprocess


class Cable:
    ADDRESSES = {"first": "192.0.2.1", "second": "192.0.2.2"}

    def __init__(self):
        self.names = {end: f"gpool-test-{os.getpid()}-{end}" for end in self.ADDRESSES}

    def create(self):
        for name in self.names.values():
            subprocess.run(["ip", "netns", "add", name], check=True)
        self.ip("first", f"link add eth0 type veth peer name eth0 netns {self.names['second']}")
        for end, address in self.ADDRESSES.items():
            for command in f"addr add {address}/24 dev eth0", "link set eth0 up", "link set lo up":
                self.ip(end, command)

    def destroy(self):
        for name in self.names.values():
            subprocess.run(["ip", "netns", "delete", name])

    def ip(self, end, command):
        subprocess.run(["ip", "-n", self.names[end], *command.split()], check=True)

    def enter(self, end):
        """The words before a command that is to run at that end."""
        return ["nsenter", f"--net=/run/netns/{self.names[end]}"]

    def cut(self):
        """Packets vanish in both directions, and neither end is told."""
        rules = "table inet cut { chain in { type filter hook input priority 0; iif eth0 drop; }; }"
        for end in self.names:
            subprocess.run([*self.enter(end), "nft", rules], check=True)

    def mend(self):
        for end in self.names:
            subprocess.run([*self.enter(end), "nft", "delete table inet cut"], check=True)
