"""Small checks that need a mount namespace."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from confinement import mirror_build
from doctor import examine, only
from grid import BUILD, ROOT


def test_mounts_stay_within_the_run(needs_namespaces):
    assert "shared:" not in Path("/proc/self/mountinfo").read_text()
    starter = Path(os.environ["GPOOL_TEST_JOURNAL"]).parents[1]
    launcher = (starter / "status").read_text().partition("PPid:")[2].split()[0]
    assert os.readlink("/proc/self/ns/mnt") != os.readlink(f"/proc/{launcher}/ns/mnt")


def test_doctor_finds_a_full_disk_and_no_cgroups(grid, me, needs_namespaces):
    grid.worker.stop()
    me.place = ["unshare", "--mount", "sh", "-ec",
                'mount -t tmpfs -o size=1m,mode=700 none "$0"; touch "$0/store.mdb"; '
                'mkdir "$0/logs"; umount --recursive /sys/fs/cgroup; exec "$@"', grid.worker.state]
    findings = examine(me, grid.worker)
    assert "only 1.0 MiB is free" in only(findings, "disk", "problem")["finding"]
    assert "processes, memory, cores, GPUs" in only(findings, "cgroups", "warning")["finding"]


@pytest.mark.usefixtures("needs_plain_library")
def test_the_library_is_found_in_usr_local_with_nothing_set(needs_namespaces, tmp_path):
    places = json.loads((BUILD / "meson-info/intro-installed.json").read_text()).values()
    if not all(place.startswith("/usr/local/") for place in places):
        pytest.skip("needs a build that installs into /usr/local")
    # In the sandbox, the machine's folders are read-only, and those to be written are temporary.
    sandbox = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--bind", tmp_path, tmp_path,
               "--tmpfs", "/usr/local", "--tmpfs", "/var/cache/ldconfig",
               "--bind", tmp_path / "etc", "/etc"]
    (tmp_path / "etc").mkdir()
    subprocess.run(["cp", "-a", "/etc/alternatives", *Path("/etc").glob("ld.so.*"),
                    tmp_path / "etc"], check=True)
    script = """
        meson install --quiet --no-rebuild -C "$0"
        cc "$1" -o squares $(pkg-config --cflags --libs gpool)
        ldd squares"""
    shown = subprocess.check_output(
        [*sandbox, "sh", "-ec", script, mirror_build(tmp_path / "build"),
         ROOT / "examples/squares.c"],
        cwd=tmp_path, env={"PATH": "/usr/bin:/bin", "TMPDIR": str(tmp_path)}, text=True)
    assert "libgpool.so.1 => /usr/local/" in shown
