"""sbatch, squeue, scancel, sinfo, sacct, scontrol and sacctmgr print and exit as Slurm's do."""

import os
import re
import subprocess

from grid import ACCOUNT, until

FRONT_ENDS = ["sacct", "sacctmgr", "sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun"]


def lines(user, *command, **options):
    return user.slurm(*command, **options).stdout.splitlines()


def test_front_ends_are_installed_apart_and_name_an_unsupported_flag(me, installed):
    folder = me.run("slurm-path", program=installed / "gpool").stdout.strip()
    assert sorted(os.listdir(folder)) == FRONT_ENDS and not (installed / "sbatch").exists()
    assert os.path.exists(f"{folder}/../job-prelude.bash")
    for name in FRONT_ENDS:
        assert "unknown option --federation" in me.refused(
            "--federation", program=f"{folder}/{name}",
            status=255 if name in ("sbatch", "srun") else 1)
        assert "Example:" in me.slurm(name, "--help").stdout
    for command, cause in [("squeue -o %W", "%W"), ("sacct -o JobID,MaxPages", "MaxPages"),
                           ("scontrol update JobId=1", "update"), ("sacctmgr add user x", "add"),
                           ("squeue -t busy", "busy"), ("sinfo -O Weight", "Weight")]:
        assert cause in me.slurm(*command.split(), status=1).stderr


def test_sbatch_prints_and_exits_as_slurms(grid, me):
    (grid.work / "job.sh").write_text(
        "#!/bin/sh\n#SBATCH --hint=x\necho $SLURM_JOB_NAME $1; exit 3\n")
    result = me.slurm("sbatch", "-W", "job.sh", "--time", status=3, stderr=subprocess.STDOUT)
    # Snakemake takes the last word, and dask the first number.
    assert result.stdout.endswith("\nSubmitted batch job 1\n")
    assert lines(me, "sbatch", "-W", "--parsable", "-a", "4-5",
                 "--wrap", "echo $SLURM_JOB_NAME") == ["2"]
    assert me.output_of("echo $SLURM_JOB_NAME") == "sbatch\n"
    assert {path.name: path.read_text().split("\n")[0] for path in grid.work.glob("*.out")} == {
        "slurm-1.out": "job.sh --time", "slurm-2_4.out": "wrap", "slurm-2_5.out": "wrap",
        "slurm-4.out": "sbatch"}
    assert lines(me, "sbatch", "--test-only", "job.sh") == []
    assert len(me.json("queue", "--all")) == 4
    for status, options, script in [
        (255, ["-t", "soon"], "true"), (255, [], "#SBATCH --mem=4X\ntrue"),
        (255, ["--wrap=true", "job.sh"], ""), (1, [], ""), (1, [], "a\0b"), (1, ["absent.sh"], ""),
        (1, ["--gres=gpu:5"], "true"),
    ]:
        assert lines(me, "sbatch", *options, stdin=script, status=status) == []


def test_squeue_lists_waiting_jobs_first_and_folds_arrays(grid, me):
    header = "             JOBID PARTITION     NAME     USER ST       TIME  NODES NODELIST(REASON)"
    assert lines(me, "squeue") == [header]
    ann = grid.add_user("ann")
    ann.reach(ann.submit_gated("-G", 1, "-J", "a-long-name", "-a", "0-5,9%1", "-t", 90), "RUNNING")
    held = me.sbatch("true", "-H", "-J", "中文名字很长\x1b[31m")
    listed = lines(me, "squeue")
    assert listed[:3] == [
        header,
        "       1_[1-5,9%1]       all a-long-n      ann PD       0:00      1 (JobArrayTaskLimit)",
        f"                 8       all 中文名字 {me.name[:8]:>8} PD       0:00      1 (JobHeldUser)"]
    assert re.fullmatch(r" +1_0      a100 a-long-n      ann  R       0:\d\d      1 gpu1", listed[3])
    for options, expected in [
        ("-r -j 1_2,1_9 -o %i", ["1_2", "1_9"]), ("-t R -o %i:%A:%F:%K:%l", ["1_0:1:1:0:1:30:00"]),
        ("--me -o %i", ["8"]), ("-u ann -t pd,running -S -t -o %T", ["RUNNING", "PENDING"]),
        ("-p a100 -w gpu1 -o %b", ["gres:gpu:1"]), ("-n absent", []), ("-j 7 -o %i", ["1_9"]),
        ("-j 8 -o %j", ["中文名字很长\\x1b[31m"]), ("-j 8 -O JobID:4,State:.9|", ["8     PENDING|"]),
    ]:
        assert lines(me, "squeue", "-h", *options.split()) == expected, options
    assert lines(ann, "squeue", "-h", "-u", ACCOUNT, "-t", "R", "-o", "%u") == ["ann"]
    assert lines(ann, "squeue", "-h", "-j", held, "-o", "%Z") == ["(null)"]
    me.slurm("scancel", held)
    assert lines(me, "squeue", "-j", held) == [header]
    assert lines(me, "squeue", "--noheader", "-o", "%i %t", "-t", "all", "-u", me.name) == ["8 CA"]
    assert "Invalid job id specified" in me.slurm("squeue", "-j", 99, status=1).stderr


