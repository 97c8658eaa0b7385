"""srun inside a job and outside one, and where a job's signals go."""

import pytest

from grid import until

RANK = "sh -c 'echo $SLURM_STEP_ID $SLURM_PROCID/$SLURM_NTASKS $CUDA_VISIBLE_DEVICES'"


def test_srun_starts_the_ranks_that_the_job_or_the_step_asks_for(me):
    output = me.output_of(f"""
        unset CUDA_VISIBLE_DEVICES
        srun {RANK} | sort
        srun -n 1 --cpu-bind=q {RANK}
        srun -n 3 -l echo hello | sort
        srun --gpus-per-task=1 {RANK} | sort
        srun --gpu-bind=map_gpu:1,0 {RANK} | sort
        srun -n 1 --gres=none {RANK}
        echo typed | srun cat
        LOST=1 srun -n 1 --export=KEPT=2 -D /usr sh -c 'echo $LOST$KEPT $PWD $SLURM_JOB_ID'
        srun -n 1 --gres=gpu:1 printenv SLURM_GPUS_ON_NODE SLURM_STEP_GPUS
        """, "-G", 2, "-n", 2, "-c", 2)
    assert output.splitlines() == [
        "0 0/2 0,1", "0 1/2 0,1", "1 0/1 0,1", "0: hello", "1: hello", "2: hello", "3 0/2 0",
        "3 1/2 1", "4 0/2 1", "4 1/2 0", "5 0/1", "typed", "typed", "2 /usr 1", "1", "0"]


def test_ranks_take_the_jobs_gpu_binding(me):
    script = "#SBATCH -n 2 --gpus-per-task=1\nsrun printenv CUDA_VISIBLE_DEVICES | sort"
    for options, seen in ([], "0 1"), (["--gres=gpu:2"], "0 1"), (["--gpu-bind=none"], "0,1 0,1"):
        assert me.output_of(script, *options).split() == seen.split()


def test_ranks_write_to_the_files_that_patterns_name(grid, me):
    me.output_of("""
        srun -u -o %A/%a_%t.out -e %j.err sh -c 'echo $SLURM_PROCID; echo oh >&2'
        for word in lost kept; do srun -n 1 -o once echo $word; done
        for word in kept too; do srun -n 1 -o once --open-mode=append echo $word; done
        """, "-n", 2, "-a", 7)
    assert [(grid.work / name).read_text() for name in ("1/7_0.out", "1/7_1.out", "1.err", "once")
            ] == ["0\n", "1\n", "oh\noh\n", "kept\nkept\ntoo\n"]


def test_sruns_status_is_the_highest_and_a_refusal_names_the_cause(me):
    for command, status, cause in [
        ("sh -c 'exit $((3 + SLURM_PROCID))'", 4, "task 0: Exited with exit code 3"),
        ("-K1 sh -c '[ $SLURM_PROCID = 0 ] || exit 5; exec sleep 600'", 5, "a task has ended"),
        ("-t 1s sleep 600", 143, "its time is up"), ("absent", 127, "cannot run absent"),
        ("-n 3 true", 1, "more than the job's 2"), ("-G 1 true", 1, "the job has 0"),
        ("-N 2 true", 255, "one node"), ("--mpi=pmix true", 255, "mpirun"),
        ("-o /dev/null/x true", 1, "cannot write /dev/null/x"),
    ]:
        output = me.output_of(f"srun {command}; echo status $?", "-n", 2)
        assert output.endswith(f"status {status}\n") and cause in output, command


def test_steps_side_by_side_get_gpus_of_their_own_and_wait_for_them(grid, me):
    job = me.sbatch("""
        for n in 1 2 3; do
            srun -n 1 --exclusive --gres=gpu:1 sh -c 'mkdir gpu$CUDA_VISIBLE_DEVICES &&
                until [ -e go ]; do sleep 0.05; done; rmdir gpu$CUDA_VISIBLE_DEVICES && echo ran' &
        done
        wait""", "-G", 2, "-n", 4)
    until(lambda: "waits for GPUs" in me.run("logs", job).stdout
          and {path.name for path in grid.work.glob("gpu*")} == {"gpu0", "gpu1"}, "two steps")
    (grid.work / "go").touch()
    me.ended(job)
    assert me.run("logs", job).stdout.splitlines()[1:] == ["ran"] * 3


@pytest.mark.parametrize("options, receivers", [
    ([], ["rank"]), (["-b"], ["shell"]), (["-f"], ["rank", "shell"])])
def test_a_signal_reaches_the_ranks_or_the_shell(grid, me, options, receivers):
    (grid.work / "rank.py").write_text(
        "import signal\nwanted = {signal.SIGUSR2, signal.SIGWINCH}\n"
        "signal.pthread_sigmask(signal.SIG_BLOCK, wanted)\nprint('ready', flush=True)\n"
        "while signal.sigwait(wanted) == signal.SIGUSR2:\n    print('rank', flush=True)\n")
    job = me.sbatch("trap 'echo shell' USR2; srun /usr/bin/python3 rank.py; true")
    until(lambda: "ready" in me.run("logs", job).stdout, "the rank")
    me.slurm("scancel", job, "--signal", "USR2", *options)
    me.slurm("scancel", "-s", "WINCH", "-f", job)
    assert me.ended(job)["state"] == "COMPLETED"
    assert me.run("logs", job).stdout.split() == ["ready", *receivers]


