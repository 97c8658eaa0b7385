"""What a guest sees of a node whose homes and devices are mounted in unusual ways."""

import pwd
from pathlib import Path

import pytest

from driver import Driver, cards
from grid import GUEST
from guests import PYTHON, restart, shell


@pytest.fixture(autouse=True)
def run_from_prefix(needs_namespaces, grid, installed):
    """Uses the installed programs, since the jobs' account may be unable to read the build."""
    grid.programs = installed


def test_homes_are_hidden_wherever_they_are_mounted(grid, any_site):
    ann = grid.add_user("ann")
    passwd = grid.folder / "passwd"
    shared = pwd.getpwnam(GUEST)
    first = f"{GUEST}:x:{shared.pw_uid}:{shared.pw_gid}::/mnt/shared:/bin/false\n"
    passwd.write_text(first + Path("/etc/passwd").read_text() + "".join(
        f"{name}:x:{uid}:{uid}::{home}:/bin/sh\n" for name, uid, home in [
            ("kim", 3001, "/mnt/disk one/kim"), ("lee", 3002, "/mnt/link"), ("odd", 3003, "/usr"),
            ("smith", 3004, "/mnt/site/home/smith"), ("old", 501, "/mnt/old")]))
    (grid.folder / "map").write_text("bob@home = smith\n")
    restart(grid.worker, "--map", grid.folder / "map", "--state", "/mnt/up/worker", place=[
        "unshare", "--mount", "sh", "-ec", f"""
        mount --bind {passwd} /etc/passwd; mount -t tmpfs none /mnt; cd /mnt
        for home in "disk one/kim" far/lee site/home/unlisted site/home/smith old shared up/broker
        do
            mkdir -p "$home"; echo private > "$home/file"
        done
        chown 3004 site/home/smith; ln -s far/lee link; mkdir again data; echo open > data/file
        mkdir up/worker; mount --bind {grid.worker.state} up/worker
        mount --bind "disk one" again; cd /; exec "$@"
        """, "sh"])
    assert shell(ann, "find /mnt -type f") == "/mnt/data/file\n"
    assert shell(grid.add_user("bob"), "touch ~/new; find /mnt -type f | sort").split() == [
        "/mnt/data/file", "/mnt/site/home/smith/file", "/mnt/site/home/smith/new"]


def test_a_guest_has_its_own_gpus_and_its_memory_limit(grid):
    me, gpus = grid.start_broker(), cards(2)
    for gpu, minor in zip(gpus, (201, 200)):
        gpu.minor = minor
    grid.add_worker("gpu1", "--guests", "71000-71009", env=Driver(grid, gpus).env, place=[
        "unshare", "--mount", "sh", "-ec", f"""
        mkdir {grid.folder}/dev; mount -t tmpfs none {grid.folder}/dev; cd {grid.folder}/dev
        cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty .; mkdir shm
        for n in 200 201; do mknod -m 666 nvidia$n c 195 $n; done
        cd /; mount --move {grid.folder}/dev /dev; exec "$@"
        """, "sh"])
    if {"gpus", "memory"} & set(me.node("gpu1")["not_enforced"]):
        pytest.skip("needs the right to make cgroups")
    ann = grid.add_user("ann")
    # The device files have no driver, so even the allowed one fails, but not with EPERM.
    first, second = shell(ann, "cat /dev/nvidia* 2>&1 || true", "-G", 1).splitlines()
    assert "not permitted" in first and "nvidia201: No such device" in second
    shell(ann, "head -c 100M /dev/zero > /tmp/on-disk; sync /tmp/on-disk", "--mem", "64M")
    shown = ann.ended(ann.submit("--mem", "64M", "--", PYTHON, "-c", "b'x' * (200 << 20)"))
    assert shown["state"] == "OUT_OF_MEMORY"
    # 1 MiB is too little even for the sandbox itself.
    shown = ann.ended(ann.submit("--mem", "1M", "--", PYTHON, "-c", "pass"))
    assert shown["state"] == "OUT_OF_MEMORY" and me.node("gpu1")["state"] == "up"
    assert shell(ann, "grep -E 'CapEff|NoNewPrivs' /proc/self/status | cut -f2").split() == [
        "0" * 16, "1"]
