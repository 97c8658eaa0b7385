"""Resident executors across network namespaces, on the links that need no XDP."""

import pytest

import lan_scenarios
from lan import Lan
from services import Stream, serve
from sites import Sites


@pytest.fixture
def lan(needs_namespaces):
    made = Lan()
    yield made
    made.destroy()


@pytest.mark.parametrize("scenario", [
    lan_scenarios.a_million_tasks_survive_loss_disorder_duplicates_and_a_death,
    lan_scenarios.forged_and_replayed_datagrams_change_nothing])
def test_udp(lan, grid, scenario):
    scenario(lan, grid, "udp")


def test_a_replica_behind_nat_at_another_site_is_reached_through_the_broker(internet, grid,
                                                                            installed):
    alice = Sites(grid, internet, installed).start(sites="ab")
    (alice.folder / "echo.sh").write_text("exec cat\n")
    serve(alice, "far", "--site", "b", "--send", "echo.sh", "--", "sh", "echo.sh")
    with internet.capture() as packets:
        assert Stream(alice, "far").echo("plain-text\n" * 5000).finish()["link"] == "zmq"
    # This shows only that the network cannot read them. security/test_rogue_broker.py shows that
    # the broker cannot either.
    assert len(packets) > 100000 and b"plain-text" not in packets
