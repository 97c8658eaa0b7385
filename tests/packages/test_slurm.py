"""examples/slurm-worker.sbatch under Debian's Slurm, with four of the stand-in driver's GPUs."""

import shlex

import pytest

from driver import cards
from server import INSTALL, as_alice, create_grid, reach, submit_gated, token_in

EXAMPLE = "/usr/share/doc/gpool/examples/slurm-worker.sbatch"
FILES = {
    "/etc/slurm/slurm.conf": [
        "ClusterName=lab", "SlurmctldHost=lab", "SlurmUser=slurm", "MailProg=/bin/true",
        "StateSaveLocation=/var/lib/slurm/slurmctld", "SlurmdSpoolDir=/var/lib/slurm/slurmd",
        "SlurmctldPidFile=/run/slurmctld.pid", "SlurmdPidFile=/run/slurmd.pid", "MpiDefault=none",
        "ProctrackType=proctrack/cgroup", "SelectType=select/cons_tres", "GresTypes=gpu",
        "SelectTypeParameters=CR_CPU_Memory", "SlurmdParameters=config_overrides",
        "DefMemPerCPU=200", "MessageTimeout=60",
        "NodeName=lab CPUs=4 RealMemory=1500 Gres=gpu:4",
        "PartitionName=all Nodes=ALL Default=YES MaxTime=INFINITE State=UP"],
    "/etc/slurm/gres.conf": ["Name=gpu File=/dev/nvidia[0-3]"],
    "/etc/slurm/cgroup.conf": ["CgroupPlugin=cgroup/v2"],
    "/srv/standin/cards": [line for card in cards(4) for line in card.lines()],
}


@pytest.fixture
def cluster(debian):
    """A guest that runs a gpool broker and Slurm. Another Slurm job holds the first GPU."""
    debian.sh(INSTALL)
    create_grid(debian)
    for path, lines in FILES.items():
        debian.sh(f"printf '%s\\n' {shlex.join(lines)} > {path}")
    debian.sh("for i in 0 1 2 3; do mknod /dev/nvidia$i c 195 $i; done")
    # Slurm looks names up with AI_ADDRCONFIG, which finds none on a host with only 127.0.0.1.
    debian.sh("ip address add 192.0.2.1/32 dev lo")
    debian.sh("systemctl start munge slurmctld slurmd")
    debian.until("sinfo -h -o %t | grep -x idle")
    debian.sh("sbatch --gpus 1 --wrap 'sleep infinity'")
    debian.until("squeue -h -t running | grep .")
    token = token_in(debian.gpool("admin", "invite", "worker", "--uses", 2))
    debian.sh(as_alice(f"echo {token} > token"))
    return debian


def lend(debian, options, worker_options=""):
    job = int(debian.sh(as_alice("LD_LIBRARY_PATH=/srv/standin STANDIN_DRIVER=/srv/standin/cards "
                                 f"sbatch --parsable {options} {EXAMPLE} token {worker_options}")))
    log = debian.until(f"grep 'connected to' /home/alice/slurm-{job}.out || "
                       f"{{ test -z \"$(squeue -h -j {job})\" && "
                       f"cat /home/alice/slurm-{job}.out; }}")
    assert "connected to" in log
    return job


def slurm_final_state(debian, job):
    debian.until(f'test -z "$(squeue -h -j {job})"')
    return debian.sh(f"squeue -h -t all -j {job} -o %T").strip()


def test_it_keeps_to_its_share_and_leaves_in_time(cluster):
    lent = lend(cluster, "--gpus-per-node 2 --time 2", "--drain-for 40s")
    [node] = cluster.json("nodes")
    assert (node["cpus"], node["mem_mib"]) == (1, 200)
    assert [gpu["uuid"] for gpu in cluster.json("gpus")] == ["GPU-1", "GPU-2"]
    assert cluster.sh(as_alice("gpool run -G 2 -- printenv CUDA_VISIBLE_DEVICES")) == "1,2\n"
    job, pid = submit_gated(cluster, "-G 1 --requeue")
    assert f"job_{lent}" in cluster.sh(f"cat /proc/{pid}/cgroup")

    assert slurm_final_state(cluster, lent) == "COMPLETED"
    assert cluster.json("show", job)["state"] == "PENDING"
    cluster.sh(f"test ! -e /proc/{pid} && touch /home/alice/go-{job}")

    # The next Slurm job rejoins as the same node, and is cancelled while a gpool job runs on it.
    lent = lend(cluster, "")
    assert reach(cluster, job, "COMPLETED")["attempts"] == 2
    assert [each["name"] for each in cluster.json("nodes")] == [node["name"]]
    job, _ = submit_gated(cluster, "-G 1")
    lend(cluster, "")
    assert sorted(gpu["uuid"] for gpu in cluster.json("gpus")) == ["GPU-1", "GPU-2"]
    cluster.sh(f"scancel {lent}")
    assert slurm_final_state(cluster, lent) == "CANCELLED"
    assert cluster.json("show", job)["state"] == "NODE_FAIL"
