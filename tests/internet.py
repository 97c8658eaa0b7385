"""Three sites around a backbone, all in namespaces of their own. It needs root.

    a  has a public address.
    b  is behind a NAT router, and can only dial out.
    c  is far away: its link delays packets, and loses some.
"""

import collections
import contextlib
import json
import os
import random
import select
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

from grid import until
from namespaces import IFF_TUN, Namespaces

ETH_P_ALL = 3
SO_RCVBUFFORCE = 33
SOL_PACKET, PACKET_STATISTICS = 263, 6

NAT_RULES = """table ip router {
    chain out { type nat hook postrouting priority 100; oifname wan masquerade; }
    chain in { type filter hook prerouting priority 0; iifname wan ct state new drop; }
}"""


class Internet(Namespaces):
    ADDRESSES = {"a": "192.0.2.2", "b": "10.0.0.2", "c": "203.0.113.2"}
    NAT_ADDRESS = "198.51.100.2"  # b, as the others see it
    ROUND_TRIP_MS = 50
    LOSS_PERCENT = 1

    def __init__(self, folder):
        super().__init__()
        self.folder = Path(folder)

    def create(self):
        self._hold("backbone", "--net")
        self._hold("router", "--net")
        for site in self.ADDRESSES:
            self._hold(site, "--net", "--uts", "--mount", "--propagation=private")
            self._furnish(site)
        # The backbone's interfaces are named for the sites that they lead to.
        self._ip("backbone", f"link add to-a type veth peer name eth0 netns {self.pids['a']}",
                 f"link add to-b type veth peer name wan netns {self.pids['router']}")
        self._ip("router", f"link add lan type veth peer name eth0 netns {self.pids['b']}")
        self._lay_long_link()
        self._connect("a", "eth0", self.ADDRESSES["a"], "backbone", "to-a")
        self._connect("router", "wan", self.NAT_ADDRESS, "backbone", "to-b")
        self._connect("b", "eth0", self.ADDRESSES["b"], "router", "lan")
        self._connect("c", "eth0", self.ADDRESSES["c"], "backbone", "to-c")
        # So that it is the router that keeps callers out, and not the lack of a route.
        self._ip("backbone", f"route add {self.ADDRESSES['b']} via {self.NAT_ADDRESS}")
        self._nft("router", NAT_RULES)
        for name in "backbone", "router":
            self._run(name, "sh", "-c", "echo 1 > /proc/sys/net/ipv4/ip_forward")
        self.round_trip_ms("c", samples=1)

    def _connect(self, name, device, address, gateway, gateway_device):
        via = address.rpartition(".")[0] + ".1"
        self._ip(gateway, f"addr add {via}/24 dev {gateway_device}",
                 f"link set {gateway_device} up")
        self._ip(name, f"addr add {address}/24 dev {device}", f"link set {device} up",
                 f"route add default via {via}")

    def _lay_long_link(self):
        """A tun has no segmentation offload, so what is lost is a packet of ordinary size."""
        with contextlib.ExitStack() as files:
            ends = []
            for name, device in ("c", "eth0"), ("backbone", "to-c"):
                ends.append(files.enter_context(self._open_tun(name, device, IFF_TUN)).fileno())
            self._start(sys.executable, "-B", __file__, *map(str, ends), pass_fds=ends)

    def _furnish(self, site):
        for path, mode in ("/etc", 0o755), ("/home", 0o755), ("/var/tmp", 0o1777):
            self.path_at(site, path).mkdir(parents=True)
            self.path_at(site, path).chmod(mode)
        for path in "/etc/passwd", "/etc/group":
            # The machine's people are left out, as they could clash with the site's.
            self.path_at(site, path).write_text("".join(
                line for line in Path(path).read_text().splitlines(keepends=True)
                if line.count(":") > 2 and not 1000 <= int(line.split(":")[2] or 0) < 65534))
            self.path_at(site, path).chmod(0o644)
        script = ('echo "$1" > /proc/sys/kernel/hostname; cd "$2"; '
                  "for path in etc/passwd etc/group home var/tmp; "
                  "do mount --no-mtab --no-canonicalize --bind $path /$path; done")
        subprocess.run([*self.root_at(site), "sh", "-ec", script, "sh", site,
                        self.path_at(site, "/")], check=True)

    def root_at(self, site):
        """As enter, but with the site's host name, accounts, /home and /var/tmp. It starts in /."""
        return [*self.enter(site), "--mount", "--uts"]

    def as_account(self, site, name, cwd=None):
        home = f"/home/{name}"
        return [*self.root_at(site), "setpriv", f"--reuid={name}", f"--regid={name}",
                "--init-groups", "env", f"--chdir={cwd or home}", f"PWD={cwd or home}",
                f"HOME={home}", f"USER={name}", f"LOGNAME={name}"]

    def add_account(self, site, name, uid):
        for path, entry in (("/etc/passwd", f"{name}:*:{uid}:{uid}::/home/{name}:/bin/sh"),
                            ("/etc/group", f"{name}:*:{uid}:")):
            with open(self.path_at(site, path), "a") as file:
                print(entry, file=file)
        home = self.path_at(site, f"/home/{name}")
        home.mkdir(0o700)
        os.chown(home, uid, uid)

    def path_at(self, site, path):
        """Where we find one of the site's own files."""
        return self.folder.resolve() / f"site-{site}" / Path(path).relative_to("/")

    def cut(self, site):
        """Packets vanish in both directions, and nobody is told."""
        self.cut_after(site, 0)

    def cut_after(self, site, nbytes):
        """Cut once about that many more bytes have passed, both directions and headers counted."""
        self._nft("backbone", f"""{self._removal(site)}
            table ip cut_{site} {{
                quota allowance {{ over {nbytes} bytes; }}
                chain through {{
                    type filter hook forward priority 0;
                    iifname to-{site} quota name allowance drop;
                    oifname to-{site} quota name allowance drop;
                }}
            }}""")

    def mend(self, site):
        self._nft("backbone", self._removal(site))

    @staticmethod
    def _removal(site):
        # Only a table that exists can be deleted.
        return f"add table ip cut_{site}; delete table ip cut_{site};"

    def is_cut(self, site):
        listed = json.loads(self._run("backbone", "nft", "--json", "list quotas"))["nftables"]
        return any(quota["table"] == f"cut_{site}" and quota["used"] >= quota["bytes"]
                   for each in listed if (quota := each.get("quota")))

    def _counters(self, site):
        return Path(f"/proc/{self.pids[site]}/net/dev").read_text().partition("eth0:")[2].split()

    def received_bytes(self, site):
        return int(self._counters(site)[0])

    def sent_bytes(self, site):
        return int(self._counters(site)[8])

    @contextlib.contextmanager
    def capture(self):
        """Gives a bytearray, which afterwards holds every packet that a sent or received."""
        packets = bytearray()
        with self.socket("a", socket.SOCK_RAW, socket.AF_PACKET) as tap:
            # The kernel keeps them until the end, so there is no reader that could fall behind.
            tap.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 512 << 20)
            tap.bind(("eth0", ETH_P_ALL))
            yield packets
            seen, dropped = struct.unpack("II", tap.getsockopt(SOL_PACKET, PACKET_STATISTICS, 8))
            assert not dropped, f"the capture dropped {dropped} of {seen} packets"
            for _ in range(seen):
                packets += tap.recv(1 << 17)

    def can_dial(self, site, address, port, patience_s=3):
        """A call that is dropped takes all of the patience."""
        with self.socket(site) as caller:
            caller.settimeout(patience_s)
            return caller.connect_ex((address, port)) == 0

    def round_trip_ms(self, site, samples=3):
        """To a and back. The least of the samples, as a busy machine only adds to them."""
        def sample():
            # New sockets, so that a late answer is not taken for the next one.
            with self.socket("a", socket.SOCK_DGRAM) as echo, \
                    self.socket(site, socket.SOCK_DGRAM) as caller:
                echo.bind((self.ADDRESSES["a"], 0))
                began = time.monotonic()
                caller.sendto(b"?", echo.getsockname())
                while ready := select.select([echo, caller], [], [], 0.5)[0]:
                    if caller in ready:
                        return (time.monotonic() - began) * 1000
                    echo.sendto(*echo.recvfrom(1))
            return None

        return min(until(sample, f"an echo to reach {site}") for _ in range(samples))


def relay(one, other):
    """c's link, until the input closes. Not every kernel has netem, and vde drops bursts."""
    opposite = {one: other, other: one}
    in_flight = collections.deque()
    for end in opposite:
        os.set_blocking(end, False)
    while True:
        wait_s = max(in_flight[0][0] - time.monotonic(), 0) if in_flight else None
        for end in select.select([sys.stdin, *opposite], [], [], wait_s)[0]:
            if end is sys.stdin:
                return
            with contextlib.suppress(BlockingIOError):
                for _ in range(64):
                    packet = os.read(end, 2048)
                    if random.random() >= Internet.LOSS_PERCENT / 100:
                        due = time.monotonic() + Internet.ROUND_TRIP_MS / 2000
                        in_flight.append((due, opposite[end], packet))
        while in_flight and in_flight[0][0] <= time.monotonic():
            _, end, packet = in_flight.popleft()
            with contextlib.suppress(OSError):  # that end is down
                os.write(end, packet)


if __name__ == "__main__":
    relay(*map(int, sys.argv[1:]))
