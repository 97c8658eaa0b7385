"""Two hosts on one Ethernet, in namespaces of their own: `desk` for users, and `node`."""

import contextlib
import os
import random
import select
import threading
from pathlib import Path

from namespaces import IFF_TAP, Namespaces

HEAD_BYTES = 42  # Ethernet, IP and UDP


class Lan(Namespaces):
    ADDRESSES = {"desk": "192.0.2.1", "node": "192.0.2.2"}

    def __init__(self):
        super().__init__()
        self.taps, self.thread = [], None
        # Through a relay: gives the frames that are to arrive in place of one with a UDP datagram.
        self.meddle = lambda frame: [frame]

    def create(self, with_relay=False):
        for host in self.ADDRESSES:
            self._hold(host, "--net")
        if with_relay:
            self.taps = [self._open_tun(host, "eth0", IFF_TAP) for host in self.ADDRESSES]
            self.ended = os.eventfd(0)
            self.thread = threading.Thread(target=self._relay)
            self.thread.start()
        else:
            self._ip("desk", f"link add eth0 type veth peer name eth0 netns {self.pids['node']}")
        for host, address in self.ADDRESSES.items():
            self._ip(host, f"addr add {address}/24 dev eth0", "link set eth0 up")

    def destroy(self):
        if self.thread:
            os.eventfd_write(self.ended, 1)
            self.thread.join()
            os.close(self.ended)
        for tap in self.taps:
            tap.close()
        super().destroy()

    def _relay(self):
        one, other = (tap.fileno() for tap in self.taps)
        opposite = {one: other, other: one}
        for end in opposite:
            os.set_blocking(end, False)
        while self.ended not in (ready := select.select([self.ended, one, other], [], [])[0]):
            for end in ready:
                frames = []
                with contextlib.suppress(BlockingIOError):
                    for _ in range(64):
                        frame = os.read(end, 2048)
                        is_udp = frame[12:14] == b"\x08\0" and frame[23] == 17
                        frames += self.meddle(frame) if is_udp else [frame]
                for frame in frames:
                    with contextlib.suppress(OSError):  # that end is down
                        os.write(opposite[end], frame)

    def start_grid(self, grid, *worker_options, config=""):
        """Returns its operator, who sits at the desk."""
        grid.place = self.enter("node")
        user = grid.start_broker(config, host=self.ADDRESSES["node"])
        grid.worker = grid.add_worker("gpu1", "--cpus", 8, "--mem", "64G", *worker_options)
        user.place = self.enter("desk")
        return user

    def kernel_datagrams(self, host):
        """How many its kernel's UDP has taken in and sent out."""
        names, values = (line.split() for line in Path(
            f"/proc/{self.pids[host]}/net/snmp").read_text().splitlines() if line[:4] == "Udp:")
        return sum(int(values[names.index(name)]) for name in ("InDatagrams", "OutDatagrams"))

    def has_xdp(self, host):
        return "xdp" in self._run(host, "ip", "link", "show", "eth0")


class Mishaps:
    """For Lan.meddle: 5% each of loss, of duplicates, and of frames that fall behind others."""

    def __init__(self):
        self.dice, self.held, self.count = random.Random(1), {}, 0

    def __call__(self, frame):
        roll, sender = self.dice.random(), frame[6:12]
        self.count += roll < 0.15
        if roll < 0.05:
            return []
        if roll < 0.10:
            self.held.setdefault(sender, []).append(frame)
            return []
        return [frame] * (2 if roll < 0.15 else 1) + (
            self.held.pop(sender, []) if roll > 0.6 else [])
