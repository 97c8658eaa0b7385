"""gpool doctor finds each fault, and its remedies work."""

import os
import subprocess

import pytest

from doctor import examine, only
from driver import Card, Driver, cards
from grid import BUILD, User


def test_a_healthy_grid_and_its_exposed_keys(grid, me):
    findings = examine(me, grid.broker, grid.worker, status=0)
    assert {each["check"] for each in findings} == {
        "keys", "daemons", "broker", "sealing", "clock", "disk", "driver", "cgroups", "sandbox"}
    # What it says of cgroups is what the worker has found.
    [cgroups] = [each for each in findings if each["check"] == "cgroups"]
    assert "memory" not in me.node("gpu1")["not_enforced"] or cgroups["status"] == "warning"
    assert me.node("gpu1")["state"] == "up"

    me.home = me.home.rename(grid.folder / "it's a home")
    me.env["GPOOL_HOME"] = str(me.home)
    for path, mode in (me.home / "site-key", 0o640), (grid.broker.state / "key", 0o604), (
            grid.worker.state, 0o777):
        path.chmod(mode)
        found = only(examine(me, grid.broker, grid.worker), "keys", "problem")
        assert str(path) in found["finding"] and f"{mode:o}" in found["finding"]
        subprocess.run(found["remedy"], shell=True, check=True)
    assert "0 problems" in me.run("doctor", "--state", grid.worker.state).stdout

    (me.home / "key").write_text((grid.worker.state / "key").read_text())
    assert "not the key that joined" in only(examine(me, grid.broker), "keys", "problem")["finding"]
    (me.home / "key").write_text("\x1b[2J")
    shown = me.run("doctor", "--state", grid.broker.state, status=1).stdout
    assert "PROBLEM" in shown and "is not a gpool key" in shown and "remedy: restore" in shown
    assert "no store.mdb" in me.refused("doctor", "--state", grid.work, status=2)


def test_a_broker_that_refuses_or_is_away(grid, me):
    alice = grid.add_user("alice")
    me.run("admin", "revoke", "alice")
    assert "new token" in only(examine(alice, grid.broker), "broker", "problem")["remedy"]
    grid.worker.stop()
    me.reach_node("gpu1", "unreachable")
    findings = examine(me, grid.worker)
    assert "worker" in only(findings, "daemons", "problem")["finding"]
    assert "0 of 1 node" in only(findings, "broker", "warning")["finding"]
    grid.broker.stop()
    found = only(examine(me, grid.broker), "broker", "problem")
    assert grid.address in found["finding"] and "gpool-broker --state" in found["remedy"]


def test_a_wrong_clock_a_network_disk_and_a_failing_driver(grid, me):
    (grid.folder / "clock").write_text("-3600")
    slow = {**grid.other_machine(OTHER_CLOCK_FILE=grid.folder / "clock"), **me.env}
    assert "1:00:00 behind" in only(examine(me, grid.worker, env=slow), "clock",
                                    "warning")["finding"]
    only(examine(me, grid.worker), "clock", "ok")

    remote = {"LD_PRELOAD": str(BUILD / "tests/libnetwork-disk.so"),
              "NETWORK_DISK": str(grid.folder)}
    assert "network" in only(examine(me, grid.worker, env=remote), "disk", "problem")["finding"]

    driver = Driver(grid, [*cards(2), Card("GPU-bad", bus=9, state="failing")])
    env = {**driver.env, **me.env}
    findings = examine(me, grid.worker, env=env)
    assert "2 working GPUs" in only(findings, "driver", "ok")["finding"]
    assert "GPU-bad" in only(findings, "driver", "problem")["finding"]
    for fault, words in ("mismatch", "mismatch"), ("crash", "crashes"):
        driver.set_fault(fault)
        assert words in only(examine(me, grid.worker, env=env), "driver", "problem")["finding"]


def test_a_file_that_sudo_has_left(grid, me, needs_root):
    os.chown(grid.broker.state, 65534, -1)
    found = only(examine(me, grid.broker), "keys", "problem")
    assert found["remedy"] == f"sudo chown -R nobody {grid.broker.state}"


@pytest.mark.skipif(os.path.exists("/var/lib/gpool") or os.path.exists("/var/lib/gpool-worker"),
                    reason="needs a machine without gpool's services")
def test_before_and_after_gpool_up(grid):
    me = User(grid, "me")
    assert "gpool up" in only(examine(me), "keys", "problem")["remedy"]
    me.run("up", "--gpus", "a100:1")
    assert "declared" in only(examine(me, status=0), "driver", "ok")["finding"]
    me.run("down")
    assert [each["remedy"].partition(";")[0] for each in examine(me)
            if each["check"] == "daemons"] == ["gpool up"] * 2
