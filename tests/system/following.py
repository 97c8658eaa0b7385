"""What the tests of following a site to another grid share."""

import base64
import socket

import pytest

from grid import Daemon, Grid, until
from peer import Keys, hash_of, membership, pb


@pytest.fixture
def host(grid):
    """A second grid, whose first site is called home too."""
    (grid.folder / "host").mkdir()
    made = Grid(grid.folder / "host")
    made.env["ASAN_OPTIONS"] = grid.env["ASAN_OPTIONS"]
    made.start_broker()
    yield made
    made.close()


def join(operator, host, name, *options):
    """Brings the operator's site into the host's grid."""
    operator.run("join", host.operator.invite("site", name, *options), "--discard-outputs")


def leave(operator, name="own"):
    """Takes the operator's site out, and returns its new broker, which is not started yet."""
    broker = Daemon(operator.grid, "gpool-broker", name, [])
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = "%s:%d" % probe.getsockname()
    operator.run("admin", "leave", "--to", broker.state, "--listen", address, "--discard-outputs")
    return broker


def await_registrations(worker, count):
    until(lambda: worker.log().count("connected to ") >= count, "the worker to register")


def notice_by(folder, to, count=1, **changes):
    """A notice that the site goes to the grid `to`, signed by the member in this folder."""
    own = membership(folder)
    move = pb.Move(**{"from_broker_key": own.grid.broker_key, "to": to,
                      "site_claim": own.certificate.claims[0], **changes})
    move.to.move_count = count
    return pb.MoveNotice(move=Keys.load(folder).seal("gpool move", move), signer=own.certificate)


def as_text(notice):
    packed = notice.SerializeToString()
    encoded = base64.urlsafe_b64encode(packed + hash_of("gpool move text", packed)[:4])
    return "gpool1move-" + encoded.decode().rstrip("=")
