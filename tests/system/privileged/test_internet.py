"""The simulated network of tests/internet.py has the NAT, delay and loss that it claims."""

import select
import socket
import subprocess
from pathlib import Path

from grid import PATIENCE_S, until
from internet import Internet
from relay import QUEUE_BYTES, SO_RCVBUFFORCE

A, B = Internet.ADDRESSES["a"], Internet.ADDRESSES["b"]


def arrivals(internet, source, target, count):
    """Sends a burst of datagrams, and returns how many arrive."""
    with internet.socket(source, socket.SOCK_DGRAM) as sender, \
            internet.socket(target, socket.SOCK_DGRAM) as receiver:
        receiver.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, QUEUE_BYTES)
        receiver.bind((internet.ADDRESSES[target], 0))
        sender.connect(receiver.getsockname())
        for _ in range(count):
            sender.send(bytes(100))
        arrived = []

        def has_ended():
            sender.send(b"end")
            while select.select([receiver], [], [], 0)[0]:
                arrived.append(receiver.recv(1000))
            return b"end" in arrived

        until(has_ended, "the end of the burst")
        return arrived.count(bytes(100))


def output(place, script):
    return subprocess.run([*place, "sh", "-ec", script], stdout=subprocess.PIPE, text=True,
                          check=True).stdout.split()


def test_the_network_is_what_it_claims(internet):
    assert internet.round_trip_ms("c") >= 50
    assert 2700 < arrivals(internet, "c", "a", 3000) < 3000
    assert 2700 < arrivals(internet, "a", "c", 3000) < 3000

    with internet.socket("a") as at_a, internet.socket("b") as at_b, \
            internet.socket("b") as caller:
        for listener, address in (at_a, A), (at_b, B):
            listener.bind((address, 7000))
            listener.listen()
        with internet.capture() as packets:
            caller.settimeout(PATIENCE_S)
            caller.connect((A, 7000))
            called, (seen_as, _) = at_a.accept()
            with called:
                caller.sendall(b"a plain question")
                assert called.recv(100) == b"a plain question"
                called.sendall(b"a plain answer")
                assert caller.recv(100) == b"a plain answer"
        assert b"a plain question" in packets and b"a plain answer" in packets
        assert seen_as == internet.NAT_ADDRESS
        assert internet.can_connect("b", B, 7000, PATIENCE_S)
        assert not internet.can_connect("a", B, 7000, 0.2)
        assert not internet.can_connect("a", seen_as, 7000, 0.2)

        internet.cut_after("b", 50_000)
        assert not internet.is_cut("b")
        sent, received = internet.sent_bytes("b"), internet.received_bytes("a")
        with internet.socket("b", socket.SOCK_DGRAM) as sender:
            for _ in range(100):
                sender.sendto(bytes(1000), (A, 7000))
        until(lambda: internet.is_cut("b"), "the quota to be used up")
        assert not internet.can_connect("b", A, 7000, 0.2) and not internet.is_cut("c")
        assert internet.sent_bytes("b") - sent > 100_000
        assert 25_000 < internet.received_bytes("a") - received < 60_000
        internet.reconnect("b")
        assert not internet.is_cut("b") and internet.can_connect("b", A, 7000, PATIENCE_S)
        internet.cut("c")
        assert internet.is_cut("c") and not internet.can_connect("c", A, 7000, 0.2)
        internet.reconnect("c")
        assert internet.can_connect("c", A, 7000, PATIENCE_S)

    internet.add_account("a", "gpool-ann", 2001)
    internet.add_account("b", "gpool-bob", 2001)
    assert output(internet.as_account("b", "gpool-bob"), "uname -n; id -un; pwd; echo hi > x") == \
        ["b", "gpool-bob", "/home/gpool-bob"]
    assert internet.path_at("b", "/home/gpool-bob/x").read_text() == "hi\n"
    assert [output(internet.root_at(site), "ls /home") for site in "abc"] == \
        [["gpool-ann"], ["gpool-bob"], []]
    assert not Path("/home/gpool-bob").exists()
    assert "gpool-bob" not in Path("/etc/passwd").read_text()
