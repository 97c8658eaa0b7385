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

TASK, HELLO, RESULT, FAREWELL = 1, 3, 5, 7
HALF_BYTES = 3 * 128 + 512 * 1024


def frame(kind, body=b""):
    return (kind << 28 | len(body)).to_bytes(4, "big") + body


class Dock:
    def __init__(self, me, grid):
        self.job = serve(me, "echo", *ECHO)
        self.honest = Stream(me, "echo").echo("first\n")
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

    def dial(self, ticket, *memory):
        peer = socket.socket(socket.AF_UNIX)
        peer.connect(self.name)
        peer.settimeout(PATIENCE_S)
        if ticket:
            socket.send_fds(peer, [ticket], memory)
        return peer


def rest_of(peer):
    heard = b""
    with peer, contextlib.suppress(ConnectionResetError):
        while more := peer.recv(4096):
            heard += more
    return heard


@pytest.fixture
def dock(me, grid):
    made = Dock(me, grid)
    yield made
    made.honest.echo("last\n").finish()
    assert made.honest.notes == "" and me.show(made.job)["attempts"] == 1


def test_only_a_sound_ticket_opens_it_and_only_until_it_expires(dock):
    ticket = dock.ticket()
    hello = frame(HELLO, dock.keyed("gpool proof", ticket))
    with dock.dial(ticket + frame(TASK, b"hi")) as peer:
        assert peer.makefile("rb").read(len(hello) + 6) == hello + frame(RESULT, b"hi")
    for forged in os.urandom(56), b"\1" + ticket[1:], ticket[:-1]:
        assert rest_of(dock.dial(forged + frame(TASK, b"hi"))) == b""
    assert rest_of(dock.dial(dock.ticket(-1) + frame(TASK, b"hi"))) == frame(FAREWELL)
    assert rest_of(dock.dial(dock.ticket(0.5))).endswith(frame(FAREWELL))
    for bad in frame(RESULT), (TASK << 28 | 1 << 27).to_bytes(4, "big"):
        assert rest_of(dock.dial(ticket + bad)) == hello


def test_another_user_is_refused(dock, grid):
    ann = grid.add_user("ann", "--operator")
    assert "only its owner" in ann.refused("map", "echo", stdin="a\n")
    knock = pb.TunnelRequest(job=pb.JobRef(id=dock.job))
    assert "only they can" in Client.greeted(ann.home).ask(tunnel_request=knock).refusal.text


def test_silent_strangers_lock_nobody_out(dock, me):
    strangers = [dock.dial(None) for _ in range(200)]
    Stream(me, "echo").echo("a\n").finish()
    until(lambda: len(os.listdir(f"/proc/{dock.pid}/fd")) < 100, "the oldest to be dropped")
    for stranger in strangers:
        stranger.close()


def shared_memory(size=2 * HALF_BYTES, seals=fcntl.F_SEAL_SHRINK):
    memory = os.memfd_create("ring", os.MFD_ALLOW_SEALING)
    os.ftruncate(memory, size)
    fcntl.fcntl(memory, fcntl.F_ADD_SEALS, seals)
    return memory


def test_a_peer_that_scribbles_on_its_ring_harms_nobody_else(dock):
    dice = random.Random(1)
    dock.honest.send(numbers(0, 200000))
    for memory in shared_memory(seals=0), shared_memory(size=4096), os.open("/dev/zero", os.O_RDWR):
        assert rest_of(dock.dial(dock.ticket(), memory)) == b""
        os.close(memory)
    for _ in range(60):
        memory = shared_memory()
        with mmap.mmap(memory, 0) as ring, dock.dial(dock.ticket(), memory) as peer:
            until(lambda: ring[HALF_BYTES], "the executor's greeting")
            tasks = frame(TASK, b"x" * dice.randrange(2000)) * 200
            ring[384:384 + len(tasks)] = tasks
            with contextlib.suppress(OSError):
                for step in range(100):
                    at = dice.choice([128, 256, HALF_BYTES, HALF_BYTES + 128, HALF_BYTES + 256,
                                      384 + dice.randrange(len(tasks))])
                    struct.pack_into("Q", ring, at, dice.getrandbits(dice.choice([8, 19, 64])))
                    struct.pack_into("Q", ring, 0, len(tasks) * step // 100)
                    peer.send(b"!")
                ring[:] = dice.randbytes(len(ring))
                peer.send(b"!")
        os.close(memory)
        dock.honest.expect_echo(0.05)
    dock.honest.expect_echo()


def test_the_ring_has_no_data_race():
    # The sanitizer cannot lay out its memory under the widest randomization of addresses.
    fixed = ["setarch", "-R"] * (subprocess.run(["setarch", "-R", "true"]).returncode == 0)
    done = subprocess.run([*fixed, BUILD / "tests/ring-race"], capture_output=True, text=True,
                          timeout=2 * PATIENCE_S)
    if "unexpected memory mapping" in done.stderr:
        pytest.skip("needs the right to turn address randomization off")
    assert (done.returncode, done.stderr) == (0, "") and "bytes each way" in done.stdout
