"""Two grids between which a site moves, and ways to watch and interrupt that move."""

import contextlib
import select
import socket
import subprocess
import threading
from decimal import Decimal

from grid import BUILD, Daemon, Grid, until
from peer import PREFIX, Client, Keys, parse_token, pb

PRICED = "currency = EUR\n[partition A100]\ngpu_model = a100\nprice = 36000\n"
GPUS = ["--gpus", "a100:2:80G", "--cpus", 8, "--mem", "64G"]
STATUS, CHECK, BEGIN, PAGE, COMMIT, ABANDON = range(6)
NONE, RECEIVING, RECEIVED, ABANDONED, INSTALLING, DONE = range(6)


@contextlib.contextmanager
def second_grid(grid, name="lab"):
    """A grid whose files are below those of `grid`, so that the latter's fixture checks it too."""
    (grid.folder / name).mkdir()
    other = Grid(grid.folder / name)
    other.env["ASAN_OPTIONS"] = grid.env["ASAN_OPTIONS"]
    try:
        yield other
    finally:
        other.close()


def run_job(user, *options):
    job = user.ended(user.submit("-G", 1, "-o", "/dev/null", *options, "--", "true"))
    assert job["state"] == "COMPLETED", job
    return {**job, "cost": Decimal(job["cost"])}


def money_of(user):
    """The balances that the user sees, by the account's plain name."""
    return {each["account"].partition("@")[0]: Decimal(each["balance"])
            for each in user.json("balance")}


def runs_of(user, *options):
    return sorted((row["job"], row["user"].partition("@")[0], Decimal(row["cost"]))
                  for row in user.json("usage", "--by", "job", *options))


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return "127.0.0.1:%d" % probe.getsockname()[1]


def own_broker(grid, name="own"):
    """The broker for which a site leaves. It is not started, and its folder does not exist."""
    return Daemon(grid, "gpool-broker", name, [])


def await_node(user, name):
    until(lambda: any(node["name"] == name and node["state"] == "up"
                      for node in user.json("nodes")), f"node {name} to follow")


def token_client(text):
    token = parse_token(text)
    client = Client(Keys(token.invitation_seed), token.grid)
    assert client.ask(hello=pb.Empty()).HasField("welcome")
    return client


class Probe:
    """Asks a broker the same thing many times, on one connection for each run of that broker."""

    def __init__(self, broker, keys, grid):
        self.broker, self.keys, self.grid, self.process = broker, keys, grid, None

    def ask(self, **request):
        if self.process is self.broker.process:
            # A broker ends the sessions of a site that leaves with an empty frame.
            if (frame := self.client.exchange(self.client.envelope(**request))) != PREFIX:
                return self.client.open(frame)[0]
        if self.process:
            self.client.socket.close()
        self.process, self.client = self.broker.process, Client(self.keys, self.grid)
        self.client.ask(hello=pb.Empty())
        return self.client.ask(**request)


def arrival_in_folder(state, site):
    if not (state / "store.mdb").exists():
        return pb.Arrival()
    ours, theirs = socket.socketpair()
    request = pb.Message(arrive=pb.ArrivalRequest()).SerializeToString()
    with ours, theirs:
        ours.sendall(len(request).to_bytes(4, "big") + request)
        ours.shutdown(socket.SHUT_WR)
        subprocess.run([BUILD / "gpool-broker", "--state", state, "--site", site, "--receive-site",
                        "127.0.0.1:1"], stdin=theirs, stdout=theirs, check=True)
        return pb.Message.FromString(ours.recv(1 << 20)[4:]).arrival


def departure_of(probe):
    """What the old broker says of the operator's site: open, closed, handed over or left."""
    if probe.ask(hello=pb.Empty()).welcome.HasField("move_notice"):
        return "left"
    departure = probe.ask(depart=pb.DepartureRequest()).departure
    return ("open" if not departure.HasField("closure")
            else "handed over" if departure.closure.is_handed_over else "closed")


class Relay:
    """Passes TCP connections on to a broker. `drops` is asked before each piece of its replies,
    and if it returns true, that piece is lost and the connection is cut."""

    def __init__(self, address):
        host, port = address.rsplit(":", 1)
        self.target, self.drops, self.failures = (host, int(port)), lambda: False, []
        self.server = socket.create_server(("127.0.0.1", 0))
        self.address = "127.0.0.1:%d" % self.server.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._pass_on, args=self.server.accept()[:1],
                                 daemon=True).start()

    def _pass_on(self, near):
        try:
            with near, socket.create_connection(self.target) as far:
                for end in near, far:
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                while True:
                    source = select.select([near, far], [], [])[0][0]
                    data = source.recv(1 << 20)
                    # Only a CURVE message can be a reply; the rest is the handshake.
                    if not data or (source is far and b"\7MESSAGE" in data and self.drops()):
                        return
                    (near if source is far else far).sendall(data)
        except OSError:
            pass
        except Exception as failure:
            self.failures.append(failure)

    def close(self):
        self.server.shutdown(socket.SHUT_RDWR)
        self.server.close()
        if self.failures:
            raise self.failures[0]
