"""The xdp link. It runs in a guest, since a kernel's fault in AF_XDP would take the host down."""

import shutil
import subprocess
from pathlib import Path

import pytest

from grid import BUILD, ROOT
from guest import MODULES, Guest, libraries_of, system_files, why_no_guest

PYTHON = f"PYTHONPATH={ROOT}/tests:{ROOT}/tests/system GPOOL_BUILD=/bin /usr/bin/python3 -BS"
PROGRAMS = ["gpool-gateway", "gpool-map", "gpool-porter", "gpool-replica", "echo-executor"]


def python_files():
    """The interpreter, and the modules that the scenes load."""
    listing = subprocess.check_output(
        f"{PYTHON} -c 'import lan_scenes, os, sys; print(os.__file__); "
        "[print(getattr(module, name, None)) for module in list(sys.modules.values()) "
        "for name in (\"__file__\", \"__cached__\")]'", shell=True, text=True)
    return ["/usr/bin/python3", *(name for name in listing.splitlines() if Path(name).is_file())]


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    if reason := why_no_guest():
        pytest.skip(reason)
    if not any("libxdp" in library for library in libraries_of(BUILD / "gpool-map")):
        pytest.skip("needs a build with libbpf and libxdp")
    files = {name: Path(name) for name in python_files()}
    files |= {f"/bin/{name}": BUILD / name for name in PROGRAMS}
    files |= {f"/usr/bin/{name}": Path(shutil.which(name)) for name in ("ip", "nsenter", "unshare")}
    files |= {name: Path(name) for name in libraries_of(*files.values())}
    files |= {f"/lib/{module.name}": module for module in MODULES}
    made = Guest(tmp_path_factory.mktemp("guest"), {**system_files(), **files}, cores=2)
    try:
        made.answer()
        made.sh("mkdir -p /var/tmp /dev/pts && mount -t devpts none /dev/pts")
        made.sh("insmod /lib/tun.ko && insmod /lib/veth.ko")
        yield made
    finally:
        made.close()


@pytest.mark.parametrize("scene", [
    "xdp_bypasses_the_kernel_lets_other_traffic_by_and_leaves_nothing",
    "a_million_tasks_survive_loss_disorder_duplicates_and_a_death xdp",
    "forged_and_replayed_datagrams_change_nothing xdp",
    "when_a_link_breaks_the_next_takes_over"])
def test_xdp(guest, scene):
    guest.sh(f"PATH=/usr/bin:/bin {PYTHON} {ROOT}/tests/system/lan_scenes.py {scene}",
             patience_s=280)
