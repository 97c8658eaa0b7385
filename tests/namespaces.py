"""Network namespaces for tests. It needs root.

Each namespace is held by a process that ends when its input closes. So there are no names to
clash, and a test that is killed leaves nothing on the machine.
"""

import ctypes
import fcntl
import shutil
import socket
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

from relay import Relay

CLONE_NEWNET = 0x40000000
SIOCETHTOOL, ETHTOOL_STXCSUM = 0x8946, 0x17


def obstacle():
    """Says which program is missing for making namespaces, or returns None."""
    for program in "ip", "nsenter", "setpriv", "unshare":
        if not shutil.which(program):
            return f"needs {program}"
    return None


class Namespaces:
    def __init__(self):
        self.holders = {}
        self.cabled = []  # the namespaces whose eth0 is to be deleted
        self.relay = None

    def destroy(self):
        """Removes the namespaces. The caller must end the commands that it started in them.

        The kernel tears a namespace down in the background. To leave it only loopback to remove,
        this first stops the traffic, and then deletes the veth pairs one at a time.
        """
        try:
            if self.relay:
                self.relay.stop()
            while self.cabled:
                self._ip(self.cabled.pop(), "link delete eth0")
        finally:
            while self.holders:
                self.holders.popitem()[1].communicate()

    def _hold(self, name, *namespaces):
        # IPv6 is turned off, since its own packets would show in the counters and captures.
        script = ("off=/proc/sys/net/ipv6/conf/default/disable_ipv6; [ -e $off ] && echo 1 > $off; "
                  "ip link set lo up && echo && exec cat")
        holder = subprocess.Popen(["unshare", *namespaces, "sh", "-c", script],
                                  stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        # Until the holder prints its line, it may still be in this machine's namespaces.
        if not holder.stdout.readline():
            raise OSError(f"cannot make the namespaces of {name}")
        self.holders[name] = holder

    def _run(self, name, *command, stdin=None):
        return subprocess.run([*self.enter(name), *command], input=stdin, stdout=subprocess.PIPE,
                              text=True, check=True).stdout

    def _ip(self, name, *commands):
        self._run(name, "ip", "-batch", "-", stdin="\n".join(commands))

    def _call_at(self, name, function, *args):
        """Calls a function in a thread that enters the namespace. Its sockets stay in there."""
        def move_and_call():
            with open(f"/proc/{self.holders[name].pid}/ns/net") as namespace:
                if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), CLONE_NEWNET):
                    raise OSError(ctypes.get_errno(), f"cannot enter the network of {name}")
            return function(*args)

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(move_and_call).result()

    def _add_veth(self, host, other, device, mtu=1500):
        """Joins the host's eth0 to a new device in another namespace."""
        self._ip(host, f"link add eth0 mtu {mtu} type veth peer name {device} mtu {mtu} "
                       f"netns {self.holders[other].pid}")
        self.cabled.append(host)
        self._ip(other, f"link set {device} up")

    def _start_relay(self, mtus, forward):
        """Connects the eth0 of each host in `mtus` to a Relay, which has a namespace of its own."""
        self._hold("relay", "--net")
        for host, mtu in mtus.items():
            self._add_veth(host, "relay", f"to-{host}", mtu)
            self._stop_offloading(host)
        self.relay = Relay({host: self.socket("relay", socket.SOCK_RAW, socket.AF_PACKET)
                            for host in mtus}, forward)

    def _stop_offloading(self, host):
        """Does `ethtool -K eth0 tx off`, so that frames have their checksums and fit the MTU."""
        setting = ctypes.create_string_buffer(struct.pack("II", ETHTOOL_STXCSUM, 0))
        with self.socket(host) as any_socket:
            fcntl.ioctl(any_socket, SIOCETHTOOL,
                        struct.pack("16sP16x", b"eth0", ctypes.addressof(setting)))

    def _network_file(self, host, name):
        with open(f"/proc/{self.holders[host].pid}/net/{name}") as file:
            return file.read()

    def enter(self, site):
        """A prefix that runs a command on the site's network, with this machine's files."""
        return ["nsenter", f"--target={self.holders[site].pid}", "--net"]

    def socket(self, site, kind=socket.SOCK_STREAM, family=socket.AF_INET):
        """A socket of this process, on the site's network."""
        return self._call_at(site, socket.socket, family, kind)
