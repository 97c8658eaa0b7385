"""An executor, and peers on its host that break the rules of docs/reference/formats.md."""

import contextlib
import fcntl
import hashlib
import mmap
import os
import random
import socket
import struct
import subprocess
import time

import pytest

from grid import BUILD, PATIENCE_S, until
from peer import Client, hash_of, pb
from services import ECHO, Stream, environment, numbers, process, serve

TASK, HELLO, RESULT, EXPIRED = 1, 3, 5, 7
HALF_BYTES = 3 * 128 + 512 * 1024


def frame(kind, body=b""):
    return (kind << 28 | len(body)).to_bytes(4, "big") + body


class Listener:
    """An echo executor's socket. A well-behaved client stays connected to it throughout."""

    def __init__(self, me, grid):
        self.job = serve(me, "echo", *ECHO)
        self.client = Stream(me, "echo").echo("first\n")
        self.pid = process(grid, "echo-executor")
        self.key = bytes.fromhex(environment(self.pid)["GPOOL_SERVICE_KEY"])
        with open("/proc/net/unix") as sockets:
            own = {os.readlink(f"/proc/{self.pid}/fd/{fd}")
                   for fd in os.listdir(f"/proc/{self.pid}/fd")}
            self.name = next("\0" + row[7][1:] for row in map(str.split, sockets)
                             if f"socket:[{row[6]}]" in own and len(row) > 7)

    def keyed(self, purpose, data):
        return hashlib.blake2b(hash_of(purpose, data), key=self.key, digest_size=32).digest()

    def ticket(self, life_s=600):
        expiry_us = int((time.clock_gettime(time.CLOCK_BOOTTIME) + life_s) * 1e6)
        body = expiry_us.to_bytes(8, "big") + os.urandom(16)
        return body + self.keyed("gpool ticket", body)

    def connect(self, ticket, *memory):
        peer = socket.socket(socket.AF_UNIX)
        peer.connect(self.name)
        peer.settimeout(PATIENCE_S)
        if ticket:
            socket.send_fds(peer, [ticket], memory)
        return peer


def rest_of(peer):
    received = b""
    with peer, contextlib.suppress(ConnectionResetError):
        while more := peer.recv(4096):
            received += more
    return received


@pytest.fixture
def listener(me, grid):
    made = Listener(me, grid)
    yield made
    made.client.echo("last\n").finish()
    assert made.client.notes == "" and me.show(made.job)["attempts"] == 1


def test_only_a_valid_ticket_is_accepted_and_only_until_it_expires(listener):
    ticket = listener.ticket()
    hello = frame(HELLO, listener.keyed("gpool proof", ticket))
    with listener.connect(ticket + frame(TASK, b"hi")) as peer:
        assert peer.makefile("rb").read(len(hello) + 6) == hello + frame(RESULT, b"hi")
    for forged in os.urandom(56), b"\1" + ticket[1:], ticket[:-1]:
        assert rest_of(listener.connect(forged + frame(TASK, b"hi"))) == b""
    assert rest_of(listener.connect(listener.ticket(-1) + frame(TASK, b"hi"))) == frame(EXPIRED)
    assert rest_of(listener.connect(listener.ticket(0.5))).endswith(frame(EXPIRED))
    for bad in frame(RESULT), (TASK << 28 | 1 << 27).to_bytes(4, "big"):
        assert rest_of(listener.connect(ticket + bad)) == hello


def test_another_user_is_refused(listener, grid):
    ann = grid.add_user("ann", "--operator")
    assert "only its owner" in ann.refused("map", "echo", stdin="a\n")
    request = pb.TunnelRequest(job=pb.JobRef(id=listener.job))
    assert "only they can" in Client.greeted(ann.home).ask(tunnel_request=request).refusal.text


def test_connections_that_send_nothing_lock_nobody_out(listener, me):
    idle_peers = [listener.connect(None) for _ in range(200)]
    Stream(me, "echo").echo("a\n").finish()
    until(lambda: len(os.listdir(f"/proc/{listener.pid}/fd")) < 100, "the oldest to be dropped")
    for peer in idle_peers:
        peer.close()


def shared_memory(size=2 * HALF_BYTES, seals=fcntl.F_SEAL_SHRINK):
    memory = os.memfd_create("ring", os.MFD_ALLOW_SEALING)
    os.ftruncate(memory, size)
    fcntl.fcntl(memory, fcntl.F_ADD_SEALS, seals)
    return memory


def test_a_peer_that_corrupts_its_ring_harms_nobody_else(listener):
    rng = random.Random(1)
    listener.client.send(numbers(0, 200000))
    for memory in shared_memory(seals=0), shared_memory(size=4096), os.open("/dev/zero", os.O_RDWR):
        assert rest_of(listener.connect(listener.ticket(), memory)) == b""
        os.close(memory)
    for _ in range(60):
        memory = shared_memory()
        with mmap.mmap(memory, 0) as ring, listener.connect(listener.ticket(), memory) as peer:
            until(lambda: ring[HALF_BYTES], "the executor's greeting")
            tasks = frame(TASK, b"x" * rng.randrange(2000)) * 200
            ring[384:384 + len(tasks)] = tasks
            with contextlib.suppress(OSError):
                for step in range(100):
                    at = rng.choice([128, 256, HALF_BYTES, HALF_BYTES + 128, HALF_BYTES + 256,
                                     384 + rng.randrange(len(tasks))])
                    struct.pack_into("Q", ring, at, rng.getrandbits(rng.choice([8, 19, 64])))
                    struct.pack_into("Q", ring, 0, len(tasks) * step // 100)
                    peer.send(b"!")
                ring[:] = rng.randbytes(len(ring))
                peer.send(b"!")
        os.close(memory)
        listener.client.expect_echo(0.05)
    listener.client.expect_echo()


def test_the_ring_has_no_data_race():
    # ThreadSanitizer cannot lay out its memory if addresses are randomized too widely.
    fixed = ["setarch", "-R"] * (subprocess.run(["setarch", "-R", "true"]).returncode == 0)
    done = subprocess.run([*fixed, BUILD / "tests/ring-race"], capture_output=True, text=True,
                          timeout=2 * PATIENCE_S)
    if "unexpected memory mapping" in done.stderr:
        pytest.skip("needs the right to turn address randomization off")
    assert (done.returncode, done.stderr) == (0, "") and "bytes each way" in done.stdout
