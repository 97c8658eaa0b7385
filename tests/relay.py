"""A thread that carries Ethernet frames between network namespaces, and may delay or drop them.

It stands in for tun, nftables and netem, so that the tests ask little of the machine's kernel.
"""

import collections
import contextlib
import os
import select
import socket
import struct
import threading
import time

ETH_P_ALL = 3
SO_RCVBUFFORCE = 33
# Each socket's receive buffer must hold a whole burst while the relay is off the CPU.
# TCP has at most 4 MiB in flight by default.
QUEUE_BYTES = 4 << 20
LARGEST_FRAME = 1 << 14
ADDRESS_BYTES = {"source": slice(26, 30), "destination": slice(30, 34)}
PORT_BYTES = {"source": slice(34, 36), "destination": slice(36, 38)}
TCP, UDP = 6, 17
CHECKSUM_OFFSETS = {"ip": 24, TCP: 50, UDP: 40}


def protocol_of(frame):
    """TCP, UDP or another protocol's number, or None if the frame holds no IPv4 packet."""
    return frame[23] if frame[12:14] == b"\x08\0" else None


def address_of(frame, end):
    return socket.inet_ntoa(frame[ADDRESS_BYTES[end]])


def with_address(frame, end, address):
    """A copy of a TCP or UDP frame with another source or destination, and checksums to match."""
    old, new = frame[ADDRESS_BYTES[end]], socket.inet_aton(address)
    changed = bytearray(frame)
    changed[ADDRESS_BYTES[end]] = new
    for offset in CHECKSUM_OFFSETS["ip"], CHECKSUM_OFFSETS[protocol_of(frame)]:
        # The checksum is the negated sum of 16-bit words, modulo 65535.
        checksum = (struct.unpack_from("!H", frame, offset)[0]
                    + int.from_bytes(old, "big") - int.from_bytes(new, "big"))
        struct.pack_into("!H", changed, offset, checksum % 0xffff or 0xffff)
    return bytes(changed)


class Relay:
    def __init__(self, ports, forward):
        """`ports` maps each host to a packet socket that is to be bound to its veth device.

        `forward(host, frame)` is called for each frame that a host sends. It returns what is to
        arrive in its place, as a list of (host, frame, delay in seconds).
        """
        self.ports, self.forward = ports, forward
        self.delayed = collections.deque()
        for host, port in ports.items():
            port.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, QUEUE_BYTES)
            port.bind((f"to-{host}", ETH_P_ALL))
        self.ended = os.eventfd(0)
        self.thread = threading.Thread(target=self._run, daemon=True)
        self.thread.start()

    def stop(self):
        os.eventfd_write(self.ended, 1)
        self.thread.join()
        os.close(self.ended)
        for port in self.ports.values():
            port.close()

    def _run(self):
        hosts = {port: host for host, port in self.ports.items()}
        while True:
            wait_s = max(self.delayed[0][0] - time.monotonic(), 0) if self.delayed else None
            ready = select.select([self.ended, *hosts], [], [], wait_s)[0]
            if self.ended in ready:
                return
            for port in ready:
                self._receive(hosts[port])
            while self.delayed and self.delayed[0][0] <= time.monotonic():
                self._send(*self.delayed.popleft()[1:])

    def _receive(self, sender):
        with contextlib.suppress(BlockingIOError):
            for _ in range(64):
                sent = self.ports[sender].recv(LARGEST_FRAME, socket.MSG_DONTWAIT)
                for host, frame, delay_s in self.forward(sender, sent):
                    if delay_s:
                        self.delayed.append((time.monotonic() + delay_s, host, frame))
                    else:
                        self._send(host, frame)

    def _send(self, host, frame):
        # As on a real link, a frame is lost if its receiver is down or has no room for it.
        with contextlib.suppress(OSError):
            self.ports[host].send(frame)
