"""OpenSSH's scp between the sites of an Internet, with its default ciphers."""

import shutil
import subprocess
import time
from pathlib import Path

from grid import until

SSHD = "/usr/sbin/sshd"
# Root by another name: it reads every file, and has none of root's shell profile or locks.
ACCOUNT = "scp"


def obstacle():
    """Why scp cannot run here, or None."""
    if not all(map(shutil.which, (SSHD, "scp", "ssh-keygen"))):
        return "it is not installed"
    return None


class Scp:
    """An sshd at site a, with keys that are made for it."""

    def __init__(self, internet, folder):
        self.internet = internet
        folder = Path(folder).resolve() / "scp"
        folder.mkdir(0o700)
        address = internet.ADDRESSES["a"]
        for key in "host", "user":
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key],
                           check=True)
        (folder / "known_hosts").write_text(f"{address} {(folder / 'host.pub').read_text()}")
        self.config = write_settings(folder / "ssh_config", {
            "User": ACCOUNT,
            "IdentityFile": folder / "user",
            "IdentityAgent": "none",
            "UserKnownHostsFile": folder / "known_hosts",
            "BatchMode": "yes",
        })
        server_config = write_settings(folder / "sshd_config", {
            "ListenAddress": address,
            "HostKey": folder / "host",
            "PidFile": "none",
            "AllowUsers": ACCOUNT,
            "AuthenticationMethods": "publickey",
            "AuthorizedKeysFile": folder / "user.pub",
            "StrictModes": "no",  # the folder may be under /tmp
            "Subsystem": "sftp internal-sftp",
        })
        internet.add_account("a", ACCOUNT, 0)
        # sshd insists on /run/sshd, so it gets a /run of its own.
        script = 'mount --no-mtab -t tmpfs -o mode=755 none /run; mkdir -m 755 /run/sshd; exec "$@"'
        log = folder / "log"
        with open(log, "w") as file:
            self.sshd = subprocess.Popen(
                [*internet.root_at("a"), "unshare", "--mount", "sh", "-ec", script, "sh",
                 SSHD, "-D", "-e", "-f", server_config], stdin=subprocess.DEVNULL, stderr=file)
        until(lambda: "Server listening" in log.read_text() or self.sshd.poll() is not None, "sshd")
        assert self.sshd.returncode is None, log.read_text()

    def seconds(self, site, source_path, destination_path):
        """To pull a file from a, the login included. Each path is as its site sees it."""
        command = [*self.internet.root_at(site), "scp", "-F", self.config,
                   f"{self.internet.ADDRESSES['a']}:{source_path}", destination_path]
        began = time.monotonic()
        subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, check=True)
        return time.monotonic() - began

    def stop(self):
        self.sshd.terminate()
        self.sshd.wait()


def write_settings(path, settings):
    path.write_text("".join(f"{name} {value}\n" for name, value in settings.items()))
    return path
