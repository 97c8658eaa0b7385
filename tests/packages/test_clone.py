"""`git clone` and `meson install` to an odd prefix, tried on a server without the source."""

import shlex
import subprocess

from conftest import ODD_PREFIX
from server import as_alice, create_grid, token_in


def test_gpool_up_and_the_services(debian):
    program = shlex.quote(f"{ODD_PREFIX}/bin/gpool")
    debian.sh(as_alice(f"export GPOOL_HOME=~/own; {program} up --gpus a100:1"))
    assert debian.sh(as_alice(f"GPOOL_HOME=~/own {program} run -G 1 -- id -un")) == "alice\n"
    assert "--dry-run" in debian.sh(f"PATH={shlex.quote(ODD_PREFIX)}/bin:$PATH man gpool-submit")

    debian.sh(f"ln -s {program} /usr/local/bin")
    create_grid(debian)
    debian.gpool("setup", "worker", token_in(debian.gpool("admin", "invite", "worker")))
    debian.reboot()
    debian.until("gpool status | grep '1 of 1 up'")
    assert debian.sh(as_alice("gpool run -- id -un")) == "alice\n"


def test_uninstalling_leaves_no_file(clone, tmp_path):
    subprocess.run(["meson", "install", "-C", clone, "--destdir", tmp_path], check=True)
    assert list(tmp_path.rglob("gpool-submit.1"))
    subprocess.run(["ninja", "-C", clone, "uninstall"], check=True)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []
