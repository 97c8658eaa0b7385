"""Tests of resident executors across a LAN, which privileged/test_lan.py and test_xdp.py run.

They do not use pytest, so that they can run in a QEMU guest.

Usage: python3 lan_scenarios.py SCENARIO [LINK]
"""

import os
import random
import re
import signal
import subprocess
import sys
import tempfile

from grid import Grid, until
from lan import HEAD_BYTES, Lan, LossyLink
from services import ECHO, Stream, numbers, process, python, serve

XDP = ["--interface", "eth0"]


def asking_for(link):
    return ["--link", link, *XDP * (link == "xdp")]


def a_million_tasks_survive_loss_disorder_duplicates_and_a_death(lan, grid, link):
    lan.create(with_relay=True)
    me = lan.start_grid(grid, *["--xdp", "eth0"] * (link == "xdp"))
    job = serve(me, "echo", "--replicas", 2, *ECHO)
    victim = process(grid, "echo-executor", job)
    lan.frame_filter = LossyLink()
    stream = Stream(me, "echo", *asking_for(link)).send(numbers(0, 1000000)).expect_echo(0.4)
    os.kill(victim, signal.SIGKILL)
    stats = stream.expect_echo().finish()
    assert stats["links"] == {link: 1000000} and f"replica {job} has left" in stream.notes
    assert lan.frame_filter.count > 2000 and stats["datagrams"]["retransmitted"] > 200
    assert stats["datagrams"]["refused"] > 200


def xdp_bypasses_the_kernel_lets_other_traffic_by_and_leaves_nothing(lan, grid):
    lan.create()
    me = lan.start_grid(grid, "--xdp", "eth0", "--task-port", 7718)
    serve(me, "echo", *ECHO)
    stream = Stream(me, "echo", *XDP).echo("first\n")
    assert lan.has_xdp("client") and lan.has_xdp("node")
    before = lan.kernel_datagrams("client")
    stream.echo(numbers(0, 10000) + os.urandom(8 << 20).hex() + "\n")
    assert (lan.kernel_datagrams("client"), lan.kernel_datagrams("node")) == (before, 0)
    with lan.socket("node", 2) as server, lan.socket("client", 2) as client:
        server.bind((Lan.ADDRESSES["node"], 7719))
        client.sendto(b"other", server.getsockname())
        assert server.recv(9) == b"other"
    assert "another program uses XDP" in me.refused("map", "echo", "--link", "xdp", *XDP)
    second = Stream(me, "echo", *XDP).echo(numbers(0, 1000))
    assert second.finish()["link"] == "udp" and "warning: cannot use AF_XDP" in second.notes
    stats = stream.finish()
    assert stats["link"] == "xdp" and stats["datagrams"]["kernel_received"] == 0
    assert min(stats["datagrams"]["xdp_received"], stats["datagrams"]["xdp_sent"]) > 13000
    grid.worker.await_log("by AF_XDP, 0 in and 0 out by the kernel")

    Stream(me, "echo", *XDP).echo("again\n").process.kill()
    grid.worker.kill()
    until(lambda: not lan.has_xdp("client") and not lan.has_xdp("node"), "the filters to be gone")
    assert "no such interface" in grid.worker.do("--xdp", "eth9", status=1)
    grid.worker.args = grid.worker.args[:grid.worker.args.index("--xdp")] + ["--owner", me.name]
    grid.worker.start()
    assert Stream(me, "echo", *XDP).echo("to the kernel\n").finish()["link"] == "xdp"


class Forger:
    """Adds a corrupted and a replayed copy to each datagram, and at times one from another port."""

    def __init__(self):
        self.rng, self.seen = random.Random(1), {}

    def __call__(self, frame):
        # Clear the UDP checksum, or the kernel would drop the changed copies before gpool saw them.
        frame = frame[:HEAD_BYTES - 2] + bytes(2) + frame[HEAD_BYTES:]
        earlier = self.seen.setdefault(frame[6:12], [])
        earlier.append(frame)
        altered = bytearray(frame)
        altered[self.rng.randrange(HEAD_BYTES, len(frame))] ^= 1 << self.rng.randrange(8)
        diverted = [frame[:34] + b"\x12\x34" + frame[36:]] * (len(earlier) % 50 == 0)
        return [altered, *diverted, frame, self.rng.choice(earlier)]


def forged_and_replayed_datagrams_change_nothing(lan, grid, link):
    lan.create(with_relay=True)
    me = lan.start_grid(grid, *["--xdp", "eth0"] * (link == "xdp"))
    serve(me, "count", "--ids",
          *python("print(line, next(count))", "count = iter(range(10 ** 9))"))
    lan.frame_filter = forger = Forger()
    tasks = [f"plain-text-{number}" for number in range(3000)]
    done = me.run("map", "count", *asking_for(link), stdin="\n".join(tasks))
    assert done.stdout.splitlines() == [f"{task} {i}" for i, task in enumerate(tasks)]
    recorded = [frame for frames in forger.seen.values() for frame in frames]
    assert len(recorded) > 80 and b"plain-text" not in b"".join(recorded)

    # Replaying a whole earlier conversation during the next one changes nothing either.
    lan.frame_filter = lambda frame: [recorded.pop() for _ in recorded[:200]][::-1] + [frame]
    assert me.run("map", "count", *asking_for(link), stdin="next").stdout == "next 3000\n"


def when_a_link_breaks_the_next_takes_over(lan, grid):
    lan.create(with_relay=True)
    me = lan.start_grid(grid)
    serve(me, "echo", *ECHO)
    assert "another host" in me.refused("map", "echo", "--link", "ring", stdin="a\n")
    stream = Stream(me, "echo", *XDP).send(numbers(0, 200000))
    ports = []
    lan.frame_filter = lambda frame: ports.append(frame[34:38]) or [frame]
    stream.expect_echo(0.2)
    lan.frame_filter = lambda frame: [] if frame[34:38] in set(ports) else [frame]
    stream.expect_echo(0.5)
    lan.frame_filter = lambda frame: []
    refused = me.start("map", "echo", "--link", "udp", stdin=subprocess.PIPE)
    assert "answer over UDP" in refused.communicate("a\n")[1] and refused.returncode == 1
    stats = stream.expect_echo().finish()
    assert list(stats["links"]) == ["xdp", "udp", "zmq"] and stats["tasks"] == 200000
    assert re.findall(r"the (\w+) link has broken", stream.notes) == ["xdp", "udp"]


def main(scenario, *args):
    with tempfile.TemporaryDirectory() as folder:
        lan, grid = Lan(), Grid(folder)
        try:
            globals()[scenario](lan, grid, *args)
        finally:
            grid.close()
            lan.destroy()


if __name__ == "__main__":
    main(*sys.argv[1:])
