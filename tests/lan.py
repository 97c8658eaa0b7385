"""Two hosts on one Ethernet, in namespaces of their own: `client` for users, and `node`."""

import random

from namespaces import Namespaces
from relay import UDP, protocol_of

HEAD_BYTES = 42  # Ethernet, IP and UDP


class Lan(Namespaces):
    ADDRESSES = {"client": "192.0.2.1", "node": "192.0.2.2"}

    def __init__(self):
        super().__init__()
        self.is_cut = False
        # The relay calls this with each UDP frame, and delivers the frames that it returns.
        self.frame_filter = lambda frame: [frame]

    def create(self, with_relay=False):
        for host in self.ADDRESSES:
            self._hold(host, "--net")
        if with_relay:
            self._start_relay(dict.fromkeys(self.ADDRESSES, 1500), self._forward)
        else:
            self._add_veth(*self.ADDRESSES, "eth0")
        for host, address in self.ADDRESSES.items():
            self._ip(host, f"addr add {address}/24 dev eth0", "link set eth0 up")

    def _forward(self, sender, frame):
        if self.is_cut:
            return []
        [other] = self.ADDRESSES.keys() - {sender}
        frames = self.frame_filter(frame) if protocol_of(frame) == UDP else [frame]
        return [(other, each, 0) for each in frames]

    def cut(self):
        """Silently drops all frames in both directions. It needs create(with_relay=True)."""
        self.is_cut = True

    def reconnect(self):
        self.is_cut = False

    def start_grid(self, grid, *worker_options, config=""):
        """Starts a broker and a worker on `node`. Returns the operator, who is on `client`."""
        grid.place = self.enter("node")
        user = grid.start_broker(config, host=self.ADDRESSES["node"])
        grid.worker = grid.add_worker("gpu1", "--cpus", 8, "--mem", "64G", *worker_options)
        user.place = self.enter("client")
        return user

    def kernel_datagrams(self, host):
        """How many datagrams the host has received and sent through the kernel's UDP stack."""
        names, values = (line.split() for line in self._network_file(host, "snmp").splitlines()
                         if line[:4] == "Udp:")
        return sum(int(values[names.index(name)]) for name in ("InDatagrams", "OutDatagrams"))

    def has_xdp(self, host):
        return "xdp" in self._run(host, "ip", "link", "show", "eth0")


class LossyLink:
    """A Lan.frame_filter that drops 5% of the frames, duplicates 5% and reorders 5%."""

    def __init__(self):
        self.rng, self.held, self.count = random.Random(1), {}, 0

    def __call__(self, frame):
        roll, sender = self.rng.random(), frame[6:12]
        self.count += roll < 0.15
        if roll < 0.05:
            return []
        if roll < 0.10:
            self.held.setdefault(sender, []).append(frame)
            return []
        return [frame] * (2 if roll < 0.15 else 1) + (
            self.held.pop(sender, []) if roll > 0.6 else [])