def test_scancel_ends_what_is_named_and_is_silent(grid, me):
    ann = grid.add_user("ann")
    array = ann.sbatch("true", "-H", "-a", "0-5")
    named, other = (user.sbatch("true", "-H", "-J", "same name") for user in (me, ann))

    def left():
        return lines(me, "squeue", "-h", "-o", "%i")

    result = ann.slurm("scancel", f"{array}_0", f"{array}_[2,4-5]", 999)
    assert (result.stdout, result.stderr, left()) == ("", "", ["1_[1,3]", "7", "8"])
    assert "belongs to" in ann.slurm("scancel", named, status=1).stderr
    me.slurm("scancel", "-n", "same name")
    assert left() == ["1_[1,3]", str(other)]
    assert ann.slurm("scancel", array, array).stderr == "" and left() == [str(other)]
    me.slurm("scancel", "-u", "ann", "-t", "PENDING")
    assert left() == []
    ann.slurm("scancel", f"{ann.sbatch('true', '-H', '-a', '1-3')}_2")
    ann.slurm("scancel", "--me")
    assert left() == []
    for arguments in [], ["abc"], [""], ["--signal=NOPE", "1"]:
        me.slurm("scancel", *arguments, status=1)


def test_sacct_and_sacctmgr_answer_what_clients_ask(grid, me):
    ann = grid.add_user("ann")
    for script in "exit 3", "kill -9 $$":
        ann.ended(ann.sbatch(script, "-J", "a|b-and-much-more", "--mem=2G", "-t", "1-0"))
    ann.sbatch("true", "-H", "-a", "4-9%2")
    ann.slurm("scancel", "3_6")
    assert lines(ann, "sacct", "-o", "JobID,State,NodeList", "--parsable2", "-j", 1, "-j", 3) == [
        "JobID|State|NodeList", "1|FAILED|gpu1", "3_[4-5,7-9%2]|PENDING|None assigned",
        "3_6|CANCELLED|None assigned"]
    assert lines(ann, "sacct", "-s", "F", "-S", "now-1hour") == [
        "JobID           JobName  Partition    Account  AllocCPUS      State ExitCode ",
        "------------ ---------- ---------- ---------- ---------- ---------- -------- ",
        "1            a|b-and-m+        all        ann          1     FAILED      3:0 ",
        "2            a|b-and-m+        all        ann          1     FAILED      0:9 "]
    assert lines(me, "sacct", "-npj", 1, "--format=jobidraw,jobname,reqmem,timel") == [
        "1|a\\x7cb-and-much-more|2G|1-00:00:00|"]
    assert lines(me, "sacct", "-n") == lines(ann, "sacct", "-n", "-S", "tomorrow", "-s", "F") == []
    assert lines(ann, "sacct", "-nu", ACCOUNT, "-o", "Account%20")[0] == f"{'ann':>20} "
    grid.reload("[group vision]\nmembers = ann")
    assert lines(ann, "sacctmgr", "-n", "-s", "list", "user", ACCOUNT, "format=account%20") == [
        f"{'vision':>20} ", f"{'ann':>20} "]


def test_sinfo_groups_nodes_by_partition_and_state(grid, me):
    grid.add_worker("gpu2", "--gpus", "NVIDIA RTX 4090:1", "--cpus", 4)
    assert lines(me, "sinfo") == ["PARTITION AVAIL  TIMELIMIT  NODES  STATE NODELIST",
                                  "all*         up   infinite      2   idle gpu1,gpu2",
                                  "a100         up   infinite      1   idle gpu1",
                                  "rtx-4090     up   infinite      1   idle gpu2"]
    me.reach(me.submit_gated("-G", 1, "-p", "a100", "-c", 2), "RUNNING")
    assert me.ended(me.sbatch("true", "-p", "rtx-4090", "-G", 1))["node"] == "gpu2"
    me.run("admin", "drain", "gpu2")
    assert lines(me, "sinfo", "-h", "-o", "%n %t %G %C") == [
        "gpu1 mix gpu:a100:2 2/6/0/8", "gpu2 drain gpu:rtx-4090:1 0/0/4/4"]
    assert lines(me, "sinfo", "-hR", "-o", "%N") == ["gpu2"]
    grid.reload("[partition big]\ngpu_model = a100\nmax_time = 2-0")
    assert lines(me, "sinfo", "-o", "%P %l") == [
        "PARTITION TIMELIMIT", "all* infinite", "big 2-00:00:00"]
    assert "MaxTime=2-00:00:00" in me.slurm("scontrol", "show", "partition", "big").stdout
    assert "CPUAlloc=2 CPUTot=8" in me.slurm("scontrol", "show", "node", "gpu1").stdout


def test_scontrol_shows_holds_and_releases(grid, me):
    first = me.submit_gated()
    job = me.sbatch("exit 3", "-d", f"afterany:{first}", "-n", 2, "-o", "o-%j", "--comment=hi")
    me.slurm("scontrol", "hold", job)
    shown = me.slurm("scontrol", "show", "job", job).stdout
    assert shown.startswith("JobId=2 JobName=sbatch\n   UserId=") and shown.endswith("\n\n")
    assert {"JobState=PENDING", "Reason=JobHeldUser", "Dependency=afterany:1", "NumTasks=2",
            f"StdOut={grid.work}/o-2", "Comment=hi"} <= set(shown.split())
    grid.finish(first)
    me.slurm("scontrol", "release", f"JobId={job}")
    until(lambda: "ExitCode=3:0" in me.slurm("scontrol", "show", "jobid", "-dd", job).stdout,
          "its end")
    assert len(lines(me, "scontrol", "-o", "show", "jobs")) == 2
    assert "Invalid job id specified" in me.slurm("scontrol", "show", "job", 99, status=1).stderr
    assert lines(me, "scontrol", "show", "hostnames", "a,n[08-10,3]x") == [
        "a", "n08x", "n09x", "n10x", "n3x"]
    assert "at most" in me.slurm("scontrol", "show", "hostnames", "n[1-999999999]", status=1).stderr
    assert me.slurm("scontrol", "ping").stdout.endswith("is UP\n")
