"""gpool up, down and status."""

import os
import re
import shutil
import signal
import subprocess

import pytest

from grid import BUILD, User, is_alive, until


@pytest.fixture
def me(grid):
    user = User(grid, "me")
    user.run("up", "--gpus", "a100:2", "--cpus", "8", "--mem", "8G")
    yield user
    user.run("down")


def pids(user):
    status = user.json("status")
    return status["broker"]["pid"], status["worker"]["pid"]


def test_up_again_restarts_only_what_has_died(grid, me):
    job = me.submit_gated("-G", 2)
    job_pid, address = grid.pid_of(job), me.json("status")["broker"]["address"]
    for victim in None, 0, 1:
        before = pids(me)
        if victim is not None:
            os.kill(before[victim], signal.SIGKILL)
            until(lambda: not is_alive(before[victim]), "the daemon to die")
        me.run("up")
        assert [old != new for old, new in zip(before, pids(me))] == [victim == 0, victim == 1]
        assert me.json("nodes")[0]["state"] == "up" and len(me.json("gpus")) == 2
    assert is_alive(job_pid) and me.json("status")["broker"]["address"] == address


def test_up_restarts_the_daemons_whose_programs_an_upgrade_has_replaced(grid):
    me, programs = User(grid, "me"), grid.folder / "programs"
    programs.mkdir()
    me.program = programs / "gpool"

    def install(*paths):
        for path in paths:
            (programs / path.name).unlink(missing_ok=True)
            shutil.copy(path, programs)

    install(*filter(os.path.isfile, BUILD.glob("gpool*")))
    me.run("up")
    for name, restarted in ("gpool-broker", [True, False]), ("gpool-worker", [False, True]):
        before = pids(me)
        install(BUILD / name)
        me.run("up")
        assert [old != new for old, new in zip(before, pids(me))] == restarted
    me.run("down")


def test_new_options_and_down_keep_the_jobs(grid, me):
    first = me.submit_gated("-G", 2, "--array", "1-3")
    grid.pid_of(first)
    me.run("up", "--gpus", "a100:4", "--cpus", "16", "--mem", "16G")
    grid.pid_of(first + 1)

    daemons = pids(me)
    me.submit("--dependency", f"afterok:{me.submit('--hold', '--', 'true')}", "--", "true")
    assert me.json("status")["grid"]["waiting"] == 3
    assert "2 running jobs will keep running, and 3 will wait" in me.run("down").stderr
    assert not any(map(is_alive, daemons))
    assert "cannot reach" in me.run("status", status=1).stderr
    grid.finish(first, first + 1, first + 2)
    me.run("up")
    me.run("wait", first)


def test_options_that_do_not_work_leave_the_grid_running(grid, me):
    rules = grid.work / "rules.ini"
    rules.write_text("[grid]\npatience = 1h\n")
    me.run("up", "--config", rules)
    rules.write_text("[grid]\npatience = soon\n")
    assert "rules.ini, line 2" in me.refused("up", "--config", rules)
    assert "no account 'no-such'" in me.refused("up", "--run-as", "no-such")
    assert "cannot change" in me.refused("up", "--site", "other")
    me.run("up")
    me.run("run", "-G", 2, "--", "true")


def test_a_configuration_reads_the_same_however_it_was_saved(grid, me):
    (grid.work / "rules.ini").write_bytes(
        b"\xef\xbb\xbf; rules\r\n[ Grid ]\r\n  Patience = \"1h\" # long\r\n  policy=ordinal;x\r\n"
        b"[SPEED]\r\nT4:\xc2\xa01.5\r\n")
    me.run("up", "--gpus", "a100:1,t4:1", "--config", "rules.ini")
    assert me.show(me.submit("-G", 1, "--", "true"))["gpu_model"] == "t4"


def test_a_token_warns_of_loopback_and_carries_the_advertised_address(grid, me):
    assert "loopback" in me.run("admin", "invite", "worker").stderr
    me.run("up", "--advertise", "gpool.example:7717")
    result = me.run("admin", "invite", "worker", "--json")
    assert result.stderr == "" and "gpool.example:7717" in result.stdout


def test_a_member_can_follow_a_broker_that_moved(grid, me):
    ann = User(grid, "ann")
    ann.run("join", me.invite("user", "ann"))
    assert "did not start" in ann.refused("up")
    me.run("up", "--listen", "127.0.0.2:0")
    ann.run("join", "--broker", me.json("status")["broker"]["address"])
    assert ann.json("nodes")[0]["state"] == "up"


def test_no_worker_a_site_name_and_a_state_folder(grid):
    user = User(grid, "me")
    user.run("up", "--no-worker", "--site", "lab", "--state", "state")
    assert pids(user)[1] is None and (grid.work / "state/broker").is_dir()
    assert "no worker has joined" in user.run("submit", "--", "true").stderr
    user.run("up", "--worker")
    assert user.ended(1)["site"] == "lab"
    user.run("down")


def test_an_ordinary_user_with_an_installed_copy(grid, installed, needs_root):
    home = grid.folder / "nobody"
    home.mkdir()
    shutil.chown(home, "nobody")
    env = {**grid.env, "HOME": str(home), "PATH": f"{installed}:/usr/bin:/bin", "GPOOL_HOME": "",
           "XDG_STATE_HOME": ""}
    result = subprocess.run("gpool up --gpus l40:1 >&2 && gpool run -G 1 -- id -un && gpool down",
                            shell=True, user="nobody", cwd=home, env=env, capture_output=True)
    assert result.stdout == b"nobody\n" and result.returncode == 0, result.stderr
    assert (home / ".local/state/gpool/key").exists()


def test_a_home_on_nfs_keeps_its_state_on_a_local_disk(grid, needs_all):
    user = User(grid, "me")
    user.env.update(LD_PRELOAD=str(BUILD / "tests/libnetwork-disk.so"), NETWORK_DISK=str(user.home))
    assert "on a network filesystem" in user.refused("up", "--state", user.home / "state")
    state = re.search(r"the state is in (/var/tmp/gpool-\w+);", user.run("up").stderr)[1]
    try:
        user.run("run", "--", "true")
        assert os.path.exists(f"{state}/broker/store.mdb") and not list(user.home.rglob("*.mdb"))
    finally:
        user.run("down")
        shutil.rmtree(state)
