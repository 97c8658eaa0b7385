"""Debian's Snakemake, unmodified, with gpool as its Slurm."""

import shutil

import pytest

from grid import ACCOUNT, BUILD

UNPACKED = BUILD / "snakemake/usr"
PATH = f"{BUILD}/slurm:{UNPACKED}/bin:/usr/bin:/bin"
SNAKEFILE = """
rule all:
    input: "total.txt"

rule part:
    output: "part{n}.txt"
    threads: 2
    resources: mem_mb=700, runtime=5, slurm_extra="--gres=gpu:1"
    shell:
        "echo {wildcards.n} $SLURM_CPUS_ON_NODE $SLURM_MEM_PER_NODE $SLURM_GPUS_ON_NODE > {output}"

rule total:
    input: expand("part{n}.txt", n=[1, 2])
    output: "total.txt"
    shell: "cat {input} > {output}"

rule broken:
    output: "never.txt"
    shell: "echo it broke >&2; exit 7"
"""


# Snakemake sleeps for half a minute between polls of the queue, so both workflows run at once.
@pytest.mark.early
@pytest.mark.timeout(400)
def test_a_workflow_completes_and_a_failing_rule_is_reported(grid):
    if not shutil.which("snakemake", path=PATH):
        pytest.skip("needs Snakemake, which tools/dev/fetch-snakemake gets")
    me = grid.start_broker()
    grid.add_worker("gpu1", "--gpus", "a100:2", "--cpus", 8, "--mem", "64G", run_as=None)
    env = {"PATH": PATH, "USER": ACCOUNT, "PYTHONPATH": f"{UNPACKED}/lib/python3/dist-packages",
           "LD_LIBRARY_PATH": ":".join(map(str, UNPACKED.glob("lib/*-linux-*"))),
           "XDG_CACHE_HOME": str(grid.folder / "cache")}
    # With a job in sacct, Snakemake guesses an account and checks it with sacctmgr.
    me.run("run", "--", "true")

    def start(target):
        (grid.work / target).mkdir()
        (grid.work / target / "Snakefile").write_text(SNAKEFILE)
        return me.start("--slurm", "--jobs", 4, target, program="snakemake", env=env,
                        cwd=grid.work / target)

    whole, broken = start("all"), start("broken")
    said = whole.communicate(timeout=360)[1]
    assert whole.returncode == 0 and f"Guessed SLURM account: {ACCOUNT}" in said, said
    assert (grid.work / "all/total.txt").read_text() == "1 2 700 1\n2 2 700 1\n"

    said = broken.communicate(timeout=360)[1]
    failed, = [job["id"] for job in me.json("queue", "--all") if job["state"] != "COMPLETED"]
    assert broken.returncode == 1
    assert f"SLURM-job '{failed}' failed, SLURM status is: 'FAILED'" in said
    log, = (grid.work / "broken/.snakemake/slurm_logs").rglob(f"{failed}*.log")
    assert "it broke" in log.read_text()
