"""The stated limits, and peers that would take more than their share of the broker."""

import contextlib
import resource
import shutil
import socket
import threading
import time
from pathlib import Path

import pytest
import zmq

from grid import PATIENCE_S, until
from peer import PREFIX, Client, Keys, membership, parse_token, pb

MIB = 2**20
ZMTP_GREETING = b"\xff" + bytes(8) + b"\x7f\3\0" + b"CURVE".ljust(20, b"\0") + bytes(32)


def connect_raw(grid):
    host, port = grid.address.split(":")
    return socket.create_connection((host, int(port)), timeout=30)


def still_dispatches(me):
    me.run("wait", me.submit("--array", "1-20", "-o", "/dev/null", "--", "true"))


def peak_memory(daemon):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def log_quota_since(began):
    return 101 + time.monotonic() - began


@pytest.mark.parametrize("what, limit", [("script", "4096 KiB"), ("environment", "1024 KiB"),
                                         ("command", "1024 KiB"), ("array", "250000"),
                                         ("name", "256 bytes")])
def test_a_job_past_a_limit_is_refused_with_that_limit(me, what, limit):
    nine_parts = {f"PART{i}": "x" * 120000 for i in range(9)}
    args, options = {"script": (["-"], {"stdin": "#" * (4 * MIB + 1)}),
                     "environment": (["--", "true"], {"env": nine_parts}),
                     "command": (["--", "true", *nine_parts.values()], {}),
                     "array": (["--array", "1-250001", "--", "true"], {}),
                     "name": (["-J", "x" * 257, "--", "true"], {})}[what]
    result = me.run("submit", *args, status=None, **options)
    assert result.returncode in (1, 2) and limit in result.stderr and me.json("queue") == []


def test_a_flood_of_queries_is_refused_and_slows_only_its_sender(grid, me):
    me.submit("--hold", "--array", "1-2000", "--", "true")
    flooder = grid.add_user("flooder")
    held = pb.JobRef(id=flooder.submit("--hold", "--array", "1-50000", "--", "true"))
    client, replies, done = Client.greeted(flooder.home), [], threading.Event()

    def flood():
        while not done.is_set() and len(replies) < 200000:
            # A slow broker lists no faster than the rate limit allows. Holding what is held
            # is charged the same and takes almost no time.
            client.ask(control=pb.Control(action="ACTION_HOLD", job=held))
            frame = client.exchange(client.envelope(list_jobs=pb.JobQuery()))
            # Reading a listing would take longer than the broker took to make it.
            replies.append(client.open(frame)[0].refusal if len(frame) < 1000 else pb.Refusal())

    thread, began = threading.Thread(target=flood), time.monotonic()
    thread.start()
    try:
        until(lambda: any(reply.text for reply in replies), "a refusal")
        still_dispatches(me)
    finally:
        done.set()
        thread.join()
    refusal = next(reply for reply in replies if reply.text)
    assert "the limit is 5000 a second" in refusal.text and refusal.retry_ms > 0
    assert len(flooder.json("queue", "--user", me.name)) == 2000
    assert grid.broker.log().count("too many requests") <= log_quota_since(began)


def test_the_rows_of_a_listing_count_against_the_rate_limit(grid):
    me = grid.start_broker()
    held = pb.JobRef(id=me.submit("--hold", "--array", "1-166600", "--", "true"))
    hold = pb.Message(control=pb.Control(action="ACTION_HOLD", job=held))
    client = Client.greeted(me.home)
    # The limit does not refill within one envelope, so the holds leave 280 of its million rows.
    messages = [hold] * 6 + [pb.Message(list_jobs=pb.JobQuery())] * 2
    replies = client.open(client.exchange(client.envelope_of(messages)))
    assert [reply.HasField("refusal") for reply in replies] == [False] * 7 + [True]
    assert "too many requests" in replies[-1].refusal.text


def test_a_reader_that_reads_nothing_is_disconnected(grid, me):
    job = me.submit("--hold", "--", "true", *["x" * 100000] * 9)
    client = Client(Keys.load(me.home), membership(me.home).grid, rcvhwm=1)
    assert client.ask(hello=pb.Empty()).HasField("welcome")
    for _ in range(200):
        client.socket.send(client.envelope(show=pb.JobRef(id=job)))
    grid.broker.await_log("cut a connection: it left more than 32 MiB of replies unread")
    still_dispatches(me)


def test_many_slow_readers_together_are_held_to_one_limit(grid, me):
    job = me.submit("--hold", "--", "true", *["x" * 100000] * 9)
    clients = [Client(Keys.load(me.home), membership(me.home).grid, rcvhwm=1) for _ in range(18)]
    for client in clients:
        assert client.ask(hello=pb.Empty()).HasField("welcome")
        for _ in range(32):
            client.socket.send(client.envelope(show=pb.JobRef(id=job)))
    grid.broker.await_log("all connections hold more than 256 MiB")
    still_dispatches(me)


def test_a_stalled_reader_of_a_log_holds_up_nobody(grid, me):
    job = me.submit("-o", "/dev/null", "--", "head", "-c", 50 * MIB, "/dev/zero")
    reader = me.start("logs", "-f", job, text=False)
    me.run("wait", job)
    still_dispatches(me)
    assert len(reader.communicate()[0]) == 50 * MIB


