"""The manual's walk-throughs with real accounts, on servers that each have their own network."""

import pytest

from cable import Cable
from grid import ROOT
from manual.machines import Machines
from manual.transcripts import Reader


@pytest.fixture
def two_servers(grid, installed, needs_namespaces):
    cable = Cable()
    try:
        cable.create()
        networks = {"gpu1": cable.enter("first"), "gpu2": cable.enter("second")}
        yield Machines(grid, installed, networks, Cable.ADDRESSES["first"])
    finally:
        cable.destroy()


@pytest.mark.parametrize("page", ["README.md", "docs/guide/lab-server.md"])
def test_a_job_runs_under_its_users_account_on_both_servers(two_servers, page):
    Reader(two_servers).follow((ROOT / page).read_text())
    for model, server in ("l40", "gpu1"), ("a100", "gpu2"):
        command = f"gpool run -G {model}:1 -- sh -c 'id -un; uname -n'"
        assert two_servers.run("alice@gpu1", command).read_text().split() == ["alice", server]


def test_without_advertise_the_grid_has_the_servers_address(two_servers):
    output = two_servers.run("root@gpu1", "gpool up --listen 0.0.0.0:7717")
    assert f"{Cable.ADDRESSES['first']}:7717" in output.read_text()


def test_a_lab_behind_nat_lends_its_server_to_a_guest(internet, grid, installed):
    machines = Machines(grid, installed, {"gpu1": internet.enter("a"), "big1": internet.enter("b")},
                        internet.ADDRESSES["a"])
    page = (ROOT / "docs/guide/other-lab.md").read_text()
    Reader(machines).follow(page, leave_out="--withdraw")
    output = machines.run("alice@gpu1",
                          "gpool run --site lab-b -G 1 --preemptible --send train.py -- id -u")
    assert "70000" in output.read_text().splitlines()
    usage = machines.run("root@big1", "gpool usage --by lender,borrower").read_text()
    assert usage.splitlines()[1].split()[:2] == ["lab-b", "lab-a"]
