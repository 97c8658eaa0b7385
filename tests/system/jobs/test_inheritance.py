"""A job takes its limits from its submitter, and nothing from the way its worker was started."""

import resource

import pytest

from grid import BUILD

SHOW_LIMITS = "ulimit -Ss; ulimit -Sn; ulimit -Sl"


def submit_under(me, limits, script, *options):
    job = int(me.run("-c", f'{limits}; exec "$@"', "bash", BUILD / "gpool", "submit", *options,
                     "--wrap", script, program="bash").stdout)
    me.run("wait", job)
    return me.run("logs", job).stdout.split()


def start_worker_under(grid, prelude, **named):
    grid.place = ["bash", "-c", f'{prelude} "$@"', "bash"]
    grid.add_worker("gpu1", **named)
    grid.place = []


def test_a_job_has_its_submitters_limits_within_the_nodes(grid):
    me = grid.start_broker()
    start_worker_under(grid, "ulimit -Ss 4096; ulimit -n 2000; ulimit -Sl 4; exec")
    own = "ulimit -Ss 6000; ulimit -Sn 500; ulimit -Sl 8"
    stack, files, locked = submit_under(me, own, SHOW_LIMITS)
    most_locked = resource.getrlimit(resource.RLIMIT_MEMLOCK)[1] // 1024
    assert (stack, files) == ("6000", "500") and locked in ("unlimited", str(most_locked))
    assert submit_under(me, "ulimit -Sn 3000", "ulimit -Sn") == ["2000"]
    assert submit_under(me, own, SHOW_LIMITS, "--propagate=memlock,NOFILE") == ["4096", "500", "8"]
    assert submit_under(me, own, SHOW_LIMITS, "--propagate=NONE") == ["4096", "2000", locked]
    assert "'HEAP' is not a limit" in me.refused("submit", "--propagate=HEAP", "--", "true",
                                                 status=2)


def test_the_limits_and_the_umask_go_along_to_another_site(grid, lab):
    assert submit_under(grid.operator, "ulimit -Ss 6000; umask 027", "ulimit -Ss; umask",
                        "--site", "b") == ["6000", "0027"]


@pytest.mark.usefixtures("needs_root")
def test_a_job_has_an_ordinary_priority_and_no_ignored_signal(grid):
    me = grid.start_broker()
    start_worker_under(grid, "trap '' HUP QUIT USR1; echo 300 > /proc/self/oom_score_adj; "
                             "exec nice -n 7 ionice -c 3 chrt -b 0")
    assert me.output_of("nice; cat /proc/self/oom_score_adj; ionice; "
                        "cut -d' ' -f41 /proc/self/stat").splitlines() == [
        "0", "0", "none: prio 0", "0"]
    masks = me.run("run", "--", "grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status").stdout
    # The C library keeps two real-time signals for itself.
    assert [int(mask, 16) & 0x7fffffff for mask in masks.split()[1::2]] == [0, 0]


def test_tmpdir_is_made_or_replaced(grid, me):
    (grid.work / "file").touch()
    made = me.output_of("mktemp", env={"TMPDIR": str(grid.work / "new")})
    assert made.startswith(f"{grid.work}/new/tmp.")
    for unusable in grid.work / "absent/below", grid.work / "file":
        result = me.run("run", "--", "printenv", "TMPDIR", env={"TMPDIR": str(unusable)})
        assert result.stdout == "/tmp\n" and f"{unusable} cannot be used" in result.stderr


@pytest.mark.usefixtures("needs_root")
def test_a_guests_copy_has_the_modes_that_it_would_have_at_home(grid, lab):
    grid.worker.stop()
    grid.worker.args[grid.worker.args.index("--run-as"):] = ["--guests", "71100-71101"]
    grid.worker.start()
    (grid.work / "sent").touch()
    (grid.work / "sent").chmod(0o644)
    assert submit_under(grid.operator, "umask 022", "umask; stat -c %a sent .", "--site", "b",
                        "--send", "sent") == ["0022", "644", "700"]
    assert submit_under(grid.operator, "umask 022", "umask", "--site", "b") == ["0077"]