def test_an_endless_message_of_many_parts_is_cut_off(grid, me):
    """A sender would hold such a message back until its end, so a relay hides that end."""
    relay = socket.create_server(("127.0.0.1", 0))
    place = membership(me.home).grid
    place.address = f"127.0.0.1:{relay.getsockname()[1]}"
    client = Client(Keys.load(me.home), place)
    near, far = relay.accept()[0], connect_raw(grid)

    def pump(source, target):
        count = 0
        while count < 220 * MIB and (data := source.recv(MIB)):
            count += len(data)
            with contextlib.suppress(OSError):
                target.sendall(data if count < 200 * MIB else b"")

    def answer():
        with contextlib.suppress(OSError):
            pump(far, near)

    sending = threading.Thread(target=pump, args=(near, far), daemon=True)
    sending.start()
    threading.Thread(target=answer, daemon=True).start()
    assert client.ask(hello=pb.Empty()).HasField("welcome")
    client.socket.send_multipart([bytes(MIB)] * 220, copy=False)
    grid.broker.await_log("cut a connection: it sent more than 96 MiB at once")
    still_dispatches(me)
    # libzmq can abort if a socket is closed in the middle of a message.
    sending.join()
    for each in client.socket, near, far, relay:
        each.close()


def test_a_stranger_cannot_fill_memory_through_the_handshake(grid, me):
    def push():
        with connect_raw(grid) as stranger, contextlib.suppress(OSError):
            stranger.sendall(ZMTP_GREETING + b"\6" + (60 * MIB).to_bytes(8, "big"))
            for _ in range(59):
                stranger.sendall(bytes(MIB))
            while stranger.recv(4096):
                pass

    before = peak_memory(grid.broker)
    threads = [threading.Thread(target=push) for _ in range(12)]
    for thread in threads:
        thread.start()
    grid.broker.await_log("cut a connection: it sent more than 64 KiB before its hello")
    still_dispatches(me)
    for thread in threads:
        thread.join()
    # They have sent 708 MiB. The bound is the stated limit for all connections together.
    assert peak_memory(grid.broker) - before < 256 * MIB


@pytest.mark.parametrize("heartbeat", ["5s", "1m"])
def test_silent_strangers_do_not_use_up_the_descriptors(grid, heartbeat):
    # They are disconnected even while no member sends anything.
    me = grid.start_broker(f"heartbeat = {heartbeat}")
    grid.broker.stop()
    grid.broker.options["preexec_fn"] = lambda: resource.setrlimit(resource.RLIMIT_NOFILE,
                                                                   (300, 300))
    grid.broker.start()
    grid.add_worker("gpu1")
    with contextlib.ExitStack() as strangers:
        for _ in range(600):
            strangers.enter_context(connect_raw(grid))
        until(lambda: "too many have not said hello" in grid.broker.log(), "a cut", 45)
        still_dispatches(me)
    assert "unreachable" not in grid.broker.log()


def test_a_flood_of_unknown_keys_does_not_flood_the_log(grid, me):
    began = time.monotonic()
    for _ in range(300):
        client = Client(Keys(), membership(me.home).grid, zmq.EVENT_DISCONNECTED, reconnect_ivl=-1)
        assert client.monitor.poll(PATIENCE_S * 1000)
        client.socket.disable_monitor()
        client.monitor.close(0)
        client.socket.close()
    still_dispatches(me)
    assert 100 <= grid.broker.log().count("refused unknown key") <= log_quota_since(began)


def test_oversized_envelopes(grid, me):
    many = Client.greeted(me.home)
    assert many.exchange(many.envelope(9, summarize=pb.Empty())) == PREFIX
    grid.broker.await_log("more than the limit of 8 messages")

    token = parse_token(me.invite("worker"))
    invitee = Client(Keys(token.invitation_seed), token.grid)
    assert invitee.exchange(PREFIX + bytes(65 * 1024)) == PREFIX
    grid.broker.await_log("larger than the limit of 64 KiB")

    huge = Client.greeted(me.home)
    monitor = huge.socket.get_monitor_socket(zmq.EVENT_DISCONNECTED)
    huge.socket.send(bytes(64 * MIB + 1))
    assert monitor.poll(60000)
    huge.socket.disable_monitor()
    still_dispatches(me)


def test_a_log_keeps_its_last_gibibyte(grid, me):
    if shutil.disk_usage(grid.folder).free < 20 * 1024 * MIB:
        pytest.skip("needs 20 GiB of free disk")
    job = me.submit("-o", "/dev/null", "--", "sh", "-c",
                    f"head -c {1200 * MIB} /dev/zero; {grid.gated[2]}")
    log = until(lambda: next(grid.worker.state.glob(f"logs/{job}-1-*.out"), None), "the log")
    until(lambda: log.stat().st_size == 1200 * MIB, "the output")
    assert log.stat().st_blocks * 512 < 1160 * MIB
    reader = me.start("logs", job)
    assert f"{176 * MIB} bytes of the log are missing" in reader.stderr.readline()


def test_a_request_that_comes_with_a_goodbye_is_answered_and_its_connection_forgotten(grid):
    client = Client.greeted(grid.start_broker().home)
    last = client.envelope_of([pb.Message(list_jobs=pb.JobQuery()), pb.Message(goodbye=pb.Empty())])
    assert client.open(client.exchange(last))[0].HasField("jobs")
    assert client.exchange(client.envelope(list_jobs=pb.JobQuery())) == last[:4]


def test_a_member_has_only_so_many_connections(grid):
    me = grid.start_broker("heartbeat = 10m")
    ann = grid.add_user("ann")
    # These say no goodbye, and so count until they miss their heartbeats.
    keys, place = Keys.load(ann.home), membership(ann.home).grid
    for _ in range(2048 // 32):
        clients = [Client(keys, place) for _ in range(32)]
        for client in clients:
            client.socket.send(client.envelope(hello=pb.Empty()))
        for client in clients:
            assert client.open(client.socket.recv())[0].HasField("welcome")
            client.socket.close()
    assert "at most 2048 connections" in ann.refused("queue") and me.json("queue") == []
