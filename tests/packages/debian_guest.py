"""This machine's Debian release under QEMU, with systemd, Slurm, and what the packages need."""

import platform
import re
import shutil
import subprocess

from grid import BUILD, PATIENCE_S
from guest import KERNEL, KERNEL_OPTIONS, QEMU, SHELL, Guest

DEBS = BUILD / "debs"
ROOT_PACKAGES = ["systemd", "systemd-sysv", "dbus", "man-db", "bash-completion", "zsh", "iproute2",
                 "munge", "slurmctld", "slurmd", "slurm-client"]
SHELL_UNIT = """[Service]
Environment=HOME=/root
WorkingDirectory=/tmp
ExecStart=/bin/bash /root/shell
"""
MASKED = ["serial-getty@ttyS0.service", "getty.target", "timers.target"]


def dependencies():
    """The packages' declared dependencies. One that they fail to declare is not added for them."""
    fields = [subprocess.check_output(["dpkg-deb", "--field", deb, "Depends"], text=True)
              for deb in DEBS.glob("*.deb")]
    return {name for name in re.findall(r"(?:^|, )([^\s,]+)", ", ".join(fields))
            if "gpool" not in name}


def bootstrap():
    """Builds a Debian root folder with debootstrap, unless an earlier run's is still right."""
    root, stamp = BUILD / "guest/debian", BUILD / "guest/debian.packages"
    wanted = ",".join(sorted({*ROOT_PACKAGES, *dependencies()}))
    if not stamp.exists() or stamp.read_text() != wanted:
        stamp.unlink(missing_ok=True)
        shutil.rmtree(root, ignore_errors=True)
        release = platform.freedesktop_os_release()["VERSION_CODENAME"]
        # Use a mount namespace, so that nothing stays mounted if debootstrap is interrupted.
        subprocess.run(["unshare", "--mount", "/usr/sbin/debootstrap", "--variant=minbase",
                        f"--include={wanted}", release, root], check=True)
        stamp.write_text(wanted)
    return root


def make_image(folder, copies):
    """Builds the guest's disk image. `copies` maps paths in the guest to files or folders here."""
    root, image = folder / "root", folder / "image"
    subprocess.run(["cp", "-a", bootstrap(), root], check=True)
    for name, source in copies.items():
        (root / name[1:]).parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["cp", "-aH", source, root / name[1:]], check=True)
    units = root / "etc/systemd/system"
    (units / "shell.service").write_text(SHELL_UNIT)
    (units / "multi-user.target.wants/shell.service").symlink_to("../shell.service")
    for name in "munge", "slurmd", "slurmctld":
        (units / f"multi-user.target.wants/{name}.service").unlink()
    for name in MASKED:
        (units / name).symlink_to("/dev/null")
    (root / "root/shell").write_text(SHELL)
    (root / "etc/hostname").write_text("lab\n")
    (root / "etc/hosts").write_text("127.0.0.1 localhost lab\n")
    subprocess.run(["/usr/sbin/mke2fs", "-q", "-t", "ext4", "-d", root, image, "4G"], check=True)
    shutil.rmtree(root)
    return image


class Debian(Guest):
    """A Debian guest without a network device. Closing it discards its changes to the image."""

    ACCELERATOR = "tcg"  # for speed

    def __init__(self, folder, image):
        self.console = folder / "console"
        self.process = subprocess.Popen(
            [QEMU, "-accel", "tcg", "-smp", "2", "-m", "2048", "-nodefaults", "-nic", "none",
             "-display", "none", "-serial", f"file:{self.console}", "-serial", "stdio",
             # The kernel has NVMe built in, and so needs no initramfs.
             "-drive", f"file={image},format=raw,if=none,id=disk,snapshot=on",
             "-device", "nvme,drive=disk,serial=1", "-kernel", KERNEL,
             "-append", f"{KERNEL_OPTIONS} root=/dev/nvme0n1 rootwait rw"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)

    def reboot(self):
        self.process.stdin.write(b"systemctl reboot; exec sleep infinity\n")
        self.answer(2 * PATIENCE_S)
