"""A Linux guest under QEMU, with the build under test and a shell on its second serial port."""

import json
import os
import platform
import re
import select
import shlex
import shutil
import stat
import subprocess
from pathlib import Path

from grid import BUILD, PATIENCE_S, until

QEMU = "qemu-system-x86_64"
KERNEL, BUSYBOX = BUILD / "guest/vmlinuz", BUILD / "guest/busybox"
MODULES = [BUILD / "guest/veth.ko"]
# With fixed addresses QEMU translates a program once, and not each time that it is run.
KERNEL_OPTIONS = "console=ttyS0 quiet panic=-1 norandmaps mitigations=off cryptomgr.notests"
PROGRAMS = ["gpool", "gpool-broker", "gpool-worker", "gpool-supervisor", "gpool-probe",
            "gpool-stager"]
# Output goes through a new file each time, so that a daemon which inherits it blocks nothing.
SHELL = r"""
exec < /dev/ttyS1 > /dev/ttyS1
stty raw -echo
printf '\0%s\0' 0
while read -r line; do
    (eval "$line") < /dev/null > /tmp/output 2>&1
    status=$?
    cat /tmp/output
    rm /tmp/output
    printf '\0%s\0' $status
done
"""
# The command loop runs in a subshell, and process 1 only reaps orphans. If process 1 ran the loop,
# an orphan's exit would interrupt its reads and writes, and busybox would drop a partial line.
INIT = r"""#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin HOME=/root
mkdir -p /dev /proc /sys /root /tmp /work
chmod 1777 /tmp /work
mount -t devtmpfs none /dev
mount -t proc none /proc
mount -t sysfs none /sys
mount -t cgroup2 none /sys/fs/cgroup
ip link set lo up
cd /work
(""" + SHELL + ")\nexit\n"
ACCOUNTS = {"/etc/passwd": "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n",
            "/etc/group": "root:x:0:\nnogroup:x:65534:\n"}


def libraries_of(*programs):
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    return set(re.findall(r"(/\S+) \(0x", listing))


def why_no_guest():
    if platform.machine() != "x86_64":
        return "needs x86-64, since the guest runs this build's programs"
    if any("san.so" in library for library in libraries_of(BUILD / "gpool-worker")):
        return "needs a build without sanitizers, which are too slow and large for the guest"
    if not (shutil.which(QEMU) and all(each.exists() for each in (KERNEL, BUSYBOX, *MODULES))):
        return "needs QEMU, and Debian's cloud kernel and busybox; `tests/run --all` gets them"
    return None


def write_initramfs(path, files):
    """Writes a cpio "newc" archive. `files` maps each name to a text, or to a file's Path."""
    def add(name, mode, data=b"", changed_at=0):
        name = name.encode() + b"\0"
        fields = [0, mode, 0, 0, 1, int(changed_at), len(data), 0, 0, 0, 0, len(name), 0]
        for part in b"070701" + b"".join(b"%08x" % field for field in fields) + name, data:
            archive.write(part + bytes(-len(part) % 4))

    with open(path, "wb") as archive:
        for folder in sorted({folder for name in files for folder in Path(name).parents}):
            add(str(folder), stat.S_IFDIR | 0o755)
        for name, source in files.items():
            if isinstance(source, str):
                add(name, stat.S_IFREG | 0o755, source.encode())
            else:
                # Python uses a .pyc file only if its source has kept its modification time.
                add(name, stat.S_IFREG | 0o755, source.read_bytes(), source.stat().st_mtime)
        add("TRAILER!!!", 0)


def system_files():
    programs = {f"/bin/{name}": BUILD / name for name in PROGRAMS}
    programs["/lib/libnvidia-ml.so.1"] = BUILD / "tests/libnvidia-ml.so.1"
    libraries = {name: Path(name) for name in libraries_of(*programs.values())}
    return {"/init": INIT, "/bin/busybox": BUSYBOX, **ACCOUNTS, **programs, **libraries}


class Guest:
    """A virtual machine. It is emulated, so it needs no privilege, and has only loopback."""

    # One thread for all cores rules out the emulator's races when the kernel patches itself.
    ACCELERATOR = "tcg,thread=single"

    def __init__(self, folder, files, cores=3):
        image, self.console = folder / "initramfs", folder / "console"
        write_initramfs(image, files)
        self.process = subprocess.Popen(
            [QEMU, "-accel", self.ACCELERATOR, "-smp", str(cores), "-m", "768", "-nodefaults",
             "-nic", "none", "-display", "none",
             "-no-reboot", "-serial", f"file:{self.console}",
             "-serial", "stdio", "-kernel", KERNEL, "-initrd", image,
             "-append", KERNEL_OPTIONS],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)

    def answer(self, patience_s=PATIENCE_S):
        """Returns the last command's status and output. The first call waits for the boot."""
        received = b""
        while received.count(b"\0") < 2:
            ready = select.select([self.process.stdout], [], [], patience_s)[0]
            more = ready and os.read(self.process.stdout.fileno(), 65536)
            assert more, f"the guest is silent; its console has:\n{self.console.read_text()}"
            received += more
        output, status, _ = received.decode(errors="replace").split("\0")
        return int(status), output

    def attempt(self, line, patience_s=PATIENCE_S):
        assert "\n" not in line
        self.process.stdin.write(line.encode() + b"\n")
        return self.answer(patience_s)

    def sh(self, line, patience_s=PATIENCE_S):
        status, output = self.attempt(line, patience_s)
        assert status == 0, f"{line}: {status}: {output}"
        return output

    def until(self, line):
        """Waits until a command succeeds, and returns its output."""
        return until(lambda: (got := self.attempt(line))[0] == 0 and got, line)[1]

    def gpool(self, *args):
        return self.sh(shlex.join(["gpool", *map(str, args)]))

    def json(self, command, *args):
        return json.loads(self.gpool(command, "--json", *args))

    def close(self):
        self.process.kill()
        self.process.communicate()
