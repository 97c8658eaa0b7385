"""Three sites around a relay, all in namespaces of their own. It needs root.

    a  has a public address.
    b  is behind a NAT router, and can only make outgoing connections.
    c  is far away: its link delays packets, and loses some.
"""

import contextlib
import os
import random
import select
import socket
import subprocess
import time
from pathlib import Path

from grid import until
from namespaces import Namespaces
from relay import PORT_BYTES, TCP, UDP, address_of, protocol_of, with_address


class Nat:
    """A router that gives one host a public address, and lets in only answers to that host."""

    def __init__(self, private, public):
        self.private, self.public = private, public
        self.flows = set()

    @staticmethod
    def _flow(frame, inside, outside):
        return (protocol_of(frame), frame[PORT_BYTES[inside]], address_of(frame, outside),
                frame[PORT_BYTES[outside]])

    def outward(self, frame):
        self.flows.add(self._flow(frame, "source", "destination"))
        return with_address(frame, "source", self.public)

    def inward(self, frame):
        """Translates an incoming frame, or returns None if it belongs to no outgoing flow."""
        is_answer = self._flow(frame, "destination", "source") in self.flows
        return with_address(frame, "destination", self.private) if is_answer else None


class Internet(Namespaces):
    ADDRESSES = {"a": "192.0.2.2", "b": "10.0.0.2", "c": "203.0.113.2"}
    NAT_ADDRESS = "198.51.100.2"  # b, as the others see it
    SITE_AT = {ADDRESSES["a"]: "a", NAT_ADDRESS: "b", ADDRESSES["c"]: "c"}
    # Large frames make the relay fast enough for gibibytes. The lossy link has an ordinary MTU.
    MTUS = {"a": 16000, "b": 16000, "c": 1500}
    ROUND_TRIP_MS = 50
    LOSS_PERCENT = 1

    def __init__(self, folder):
        super().__init__()
        self.folder = Path(folder)
        self.nat = Nat(self.ADDRESSES["b"], self.NAT_ADDRESS)
        self.bytes_until_cut = {}  # for each site that is to be cut, the bytes that may still pass
        self.captured = None

    def create(self):
        for site in self.ADDRESSES:
            self._hold(site, "--net", "--uts", "--mount", "--propagation=private")
            self._make_site_files(site)
        self._start_relay(self.MTUS, self._forward)
        for site, address in self.ADDRESSES.items():
            # Without ARP a site sends to its own hardware address, so all sites have the same.
            self._ip(site, "link set eth0 address 02:00:00:00:00:01 arp off up",
                     f"addr add {address}/32 dev eth0",
                     # With a default route, a query to the machine's name server would time out.
                     *(f"route add {other} dev eth0"
                       for other in [*self.ADDRESSES.values(), self.NAT_ADDRESS]))
        self.round_trip_ms("c", samples=1)

    def _passes(self, site, frame):
        # The count is in a list that is changed in place. Assigning to the dictionary from the
        # relay's thread could put back an entry that reconnect() has just removed.
        if remaining := self.bytes_until_cut.get(site):
            remaining[0] -= len(frame)
            return remaining[0] > 0
        return True

    def _forward(self, sender, frame):
        if protocol_of(frame) not in (TCP, UDP):
            return []
        if sender == "b":
            frame = self.nat.outward(frame)
        receiver = self.SITE_AT.get(address_of(frame, "destination"))
        if (captured := self.captured) is not None and "a" in (sender, receiver):
            captured.append(frame)
        if not (receiver and self._passes(sender, frame) and self._passes(receiver, frame)):
            return []
        if receiver == "b" and not (frame := self.nat.inward(frame)):
            return []
        if "c" not in (sender, receiver):
            return [(receiver, frame, 0)]
        is_lost = random.random() < self.LOSS_PERCENT / 100
        return [] if is_lost else [(receiver, frame, self.ROUND_TRIP_MS / 2000)]

    def _make_site_files(self, site):
        for path, mode in ("/etc", 0o755), ("/home", 0o755), ("/var/tmp", 0o1777):
            self.path_at(site, path).mkdir(parents=True)
            self.path_at(site, path).chmod(mode)
        for path in "/etc/passwd", "/etc/group":
            # This machine's user accounts are left out, since they could clash with the site's.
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
        """Like enter(), but with the site's host name, accounts, /home and /var/tmp, and in /."""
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
        """Translates a path as the site sees it into the path that this process must use."""
        return self.folder.resolve() / f"site-{site}" / Path(path).relative_to("/")

    def cut(self, site):
        """Silently drops all of the site's packets, in both directions."""
        self.cut_after(site, 0)

    def cut_after(self, site, nbytes):
        """Cuts the link after about `nbytes` more bytes, counting headers and both directions."""
        self.bytes_until_cut[site] = [nbytes]

    def reconnect(self, site):
        self.bytes_until_cut.pop(site, None)

    def is_cut(self, site):
        return site in self.bytes_until_cut and self.bytes_until_cut[site][0] <= 0

    def _counters(self, site):
        return self._network_file(site, "dev").partition("eth0:")[2].split()

    def received_bytes(self, site):
        return int(self._counters(site)[0])

    def sent_bytes(self, site):
        return int(self._counters(site)[8])

    @contextlib.contextmanager
    def capture(self):
        """Yields a bytearray. After the block, it holds every packet to or from site a."""
        packets = bytearray()
        self.captured = []
        try:
            yield packets
        finally:
            frames, self.captured = self.captured, None
        packets += b"".join(frames)

    def can_connect(self, site, address, port, patience_s=3):
        """Tries a TCP connection. If its packets are dropped, this takes all of `patience_s`."""
        with self.socket(site) as caller:
            caller.settimeout(patience_s)
            return caller.connect_ex((address, port)) == 0

    def round_trip_ms(self, site, samples=3):
        """The time to site a and back. The least sample counts, since load only adds delay."""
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
