"""The xdp link. It runs in a guest, since a kernel's fault in AF_XDP would take the host down."""

import pytest

from xdp_guest import XdpGuest, why_no_xdp_guest


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    if reason := why_no_xdp_guest():
        pytest.skip(reason)
    made = XdpGuest(tmp_path_factory.mktemp("guest"), "tests/system/lan_scenarios.py")
    try:
        made.prepare()
        yield made
    finally:
        made.close()


@pytest.mark.parametrize("scenario", [
    "xdp_bypasses_the_kernel_lets_other_traffic_by_and_leaves_nothing",
    "a_million_tasks_survive_loss_disorder_duplicates_and_a_death xdp",
    "forged_and_replayed_datagrams_change_nothing xdp",
    "when_a_link_breaks_the_next_takes_over"])
def test_xdp(guest, scenario):
    guest.run_script(scenario)
