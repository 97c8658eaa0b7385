"""A private one-node Slurm on loopback, tuned for short jobs. It needs root."""

import os
import shutil
import socket
import subprocess

from grid import IS_ROOT, until

PATH = os.environ["PATH"] + ":/usr/sbin"
# Some releases cannot turn their cgroup plugin off, and the one for cgroup v2 makes a scope in
# systemd when it loads. The one for v1 does nothing unless it is used. To be sure of that, slurmd
# runs where the machine's cgroups are out of sight.
CGROUP_SETTINGS = "CgroupPlugin=cgroup/v1\n"
WITHOUT_CGROUPS = ["unshare", "--mount", "sh", "-ec",
                   'mount --no-mtab -t tmpfs -o ro none /sys/fs/cgroup; exec "$@"', "sh"]


def obstacle():
    """Why Slurm cannot run here, or None."""
    if not IS_ROOT:
        return "it needs root"
    if not all(shutil.which(name, path=PATH) for name in ("munged", "slurmctld", "slurmd")):
        return "it is not installed"
    # Slurm listens on the address that the host name resolves to.
    if not socket.gethostbyname(socket.gethostname()).startswith("127."):
        return "the host name does not resolve to loopback"
    return None


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def settings(folder, slots, gpus, mem_mib):
    host = socket.gethostname().split(".")[0]
    address = socket.gethostbyname(socket.gethostname())
    return {
        "ClusterName": "bench",
        "SlurmctldHost": f"{host}({address})",
        "SlurmctldPort": free_port(),
        "SlurmdPort": free_port(),
        "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
        "SlurmUser": "root",
        "AuthInfo": f"socket={folder}/munge.socket",
        "StateSaveLocation": folder / "state",
        "SlurmdSpoolDir": folder / "spool",
        "SlurmctldPidFile": folder / "slurmctld.pid",
        "SlurmdPidFile": folder / "slurmd.pid",
        "TmpFS": folder,
        "MailProg": "/bin/true",
        "MpiDefault": "none",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU_Memory",
        "DefMemPerCPU": 100,
        "SlurmdParameters": "config_overrides",
        # No accounting, no cgroups and the simplest scheduler, as Slurm advises for throughput.
        "ProctrackType": "proctrack/pgid",
        "TaskPlugin": "task/none",
        "AccountingStorageType": "accounting_storage/none",
        "JobAcctGatherType": "jobacct_gather/none",
        "JobCompType": "jobcomp/none",
        "PriorityType": "priority/basic",
        "SchedulerType": "sched/builtin",
        "MinJobAge": 2,
        "MaxArraySize": 100001,
        "MaxJobCount": 200000,
        "SlurmctldDebug": "error",
        "SlurmdDebug": "error",
        # No scheduling delays; and with an epilog, a slot is refilled before the next 1 s tick.
        "SchedulerParameters": "batch_sched_delay=0,sched_min_interval=0",
        "Epilog": "/bin/true",
        "EpilogMsgTime": 1,
        "NodeName": f"{host} NodeAddr={address} CPUs={slots} RealMemory={mem_mib}"
                    + f" Gres=gpu:a100:{gpus}" * bool(gpus),
        **({"GresTypes": "gpu"} if gpus else {}),
        "PartitionName": "all Nodes=ALL Default=YES MaxTime=INFINITE State=UP",
    }


class Slurm:
    def __init__(self, grid, slots, gpus=0, mem_mib=16000, **more):
        folder = grid.folder / "slurm"
        folder.mkdir(0o755)
        conf, key = folder / "slurm.conf", folder / "munge.key"
        conf.write_text("".join(f"{name}={value}\n" for name, value in
                                {**settings(folder, slots, gpus, mem_mib), **more}.items()))
        # Slurm counts a GPU only if a file stands for it.
        for index in range(gpus):
            (folder / f"gpu{index}").symlink_to("/dev/null")
        (folder / "gres.conf").write_text("".join(
            f"Name=gpu Type=a100 File={folder}/gpu{index}\n" for index in range(gpus)))
        (folder / "cgroup.conf").write_text(CGROUP_SETTINGS)
        key.touch(0o600)
        key.write_bytes(os.urandom(128))
        self.env = {**grid.env, "SLURM_CONF": str(conf), "PATH": PATH}
        self.work = grid.work
        with open(folder / "log", "w") as log:
            def start(*command):
                return grid.spawn(command, env=self.env, stdout=log, stderr=log)

            self.daemons = [start(
                "munged", "--foreground", "--num-threads=10", "--origin=127.0.0.1",
                f"--key-file={key}", f"--socket={folder}/munge.socket",
                f"--pid-file={folder}/munge.pid", f"--seed-file={folder}/munge.seed")]
            until((folder / "munge.socket").exists, "munged")
            self.daemons += [start("slurmctld", "-D", "-c"),
                             start(*WITHOUT_CGROUPS, "slurmd", "-D", "-c")]
        until(self.is_idle, "Slurm's node")

    def run(self, *command):
        return subprocess.run(command, env=self.env, cwd=self.work, capture_output=True,
                              text=True).stdout

    def is_idle(self):
        return self.run("sinfo", "-h", "-o", "%t").strip() == "idle"

    def is_empty(self):
        return not self.run("squeue", "-h")

    def version(self):
        return self.run("sinfo", "--version").strip()

    def stop(self):
        for daemon in reversed(self.daemons):
            daemon.terminate()
            daemon.wait()
