"""A guest that can run a script of the tests, with services, veth and AF_XDP."""

import shutil
import subprocess
from pathlib import Path

from grid import BUILD, ROOT
from guest import MODULES, Guest, libraries_of, system_files, why_no_guest

PYTHON = (f"PYTHONPATH={ROOT}/tests:{ROOT}/tests/system:{ROOT}/tests/bench GPOOL_BUILD=/bin "
          "/usr/bin/python3 -BS")
PROGRAMS = ["gpool-gateway", "gpool-map", "gpool-tunnel", "gpool-replica", "echo-executor",
            "tests/task-peers"]


def why_no_xdp_guest():
    has_xdp = any("libxdp" in library for library in libraries_of(BUILD / "gpool-map"))
    return why_no_guest() or (None if has_xdp else "needs a build with libbpf and libxdp")


def python_files(module):
    """The files that the guest needs to import `module`: the interpreter and all imports."""
    listing = subprocess.check_output(
        f"{PYTHON} -c 'import {module}, os, sys; print(os.__file__); "
        "[print(getattr(module, name, None)) for module in list(sys.modules.values()) "
        "for name in (\"__file__\", \"__cached__\")]'", shell=True, text=True)
    return ["/usr/bin/python3", *(name for name in listing.splitlines() if Path(name).is_file())]


class XdpGuest(Guest):
    ACCELERATOR = "tcg"  # a thread for each core, since gpool's pollers busy-wait

    def __init__(self, folder, script):
        files = {name: Path(name) for name in python_files(Path(script).stem)}
        files |= {f"/bin/{name}": BUILD / name for name in PROGRAMS}
        files |= {f"/usr/bin/{name}": Path(shutil.which(name))
                  for name in ("ip", "nsenter", "unshare")}
        files |= {name: Path(name) for name in libraries_of(*files.values())}
        files |= {f"/lib/{module.name}": module for module in MODULES}
        super().__init__(folder, {**system_files(), **files}, cores=2)
        self.script = ROOT / script

    def prepare(self):
        self.answer()
        self.sh("mkdir -p /var/tmp /dev/pts && mount -t devpts none /dev/pts")
        self.sh("insmod /lib/veth.ko")

    def run_script(self, arguments=""):
        return self.sh(f"PATH=/usr/bin:/bin {PYTHON} {self.script} {arguments}", patience_s=280)
