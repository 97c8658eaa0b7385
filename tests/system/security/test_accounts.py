"""Which local account a job runs under."""

import pwd
import shutil
import subprocess

import pytest

from grid import BUILD, Daemon

pytestmark = pytest.mark.usefixtures("needs_root")


def whoami(user):
    return user.run("run", "--", "id", "-un").stdout.strip()


def test_the_same_name_then_run_as_and_root_only_for_the_owner(grid, me):
    same, guest = grid.add_user("daemon"), grid.add_user("no-such-account")
    assert [whoami(user) for user in (me, same, guest, me)] == ["root", "daemon", "nobody", "root"]

    status = guest.run("run", "--", "cat", "/proc/self/status").stdout
    fields = {line.split(":")[0]: set(line.split()[1:]) for line in status.splitlines()}
    nobody = pwd.getpwnam("nobody")
    assert fields["Uid"] == {str(nobody.pw_uid)} and fields["CapPrm"] == {"0" * 16}
    assert fields["Gid"] == fields["Groups"] == {str(nobody.pw_gid)}
    assert guest.run("run", "--", "printenv", "HOME").stdout == nobody.pw_dir + "\n"


def test_a_job_has_only_its_accounts_rights(grid, me):
    guest = grid.add_user("guest")
    private = grid.work / "private"
    private.write_text("root's own")
    assert "Permission denied" in guest.ended(guest.submit("-o", private, "--", "true"))["reason"]
    assert private.read_text() == "root's own"
    assert "denied" in guest.run("run", "--", "cat", grid.worker.state / "key", status=1).stderr
    assert "not permitted" in guest.run("run", "--", "sh", "-c", "kill $PPID", status=1).stderr

    job = guest.submit("-", stdin="echo hello")
    guest.run("wait", job)
    assert (grid.work / f"gpool-{job}.out").owner() == "nobody"


def test_another_machines_root_does_not_get_root(grid):
    me = grid.start_broker()
    grid.add_worker("gpu1", run_as=None, owned=False)
    assert "no account for user root except root's" in me.refused("run", "--", "id")
    assert "no account for user ann;" in grid.add_user("ann").refused("run", "--", "id")


def test_the_owner_is_whoever_has_a_key_beside_the_worker(grid):
    me = grid.start_broker()
    ann = grid.add_user("ann")
    grid.add_worker("gpu1", env=ann.env, owned=False)
    assert (whoami(ann), whoami(me)) == ("root", "nobody")


def test_run_as_root_is_refused(grid):
    result = subprocess.run([BUILD / "gpool-worker", "--state", grid.work, "--run-as", "root"],
                            capture_output=True, text=True)
    assert result.returncode == 2 and "never run as root" in result.stderr


def test_a_job_goes_on_to_a_node_that_can_map_its_user(grid):
    grid.start_broker()
    grid.add_worker("strict", "--gpus", "h100:1", run_as=None)
    grid.add_worker("open", "--gpus", "t4:1")
    guest = grid.add_user("guest")
    shown = guest.ended(guest.submit("-G", 1, "--", "true"))
    assert (shown["state"], shown["node"], shown["attempts"]) == ("COMPLETED", "open", 1)


def test_a_worker_without_root_serves_its_owner_unless_opened(grid, installed):
    me = grid.start_broker()
    owner = grid.add_user("nobody")
    worker = Daemon(grid, "gpool-worker", "desktop", ["--join", me.invite("worker")], user="nobody")
    worker.command[0] = installed / "gpool-worker"
    worker.state.mkdir()
    shutil.chown(worker.state, "nobody")
    worker.start()
    assert whoami(owner) == "nobody"
    assert "runs only the jobs of its owner" in me.refused("run", "--", "id")

    worker.stop()
    worker.args += ["--run-as", "nobody"]
    worker.start()
    assert whoami(me) == "nobody" and "can read all that this account can" in worker.log()
