"""What the tests of following a site to another grid share."""

import base64

import pytest

from grid import until
from moving import free_address, own_broker, second_grid
from peer import Keys, hash_of, membership, pb


@pytest.fixture
def host(grid):
    """A second grid, whose first site is called home too."""
    with second_grid(grid, "host") as made:
        made.start_broker()
        yield made


def join(operator, host, name, *options):
    """Brings the operator's site into the host's grid."""
    operator.run("join", host.operator.invite("site", name, *options), "--discard-outputs")


def leave(operator, name="own"):
    """Takes the operator's site out, and returns its new broker, which is not started yet."""
    broker = own_broker(operator.grid, name)
    operator.run("admin", "leave", "--to", broker.state, "--listen", free_address(),
                 "--discard-outputs")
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
