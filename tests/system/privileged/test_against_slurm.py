"""The same scripts run under Debian's Slurm and under gpool, and report what they were given."""

import os
import re
import socket
import subprocess

import pytest

import headers
import slurm
from grid import BUILD, until

SEEDS = range(int(os.environ.get("GPOOL_TEST_HEADERS", 300)))
FIRST_ID = 5001  # so that a job id in a file name cannot be confused with another number
BODY = """
echo "out $SLURM_ARRAY_TASK_ID"; echo "err $SLURM_ARRAY_TASK_ID" >&2
{ env; echo LIMIT=$(squeue -h -j $SLURM_JOB_ID -o %l | head -n 1); } > .seen$SLURM_ARRAY_TASK_ID
"""
# These variables say how to reach Slurm itself, so gpool does not set them.
ONLY_IN_SLURM = {"SLURM_CONF", "SLURM_WORKING_CLUSTER"}
# The values of these variables tell which job it is or which GPUs it got, not what it asked for.
INCIDENTAL = {"SLURM_JOB_ID", "SLURM_JOBID", "SLURM_ARRAY_JOB_ID", "SLURM_TASK_PID",
              "SLURM_JOB_GPUS", "SLURM_SUBMIT_DIR", "SLURM_CLUSTER_NAME", "SLURM_JOB_PARTITION"}
CORES = {"SLURM_CPUS_ON_NODE", "SLURM_JOB_CPUS_PER_NODE", "SLURM_TASKS_PER_NODE"}


def minutes_of(limit):
    """A time limit in whole minutes, since Slurm rounds limits up and gpool does not."""
    if limit == "UNLIMITED":
        return None
    seconds, minutes, hours, days = [*map(int, reversed(re.split("[-:]", limit))), 0, 0][:4]
    return (days * 24 + hours) * 60 + minutes + (seconds > 0)


def files_of(folder, seen, options):
    """The name of each output stream's file, with a placeholder for the job's id."""
    index, found = seen.get("SLURM_ARRAY_TASK_ID", ""), {}
    for stream, option in ("out", "output"), ("err", "error" if "error" in options else "output"):
        by_array = index and "%A" in options.get(option, "%A")
        own_id = seen["SLURM_ARRAY_JOB_ID" if by_array else "SLURM_JOB_ID"]
        found[stream] = [path.name.replace(own_id, "ID") for path in folder.iterdir()
                         if f"{stream} {index}\n" in path.read_text()]
    return found


def grant_of(folder, seen, options):
    given = {name: "set" if name in INCIDENTAL else value for name, value in seen.items()
             if name.startswith("SLURM") and name not in ONLY_IN_SLURM}
    # Ignore what the script did not ask for, since each system has its own defaults.
    if not options.keys() & {"cpus-per-task", "cpus-per-gpu", "mem-per-cpu"} and (
            options.get("ntasks") or options.get("ntasks-per-node", "1")) == "1":
        given |= dict.fromkeys(CORES & given.keys(), "default")
    if not any(name.startswith("mem") for name in options):
        given["SLURM_MEM_PER_CPU"] = "SLURM_MEM_PER_CPU" in given
    return {**given, "minutes": minutes_of(seen["LIMIT"]), **files_of(folder, seen, options),
            "gpus": len(re.findall("[^,]+", seen.get("CUDA_VISIBLE_DEVICES", "")))}


def grants_in(folder, options):
    variable = re.compile(r"(?m)^(\w+)=(.*)$")
    return {path.name: grant_of(folder, dict(variable.findall(path.read_text())), options)
            for path in folder.glob(".seen*")}


def submit(sbatch, env, folder, header):
    folder.mkdir(parents=True)
    (folder / "job.sh").write_text(header.text + BODY)
    result = subprocess.run([sbatch, *header.arguments, "job.sh"], cwd=folder, text=True,
                            env={**env, **header.environment}, capture_output=True)
    assert result.returncode == 0, (sbatch, header, result.stderr)


@pytest.mark.timeout(600)
def test_generated_headers_are_given_the_same(grid, needs_namespaces):
    if reason := slurm.obstacle():
        pytest.skip(f"Slurm cannot run: {reason}")
    me = grid.start_broker()
    grid.add_worker(socket.gethostname().split(".")[0], "--gpus", f"a100:{headers.GPUS}", "--cpus",
                    headers.CPUS, "--mem", headers.MEM_MIB, run_as=None)
    me.run("cancel", me.submit("--hold", "--array", f"2-{FIRST_ID}", "--", "true"))
    real = slurm.Slurm(grid, headers.CPUS, headers.GPUS, headers.MEM_MIB, FirstJobId=FIRST_ID,
                       MinJobAge=300)
    try:
        for seed in SEEDS:
            header = headers.generate(seed)
            submit("sbatch", real.env, grid.work / f"slurm/{seed}", header)
            submit(BUILD / "slurm/sbatch", me.env, grid.work / f"gpool/{seed}", header)
        until(real.is_empty, "Slurm's jobs to end", 400)
    finally:
        real.stop()
    me.run("wait", "--all", status=None)

    differences = []
    for seed in SEEDS:
        header = headers.generate(seed)
        theirs, ours = (grants_in(grid.work / f"{system}/{seed}", header.options)
                        for system in ("slurm", "gpool"))
        assert theirs and theirs.keys() == ours.keys(), header
        differences += [(seed, header.options, name, grant.get(name), ours[task].get(name))
                        for task, grant in theirs.items() for name in grant.keys() | ours[task]
                        if grant.get(name) != ours[task].get(name)]
    assert not differences, "\n".join(map(str, differences))
