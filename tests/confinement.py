"""Keeps a run of the system tests from changing the machine that it runs on.

pytest is started a second time, with one temporary folder for all that the tests write. If root
starts it, then what else happens depends on --all:

- Without --all, the tests run as the account `nobody`, which cannot mount, make a cgroup, or signal
  another account's process. They run in a copy of the checkout, which may be closed to `nobody`.
- With --all, they run as root in a mount namespace of their own, so no mount outlives the run.
"""

import os
import pwd
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from grid import BUILD, IS_ROOT, ROOT

# The journal records when each test begins and ends. It is outside the temporary folder, since a
# reboot may clear that.
JOURNAL = ROOT / "build/tests.log"


def is_confined():
    return "GPOOL_TEST_FOLDER" in os.environ


def can_make_namespaces():
    return subprocess.run(["unshare", "--mount", "--net", "--uts", "true"],
                          stderr=subprocess.DEVNULL).returncode == 0


def mirror_build(folder):
    """A stand-in for the build folder, from which `meson install` leaves its log elsewhere.

    `ninja uninstall` removes what that log lists, so the real one must not be overwritten.
    """
    (folder / "meson-logs").mkdir(parents=True)
    # Meson finds its log by way of this folder, so a link would lead it back to the real one.
    shutil.copytree(BUILD / "meson-private", folder / "meson-private")
    for entry in BUILD.iterdir():
        if not (folder / entry.name).exists():
            (folder / entry.name).symlink_to(entry)
    return folder


def stage_installation(folder):
    """Installs the build under `folder`. If that fails, the `installed` fixture reports it."""
    with open(folder / "install.log", "w") as log:
        subprocess.run(["meson", "install", "--no-rebuild", "-C", mirror_build(folder / "mirror"),
                        "--destdir", folder / "staged"], stdout=log, stderr=log)


def copy_checkout(folder):
    """Returns the copies of the checkout and of the build, without what no system test uses."""
    root, build = folder / "gpool", folder / BUILD.name
    unused = {ROOT / ".git", *ROOT.glob("build*/"), BUILD / "clients", BUILD / "debs",
              BUILD / "guest/debian"}

    def left_out(above, names):
        return [name for name in names
                if Path(above, name) in unused or name.endswith((".p", ".a"))]

    for source, copy in (ROOT, root), (BUILD, build):
        shutil.copytree(source, copy, symlinks=True, ignore=left_out)
    return root, build


def as_nobody(folder, arguments, env):
    """Returns pytest's arguments, and the options that start it as `nobody` in a copy."""
    nobody = pwd.getpwnam("nobody")
    (folder / "copy").mkdir(0o700)
    root, build = copy_checkout(folder / "copy")
    subprocess.run(["chown", "-R", "nobody:", folder / "copy", env["HOME"], JOURNAL], check=True)
    env.update(GPOOL_BUILD=str(build), USER="nobody", LOGNAME="nobody",
               PATH="/usr/local/bin:/usr/bin:/bin")
    here = Path.cwd()
    return ([word.replace(str(ROOT), str(root)) for word in arguments],
            {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": [],
             "cwd": root / here.relative_to(ROOT) if here.is_relative_to(ROOT) else root})


def run_confined(arguments, with_all):
    """Runs pytest with these arguments, and returns its exit status."""
    os.umask(0o022)
    JOURNAL.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="gpool-") as name, open(JOURNAL, "a") as journal:
        folder, before, options = Path(name), [], {}
        folder.chmod(0o1777)
        (folder / "home").mkdir()
        stage_installation(folder)
        # Hide the session bus, so that no worker asks the user's systemd for a scope.
        env = {key: value for key, value in os.environ.items()
               if not key.startswith(("XDG_", "DBUS_"))}
        env.update(GPOOL_TEST_FOLDER=name, TMPDIR=name, HOME=str(folder / "home"),
                   GPOOL_TEST_JOURNAL_FD=str(journal.fileno()))
        if IS_ROOT and not with_all:
            arguments, options = as_nobody(folder, arguments, env)
        elif IS_ROOT and can_make_namespaces():
            before = ["unshare", "--mount", "--propagation=private"]
        process = subprocess.Popen([*before, sys.executable, "-B", "-m", "pytest", *arguments],
                                   env=env, pass_fds=[journal.fileno()], **options)
        # The terminal sends Ctrl-C to both processes, and this one must stay to clean up.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, lambda *_: process.send_signal(signal.SIGINT))
        return process.wait()


def share_journal():
    """Lets the processes of pytest-xdist, which inherit no descriptor, reach the journal too."""
    if descriptor := os.environ.pop("GPOOL_TEST_JOURNAL_FD", None):
        os.environ["GPOOL_TEST_JOURNAL"] = f"/proc/{os.getpid()}/fd/{descriptor}"


def record(event, test, sync=False):
    with open(os.environ["GPOOL_TEST_JOURNAL"], "a") as journal:
        print(time.strftime("%F %T"), event, test, file=journal, flush=True)
        if sync:
            os.fsync(journal.fileno())
