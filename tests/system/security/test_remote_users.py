"""The account and the environment that a job has at another site."""

import os
import pwd
import re

import pytest

from grid import GUEST, Daemon


def whoami(user, *options):
    return user.run("run", *options, "--", "id", "-u").stdout.strip()


def uid_of(account):
    return str(pwd.getpwnam(account).pw_uid)


def restart_worker(grid, *options):
    grid.worker.stop()
    at = grid.worker.args.index("--run-as")
    grid.worker.args[at:] = options
    grid.worker.start()


def test_only_the_variables_that_were_asked_for_travel(grid, lab, any_site):
    ann = grid.add_user("ann")
    own = {"SECRET": "hers", "WANTED": "a,b=c", "HOME": "/her/home", "USER": "her",
           "PATH": "/her/bin:" + os.environ["PATH"]}
    options = ["--env", "WANTED", "--env", "GIVEN=1,2", "--", "env"]
    seen = dict(line.split("=", 1)
                for line in ann.run("run", *options, env=own).stdout.splitlines())
    assert seen.pop("HOME").startswith(f"{grid.folder}/scratch/")
    assert {name: value for name, value in seen.items()
            if not re.match("GPOOL_|CUDA_|SLURM|(PET_)?MASTER_PORT|HYDRA_|OMPI_|PRTE_",
                            name)} == {
        "WANTED": "a,b=c", "GIVEN": "1,2", "USER": GUEST,
        "LOGNAME": GUEST, "PATH": grid.env["PATH"], "PWD": str(grid.work)}
    assert not any(b"hers" in path.read_bytes() for path in grid.worker.state.rglob("*")
                   if path.is_file())
    at_home = lab.run("run", *options, env=own).stdout.splitlines()
    assert {"SECRET=hers", "GIVEN=1,2", f"PATH={own['PATH']}"} <= set(at_home)


@pytest.mark.usefixtures("needs_root")
def test_a_same_named_account_serves_only_the_workers_own_site(grid, lab, any_site):
    stranger, own = grid.add_user("daemon"), grid.add_user("daemon", by=lab)
    assert (whoami(stranger), whoami(own)) == (uid_of(GUEST), uid_of("daemon"))
    restart_worker(grid, "--owner", "daemon")
    said = stranger.run("run", "--", "id", status=1).stderr
    assert "no account for daemon@home, who is of another site" in said


@pytest.mark.usefixtures("needs_root")
def test_a_map_gives_accounts_and_is_read_again(grid, lab, any_site):
    ann, bob, own = grid.add_user("ann"), grid.add_user("bob"), grid.add_user("ann", by=lab)
    path = grid.folder / "map"
    path.write_bytes(b"\xef\xbb\xbf# who is who\r\n"
                     b"ann@home = daemon\r\n\r\n  *@home\tbin\r\nann sys")
    restart_worker(grid, "--map", path)
    assert [whoami(user) for user in (ann, bob, own)] == list(map(uid_of, ["daemon", "bin", "sys"]))
    path.write_text("cat@home = games\n")
    assert whoami(grid.add_user("cat")) == uid_of("games")
    path.write_text("dan@home = root\n")
    grid.add_user("dan").run("run", "--", "true", status=1)
    grid.worker.await_log("line 1: other people's jobs never run as root")


@pytest.mark.parametrize("text, cause", [
    ("ann@home\n", "line 1: write USER@SITE = ACCOUNT"), (f"* = {GUEST}\n", "line 1: write"),
    ("\nann@home = no-such-account\n", "line 2: this machine has no account")])
def test_a_faulty_map_is_refused(grid, text, cause):
    (grid.folder / "map").write_text(text)
    worker = Daemon(grid, "gpool-worker", "gpu1", [])
    assert cause in worker.do("--map", grid.folder / "map", status=2)


@pytest.mark.usefixtures("needs_root")
def test_guests_are_kept_apart(grid, lab, any_site):
    ann, bob, own = grid.add_user("ann"), grid.add_user("bob"), grid.add_user("ann", by=lab)
    restart_worker(grid, "--guests", "71000-71002")
    cat = grid.add_user("cat")
    assert cat.json("gpus", "--free"), "a look must take no uid"
    assert [whoami(user) for user in (ann, bob, own)] == ["71000", "71001", "71002"]
    assert "has no account there" in cat.json("gpus")[0]["why_not_free"]
    assert ann.json("gpus", "--free")
    assert "all 3 are taken" in cat.run("run", "--", "true", status=1).stderr

    home = ann.run("run", "--", "sh", "-c", "echo hers | tee ~/a left >/dev/null; echo ~").stdout
    job = ann.submit_gated()
    for command, cause in [(f"cat {home.strip()}/a", "No such file"), ("cat left", "ermission"),
                           (f"kill -0 {grid.pid_of(job)}", "No such process")]:
        assert cause in bob.run("run", "--", "sh", "-c", command, status=None).stderr, command
    grid.worker.stop()
    grid.worker.start()
    assert ann.run("run", "--", "sh", "-c", "cat ~/a; id -u").stdout == "hers\n71000\n"
    restart_at = grid.worker.args.index("--guests") + 1
    grid.worker.stop()
    grid.worker.args[restart_at] = "65533-65535"
    grid.worker.start()
    assert [whoami(user) for user in (ann, bob)] == ["65533", "65535"]
    assert "is the id of nobody" in grid.worker.do("--guests", "65530-65534", status=2)
