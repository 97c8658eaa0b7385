"""Network namespaces for tests. It needs root.

Each namespace is held by a process that ends when its input closes. So there are no names to
clash, and a test that is killed leaves nothing on the machine.
"""

import ctypes
import fcntl
import os
import shutil
import socket
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

CLONE_NEWNET = 0x40000000
TUNSETIFF, IFF_TUN, IFF_TAP, IFF_NO_PI = 0x400454CA, 0x1, 0x2, 0x1000


def obstacle():
    """What is missing here, besides the right to make namespaces, or None."""
    for program in "ip", "nft", "nsenter", "setpriv", "unshare":
        if not shutil.which(program):
            return f"needs {program}"
    return None if os.access("/dev/net/tun", os.W_OK) else "needs /dev/net/tun"


class Namespaces:
    def __init__(self):
        self.helpers = []
        self.pids = {}

    def destroy(self):
        """Commands that were started at the sites are their starter's to end."""
        while self.helpers:
            helper = self.helpers.pop()
            helper.kill()
            helper.communicate()
        self.pids.clear()

    def _start(self, *command, **options):
        self.helpers.append(subprocess.Popen(command, stdin=subprocess.PIPE, **options))
        return self.helpers[-1]

    def _hold(self, name, *namespaces):
        # IPv6 would chatter, and show in the counters and captures.
        script = ("off=/proc/sys/net/ipv6/conf/default/disable_ipv6; [ -e $off ] && echo 1 > $off; "
                  "ip link set lo up && echo && exec cat")
        holder = self._start("unshare", *namespaces, "sh", "-c", script, stdout=subprocess.PIPE)
        # Until it has spoken, its namespaces may still be the machine's.
        if not holder.stdout.readline():
            raise OSError(f"cannot make the namespaces of {name}")
        self.pids[name] = holder.pid

    def _run(self, name, *command, stdin=None):
        return subprocess.run([*self.enter(name), *command], input=stdin, stdout=subprocess.PIPE,
                              text=True, check=True).stdout

    def _ip(self, name, *commands):
        self._run(name, "ip", "-batch", "-", stdin="\n".join(commands))

    def _nft(self, name, rules):
        self._run(name, "nft", rules)

    def _call_at(self, name, function, *args):
        """In a thread that moves to that network. What it opens there stays there."""
        def move_and_call():
            with open(f"/proc/{self.pids[name]}/ns/net") as namespace:
                if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), CLONE_NEWNET):
                    raise OSError(ctypes.get_errno(), f"cannot enter the network of {name}")
            return function(*args)

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(move_and_call).result()

    def _open_tun(self, name, device, kind):
        tun = self._call_at(name, open, "/dev/net/tun", "r+b", 0)
        fcntl.ioctl(tun, TUNSETIFF, struct.pack("16sH22x", device.encode(), kind | IFF_NO_PI))
        # A burst waits here while the relay is off the CPU, and is not lost.
        self._ip(name, f"link set {device} txqueuelen 30000")
        return tun

    def enter(self, site):
        """The words before a command that is to use the site's network, but our files."""
        return ["nsenter", f"--target={self.pids[site]}", "--net"]

    def socket(self, site, kind=socket.SOCK_STREAM, family=socket.AF_INET):
        """A socket of this process, on the site's network."""
        return self._call_at(site, socket.socket, family, kind)
