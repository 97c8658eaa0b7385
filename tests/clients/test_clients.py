"""Unmodified clients from conda-forge, with gpool as their Slurm."""

import json
import textwrap

import pytest

from grid import BUILD

CLIENTS = BUILD / "clients"
PRELUDE = """
import json, os, time, submitit
executor = submitit.AutoExecutor(folder=".submitit/%j")
assert executor.cluster == "slurm"
executor.update_parameters(timeout_min=5)
"""
pytestmark = pytest.mark.timeout(400)


def printed_by(me, program, prelude=PRELUDE):
    """Runs a Python program with the clients' interpreter, and parses its output as JSON."""
    (me.grid.work / "main.py").write_text(prelude + textwrap.dedent(program))
    process = me.start("main.py", program=CLIENTS / "bin/python",
                       env={"PATH": f"{BUILD}/slurm:/usr/bin:/bin"})
    out, err = process.communicate(timeout=360)
    assert process.returncode == 0, err
    return json.loads(out)


def test_submitit_runs_a_job_with_a_rank_for_each_gpu(me):
    assert printed_by(me, """
        def report(base):
            own = submitit.JobEnvironment()
            return base + own.global_rank, own.num_tasks, os.environ["CUDA_VISIBLE_DEVICES"]

        executor.update_parameters(gpus_per_node=2, tasks_per_node=2, cpus_per_task=3, mem_gb=4)
        print(json.dumps(executor.submit(report, 40).results()))
    """) == [[40, 2, "0,1"], [41, 2, "0,1"]]
    job = me.ended(1)
    assert (job["state"], job["cpus"], job["mem_mib"]) == ("COMPLETED", 6, 4096)


def test_submitit_runs_an_array_and_reports_a_failing_task(me):
    assert printed_by(me, """
        executor.update_parameters(slurm_array_parallelism=2)
        jobs = executor.map_array(lambda n: 12 // n, [1, 2, 0, 4, 6])
        print(json.dumps([[job.job_id, "ZeroDivisionError" in str(job.exception())
                           if job.exception() else job.result()] for job in jobs]))
    """) == [["1_0", 12], ["1_1", 6], ["1_2", True], ["1_3", 3], ["1_4", 2]]


def test_submitit_cancels_a_running_job(me):
    assert printed_by(me, """
        job = executor.submit(lambda: open("begun", "w").close() or time.sleep(600))
        while not os.path.exists("begun"):
            time.sleep(0.05)
        job.cancel()
        while job.get_info(mode="force")["State"] == "RUNNING":
            time.sleep(0.2)
        print(json.dumps([job.state, job.done()]))
    """) == ["CANCELLED", True]


def test_submitit_checkpoints_at_its_time_limit_and_is_requeued(me):
    assert printed_by(me, """
        class Training:
            def __call__(self, resumed=False):
                print("resumed" if resumed else "begun", flush=True)
                while not resumed:
                    time.sleep(0.05)
                return os.environ["SLURM_RESTART_COUNT"]

            def checkpoint(self):
                return submitit.helpers.DelayedSubmission(self, True)

        executor.update_parameters(timeout_min=1, slurm_signal_delay_s=10)
        job = executor.submit(Training())
        print(json.dumps([job.result(), [word in job.stdout() for word in
                                         ("begun", "timed-out", "resumed")]]))
    """) == ["1", [True, True, True]]
    job = me.ended(1)
    assert (job["state"], job["attempts"]) == ("COMPLETED", 2)


def test_dask_jobqueue_computes_on_two_workers_and_ends_them(me):
    assert printed_by(me, """
        import json, os
        from dask.distributed import Client
        from dask_jobqueue import SLURMCluster

        if __name__ == "__main__":
            with SLURMCluster(cores=2, processes=1, memory="2GB", walltime="00:10:00",
                              log_directory="logs", job_extra_directives=["--gres=gpu:1"],
                              worker_extra_args=["--host", "127.0.0.1", "--no-dashboard"],
                              scheduler_options={"host": "127.0.0.1",
                                                 "dashboard_address": "127.0.0.1:0"}) as cluster:
                cluster.scale(jobs=2)
                with Client(cluster) as client:
                    client.wait_for_workers(2)
                    print(json.dumps([
                        client.submit(sum, client.map(lambda n: n * n, range(100))).result(),
                        sorted(client.run(os.getenv, "CUDA_VISIBLE_DEVICES").values())]))
    """, prelude="") == [328350, ["0", "1"]]
    jobs = [me.ended(job) for job in (1, 2)]
    assert [job["cpus"] for job in jobs] == [2, 2]
    assert {job["state"] for job in jobs} <= {"CANCELLED", "COMPLETED"}
    assert {"dask-worker-1.err", "dask-worker-2.err"} <= {
        path.name for path in (me.grid.work / "logs").iterdir()}


def test_conda_activate_works_as_at_the_prompt(me):
    other = me.grid.work / "other"
    (other / "conda-meta").mkdir(parents=True)
    (other / "conda-meta/history").touch()
    (other / "bin").mkdir()
    (other / "bin/python").symlink_to(CLIENTS / "bin/python")
    (me.grid.work / "job.sh").write_text(
        f"#!/bin/bash\nset -eu\nconda activate {other}\necho $CONDA_PREFIX $(type -p python)\n")
    # The hook's functions are not exported, which is what breaks this script under Slurm.
    me.run("-c", f'eval "$({CLIENTS}/bin/conda shell.bash hook)"; {BUILD}/slurm/sbatch -W job.sh',
           program="bash")
    assert (me.grid.work / "slurm-1.out").read_text() == f"{other} {other}/bin/python\n"


def test_two_torchrun_jobs_share_a_node(me):
    (me.grid.work / "train.py").write_text(textwrap.dedent("""
        import glob, os, time, torch
        torch.distributed.init_process_group("gloo")
        open("up-" + os.environ["SLURM_JOB_ID"], "w").close()
        while len(glob.glob("up-*")) < 2:
            time.sleep(0.05)
        torch.distributed.all_reduce(total := torch.tensor(int(os.environ["SLURM_JOB_ID"])))
        open("sum-" + os.environ["SLURM_JOB_ID"], "w").write(str(total.item()))
        torch.distributed.destroy_process_group()
    """))
    for _ in range(2):
        me.sbatch(f"GLOO_SOCKET_IFNAME=lo {CLIENTS}/bin/torchrun --nproc-per-node=2 "
                  "--master-addr=127.0.0.1 train.py", "-c", 2, "--mem=8G")
    me.run("wait", "--all")
    assert [(me.grid.work / f"sum-{job}").read_text() for job in (1, 2)] == ["2", "4"]