def test_without_srun_a_signal_spares_a_shell_that_only_cleans_up(grid, me):
    job = me.sbatch("""trap 'echo cleaned' EXIT
        /usr/bin/python3 -uc 'import signal, sys, time
signal.signal(signal.SIGUSR1, lambda *_: sys.exit(print("saved")))
print("ready"); time.sleep(600)'
        echo finished""")
    until(lambda: "ready" in me.run("logs", job).stdout, "the handler")
    me.slurm("scancel", "-s", "USR1", job)
    assert me.ended(job)["state"] == "COMPLETED"
    assert me.run("logs", job).stdout.split() == ["ready", "saved", "finished", "cleaned"]


def test_a_step_ends_all_that_its_ranks_started_and_nothing_else(me):
    assert me.output_of("""
        srun sh -c 'sleep 600 & echo $! > left'; kill -0 $(cat left) 2>/dev/null || echo gone
        srun -t 1s bash -c 'sleep 600; true' 2>/dev/null | cat
        srun echo kept > >(cat > copy; touch copied)
        until [ -e copied ]; do sleep 0.05; done; cat copy""") == "gone\nkept\n"


def test_a_script_passes_a_signal_on_through_srun(me):
    assert me.output_of("""
        srun sh -c 'trap "echo saved; exit 0" USR1; touch ready; while :; do sleep 0.05; done' &
        until [ -e ready ]; do sleep 0.05; done; kill -USR1 $!; wait $!""").endswith("saved\n")


def test_outside_a_job_srun_submits_one(grid, me):
    result = me.slurm("srun", "-G", 1, "sh", "-c", "echo $SLURM_NTASKS $SLURM_JOB_NAME; exit 6",
                      status=6)
    assert result.stdout == "1 sh\n" and me.show(1)["gpu_model"] == "a100"
    ranks = me.slurm("srun", "-n", 2, "--gpus-per-task=1", "-l", "printenv", "CUDA_VISIBLE_DEVICES")
    assert sorted(ranks.stdout.splitlines()) == ["0: 0", "1: 1"]
    assert me.slurm("srun", "-n", 2, "-o", "r%t", "echo", "-l").stdout == ""
    assert sorted(path.name for path in grid.work.iterdir()) == ["r0", "r1"]
    assert "gpool shell 1" in me.slurm("srun", "--jobid=1", "--pty", "bash", status=255).stderr


def test_a_step_has_the_nodes_numbers_for_its_gpus(me):
    me.submit_gated("-G", 1)
    # The first line imitates the device filter, under which CUDA counts the job's GPUs from 0.
    assert me.output_of("""export GPOOL_CUDA_DEVICES=0
        srun printenv SLURM_JOB_GPUS SLURM_STEP_GPUS CUDA_VISIBLE_DEVICES
        srun --gpus-per-task=1 srun printenv SLURM_STEP_GPUS""", "-G", 1).split() == list("1101")
    assert me.slurm("srun", "-G", 1, "printenv", "SLURM_STEP_GPUS").stdout == "1\n"


def test_input_goes_to_all_ranks_or_as_input_says(grid, me):
    (grid.work / "in0").write_text("a\n")
    (grid.work / "in1").write_text("a\nb\n")
    for options, counts in [([], "3 3"), (["-i", "all"], "3 3"), (["-i", 1], "0 3"),
                            (["-i", "none"], "0 0"), (["-i", "in1"], "2 2"),
                            (["-i", "in%t"], "1 2")]:
        out = me.slurm("srun", "-n", 2, "-l", *options, "wc", "-l", stdin="1\n2\n3\n").stdout
        assert [line[3:] for line in sorted(out.splitlines())] == counts.split(), options
    assert me.output_of("""
        seq 3000000 > all; srun cmp - all < all && cat all | srun cmp - all && echo same
        cat all | srun sh -c 'if [ $SLURM_PROCID = 0 ]; then wc -l; touch counted
            else until [ -e counted ]; do sleep 0.05; done; fi'
        yes | srun head -1; srun -i 2 true 2>&1 | grep -o 'no rank 2'
        srun -l echo lost > /dev/full 2>&1 || echo failed
        """, "-n", 2).splitlines() == ["same", "3000000", "y", "y", "no rank 2", "failed"]


def test_ranks_that_use_pmi_are_stopped_and_other_steps_and_jobs_get_no_pmi_address(grid, me):
    (grid.work / "init").write_text('exec 3<> /dev/tcp/${PMI_PORT/:/\\/}; read <&3; echo alone')
    lines = me.output_of("""
        srun bash init; echo status $?
        for way in --mpi=none -n1; do srun $way printenv PMI_PORT PMIX_SERVER_URI41; done 2> log
        srun sh -c 'srun -n 1 printenv PMI_PORT; [ $SLURM_PROCID = 1 ] ||
            sbatch --wrap "env | grep ^PMI" > /dev/null' 2> log
        """, "-n", 2).splitlines()
    assert "'mpirun -n 2'" in lines[0] and lines[1:] == ["status 1"]
    assert me.ended(2)["exit_code"] == 1


def test_mpirun_is_told_to_start_its_ranks_itself_unless_the_user_says_otherwise(me):
    names = "HYDRA_BOOTSTRAP", "OMPI_MCA_rmaps_base_oversubscribe"
    assert me.run("run", "printenv", *names, env={names[1]: "0"}).stdout.split() == ["fork", "0"]
