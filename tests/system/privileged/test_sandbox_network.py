"""A guest's network access through the real slirp4netns, on a network that the test makes."""

import os
import queue
import shutil
import socket
import threading

import pytest

from grid import PATIENCE_S, Daemon, until
from namespaces import Namespaces

NODE, SERVER = "192.0.2.1", "192.0.2.2"
# Prints what it reads from each HOST:PORT, also with its socket bound to the sandbox's tap device.
DIAL = """
import socket, sys
for target in sys.argv[1:]:
    host, port = target.split(":")
    for device in b"", b"tap0":
        with socket.socket() as s:
            s.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, device)
            s.settimeout(5)
            try:
                s.connect((host, int(port)))
                print(s.recv(100).decode())
            except OSError:
                print("closed")
"""
FILL = """
import socket, sys
s, sent = socket.create_connection(sys.argv[1:], 0.2), 0
s.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 65536)
try:
    while True:
        sent += s.send(bytes(65536))
except TimeoutError:
    print(sent)
"""


class Network(Namespaces):
    """A node, and a server at the other end of its cable."""

    def create(self):
        self._hold("node", "--net")
        self._hold("server", "--net")
        self._add_veth("node", "server", "eth0")
        self._ip("node", f"address add {NODE}/24 dev eth0", "link set eth0 up")
        self._ip("server", f"address add {SERVER}/24 dev eth0")


@pytest.fixture
def network(needs_namespaces):
    if not (shutil.which("slirp4netns") and os.path.exists("/dev/net/tun")):
        pytest.skip("needs slirp4netns and /dev/net/tun")
    made = Network()
    try:
        made.create()
        yield made
    finally:
        made.destroy()


def in_background(sock, serve_one):
    def serve():
        with sock:
            try:
                while True:
                    serve_one()
            except OSError:
                return

    sock.settimeout(PATIENCE_S)
    threading.Thread(target=serve, daemon=True).start()


def greet_at(network, host, address):
    listener = network.socket(host)
    listener.bind((address, 0))
    listener.listen()

    def greet():
        with listener.accept()[0] as connection:
            connection.send(host.encode())

    in_background(listener, greet)
    return listener.getsockname()[1]


def count_bytes_at(network, address, is_ready):
    """Starts a server that reads once is_ready() holds. Returns its port and a queue of totals."""
    listener, counts = network.socket("server"), queue.Queue()
    listener.bind((address, 0))
    listener.listen()

    def count():
        with listener.accept()[0] as connection, connection.makefile("rb") as stream:
            until(is_ready, "the sender to end")
            counts.put(len(stream.read()))

    in_background(listener, count)
    return listener.getsockname()[1], counts


def resolve_every_name_to_the_server(network):
    """Starts a DNS server on a loopback address of the node, where systemd-resolved would be."""
    stub = network.socket("node", socket.SOCK_DGRAM)
    stub.bind(("127.0.0.53", 53))

    def answer():
        query, asker = stub.recvfrom(512)
        stub.sendto(query[:2] + bytes.fromhex("8180 0001 0001 0000 0000") + query[12:]
                    + bytes.fromhex("c00c 0001 0001 0000003c 0004") + socket.inet_aton(SERVER),
                    asker)

    in_background(stub, answer)


@pytest.mark.parametrize("account", ["root", "nobody"])
def test_a_guest_dials_out_by_name_but_reaches_no_port_of_its_node(
        network, grid, installed, account):
    grid.place, grid.programs = network.enter("node"), installed
    me = grid.start_broker(host=NODE)
    lab = grid.add_site("b", "bea")
    lab.run("admin", "trust", "home")
    (grid.folder / "resolv.conf").write_text("nameserver 127.0.0.53\n")
    (grid.folder / "own").mkdir()
    shutil.chown(grid.folder / "own", account)
    # Most systems let every account open /dev/net/tun.
    worker = Daemon(grid, "gpool-worker", "far", [
        "--join", lab.invite("worker"), "--run-as", "nobody", "--scratch", grid.folder / "own"
    ], env={**grid.env, "PATH": os.environ["PATH"]}, place=[
        *grid.place, "unshare", "--mount", "sh", "-ec", f"""
        mount --bind {grid.folder}/resolv.conf /etc/resolv.conf
        mount -t tmpfs none /dev/net; mknod -m 666 /dev/net/tun c 10 200
        exec setpriv --reuid {account} --regid $(id -g {account}) --clear-groups "$@"
        """, "sh"])
    worker.state.mkdir()
    shutil.chown(worker.state, account)
    worker.start()
    assert lab.json("nodes")[0]["sandbox_fault"] is None

    resolve_every_name_to_the_server(network)
    outside, inside = greet_at(network, "server", SERVER), greet_at(network, "node", "0.0.0.0")
    targets = [f"server.test:{outside}", *(f"{host}:{inside}" for host in [
        NODE, "127.0.0.1", "198.19.255.2", "198.19.255.3"])]
    assert me.run("run", "--site", "b", "--", "/usr/bin/python3", "-c", DIAL, *targets
                  ).stdout.split() == ["server"] * 2 + ["closed"] * 8
    # The node's address leads to the job itself, as the ranks of a job expect, and to the broker.
    meet = (f"import socket; s = socket.create_server(('', 29500)); "
            f"socket.create_connection(('{NODE}', 29500)); s.accept()")
    assert me.output_of(f'/usr/bin/python3 -c "{meet}" && squeue -h -o %i', "--site", "b") == "2\n"
    # The job writes until every buffer is full, and ends before the server has read anything.
    port, counts = count_bytes_at(network, SERVER, lambda: me.run("logs", 3).stdout)
    sent = me.run("run", "--site", "b", "--", "/usr/bin/python3", "-c", FILL, SERVER, port).stdout
    assert counts.get(timeout=PATIENCE_S) == int(sent)
