"""What `gpool submit` and sbatch make of a script's #SBATCH lines."""

import json

import pytest

from grid import ROOT, User

BASE = "#SBATCH -J base --gres=gpu:2 -t 10"
# Slurm's fifty commonest options. Each either changes the request or prints a note.
HONOURED = {
    "--time=1:30:00": {"time_limit_s": 5400}, "--gres gpu:L40:1": {"gpus": 1, "gpu_model": "L40"},
    "--job-name x": {"name": "x"}, "--output=o": {"output": "o"}, "--out=o": {"output": "o"},
    "--error=e": {"error": "e"}, "--err e": {"error": "e"},
    "--partition=red,brown": {"partition": "red,brown"}, "--cpus-per-task=3": {"cpus": 3},
    "--mem=1.5G": {"mem_mib": 1536}, "--ntasks=4": {"cpus": 4}, "-A lab": {"account": "lab"},
    "--ntasks-per-node=2 -c 3": {"cpus": 6}, "--tasks-per-node=2": {"cpus": 2},
    "--array=1-3": {"array": [1, 2, 3]}, "--qos=long": {"qos": "long"}, "--gpus=2": {"gpus": 2},
    "--constrain='a100|v100'": {"constraint": "a100|v100"},
    "--mem-per-cpu=50Gb -c 2": {"mem_mib": 102400}, "--gpus-per-node=a100:2": {"gpu_model": "a100"},
    "--exclusive": {"exclusive": True}, "--nodelist=gpu1": {"nodes": "gpu1"},
    "--chdir=/usr": {"directory": "/usr"}, "--workdir=/usr": {"directory": "/usr"},
    "--exclude='dgx-[2,5],amd-[01-02]'": {"excluded_nodes": "dgx-[2,5],amd-[01-02]"},
    "--gpus-per-task=1": {"gpus": 2, "cpus": 2}, "--cpus-per-gpu=4": {"cpus": 8},
    "--mem-per-gpu=1G": {"mem_mib": 2048}, "--requeue": {"requeue": True},
    "--requeue --no-requeue": {"requeue": False}, "--comment='a b'": {"comment": "a b"},
    "--mincpus=5": {"cpus": 5}, "--nodes=1": {"gpus": 2},
    "--gres=gpu:1,gpumem:32G": {"gpu_mem_mib": 32768},
}
NOTED = ["--hint=nomultithread", "--reservation=course", "--ntasks-per-socket=1", "--tmp=10G",
         "--gres-flags=enforce-binding", "--distribution=block:block", "--gpu-bind=closest",
         "--clusters=old", "--get-user-env", "--threads-per-core=1", "--wckey=submitit",
         "--mail-user=me@example.org", "--gres=gpu:1,nvme:100", "--cpus-per-gpu=2",
         "--mail-user=$USER@example.org --mail-type=START,END"]


class Reader:
    """Submits scripts with --dry-run, which needs no broker."""

    def __init__(self, grid):
        self.user, self.path = User(grid, "new"), grid.work / "job.sh"

    def run(self, text, *options, **named):
        self.path.write_bytes(text.encode())
        return self.user.run("submit", "--dry-run", *options, "job.sh", **named)

    def request(self, header, *options, **named):
        return json.loads(self.run(f"#!/bin/bash\n{header}\ntrue\n", *options, **named).stdout)

    def refusal(self, header):
        result = self.run(f"#!/bin/bash\n{header}\ntrue\n", status=None)
        assert result.returncode and not result.stdout and result.stderr.count("\n") == 1, result
        return result.stderr


@pytest.fixture
def reader(grid):
    return Reader(grid)


def test_each_common_option_is_honoured_or_gets_one_note(reader):
    for option, fields in HONOURED.items():
        result = reader.run(f"#!/bin/bash\n{BASE}\n#SBATCH {option}\ntrue\n")
        assert fields.items() <= json.loads(result.stdout).items() and not result.stderr, option
    for option in NOTED:
        said = reader.run(f"#!/bin/bash\n#SBATCH {option}\n#SBATCH {option}\ntrue\n").stderr
        assert said.count("\n") == 1 and "no effect" in said and option.split("=")[0] in said


def test_what_would_change_the_result_is_refused_with_the_reason(reader):
    for option, cause in [
        ("-N 2", "line 2: --nodes: a gpool job runs on one node"), ("--nodes=2-4", "one node"),
        ("-n 8 --ntasks-per-node=4", "one node"), ("-w gpu[1-2]", "one node"),
        ("--gres=gpu:1 --gpus=2", "one node"), ("--gres=mps:50", "whole GPUs"),
        ("--begin=16:00", "set time"), ("--gpu-bind=mask_gpu:0x3", "mask_gpu"),
        ("--mem=1G --mem-per-cpu=1G", "give one of them"), ("--gres=fpga:1", "'fpga:1'"),
        ("--gpu=1", "line 2: unknown option --gpu"), ("--tme=5", "did you mean --time"),
        ("-t 5\n#SBATCH --mem=lots", "line 3: --mem"), ("-J 'open", "line 2: a quote"),
        ("-t 5 five minutes", "line 2: 'five' is not an option"), ("--time", "needs a value"),
        ("-o $HOME/logs/%j", "variables are not expanded"),
    ]:
        assert cause in reader.refusal(f"#SBATCH {option}"), option


def test_the_command_line_overrides_the_environment_which_overrides_the_script(reader):
    header = "#GPOOL --estimate 5m\n#SBATCH -J script -t 1 --mem-per-cpu=1G -c 2 --gres=gpu:4"
    request = reader.request(header, "-J", "typed", "--mem", "3G", "-G", 1,
                             env={"SBATCH_JOB_NAME": "set", "SBATCH_TIMELIMIT": "2"})
    assert [request[name] for name in ("name", "time_limit_s", "mem_mib", "cpus", "gpus")] == [
        "typed", 120, 3072, 2, 1]
    assert request["estimate_s"] == reader.request("", "--estimate", "5m")["estimate_s"] is not None


def test_paths_lists_and_optional_values_are_read_as_intended(reader):
    request = reader.request("#SBATCH -o ~/logs/%j -D ~ --export=", env={"HOME": "/usr"})
    assert (request["output"], request["directory"]) == ("/usr/logs/%j", "/usr")
    assert reader.request("#GPOOL --fetch a", "--fetch", "b")["fetch"] == ["a", "b"]
    for options, cause in [(["--send", ".", "--exclude", "job.sh"], "--skip job.sh"),
                           (["-n", 65536, "-c", 65536], "")]:
        assert cause in reader.run("true", *options, status=2).stderr
    nice = reader.user.slurm("sbatch", "--dry-run", "--nice", "job.sh").stdout
    assert json.loads(nice)["nice"] == 100
    for words, value in (["--nice"], 100), (["--nice", "-5"], -5), (["--nice", "-H"], 100):
        nice = reader.user.slurm("sbatch", "--dry-run", "--wrap=true", *words).stdout
        assert json.loads(nice)["nice"] == value
    assert "--nice" in reader.user.refused("run", "--nice", "1.5", "true", status=2)


def test_a_script_reads_the_same_however_it_was_saved(reader):
    clean = "#!/bin/bash\n#SBATCH --job-name='a b'\n#SBATCH --mem=2G -t 5\ntrue\n"
    expected = {**json.loads(reader.run(clean).stdout), "script": None}
    for text in [clean.replace("\n", "\r\n"), "\ufeff" + clean, "\n" + clean, clean.strip(),
                 clean.partition("\n")[2], clean.replace(" -", "\u00a0-"),
                 clean.replace("--mem", "\u2013mem"), clean.replace("=2G", " = 2G"),
                 clean.replace("'a b'", "\u201ca b\u201d"),
                 clean.replace("-t 5", "-t 5 # l'heure")]:
        result = reader.run(text)
        assert {**json.loads(result.stdout), "script": None} == expected and not result.stderr, text


def test_lines_that_slurm_ignores_silently_get_a_warning(reader):
    for body, warning in [
        ("#SBTACH -G 1\ntrue", "line 2: this line is not read; did you mean #SBATCH?"),
        ("  #SBATCH -G 1\ntrue", "line 2: this directive is not read, since it is indented"),
        ("set -e\n#SBATCH -G 1",
         "line 3: this directive and any below it are not read, since line 2"),
        ("#PBS -l ngpus=1\ntrue", "#PBS and #BSUB lines are not read"),
        ("export CUDA_VISIBLE_DEVICES=0,1", "line 2: CUDA_VISIBLE_DEVICES is set by hand"),
    ]:
        result = reader.run(f"#!/bin/bash\n{body}\n")
        assert warning in result.stderr and not json.loads(result.stdout)["gpus"]
    for body in ["##SBATCH -G 1\n# SBATCH -G 1\ntrue", "cat <<EOF\n#SBATCH -G 1\nEOF",
                 "echo $CUDA_VISIBLE_DEVICES", "# CUDA_VISIBLE_DEVICES=0\ntrue"]:
        assert reader.run(f"#!/bin/bash\n{body}\n").stderr == "", body


def test_a_script_with_a_bom_and_crlf_runs_as_it_was_when_submitted(grid, me):
    path = grid.work / "job.sh"
    path.write_bytes(
        "\ufeff#SBATCH -o new/%j/log -H\r\n[[ 1 ]] && echo \"$@\"\r\nnvidia-smj\r\n".encode())
    job = me.submit("job.sh", "one", "--two")
    path.write_text("echo edited\n")
    me.run("release", job)
    assert "a command was not found on node gpu1" in me.ended(job)["reason"]
    assert (grid.work / f"new/{job}/log").read_text().startswith("one --two\n")
    assert "no job 99999" in me.refused("submit", "-d", "afterok:99999", "job.sh")


def test_the_example_script_is_read_without_a_warning(reader):
    result = reader.run((ROOT / "examples/train.sbatch").read_text())
    assert json.loads(result.stdout)["gpus"] == 2 and result.stderr == ""


def test_old_names_get_their_meaning_from_aliases(grid):
    me = grid.start_broker("[qos normal]\n[qos slow]\nmax_time = 2h\n"
                           "[alias partition]\nampere = a100\ngpu = any\n[alias qos]\nlong = slow\n"
                           "[alias feature]\nada = l40\nbigmem = two\nintel = any")
    for name, model in ("one", "a100"), ("two", "a100"), ("three", "l40"):
        grid.add_worker(name, "--gpus", f"{model}:1", "--cpus", 4)

    def node_for(options):
        return me.ended(me.sbatch(f"#SBATCH --gres=gpu:1 {options}\ntrue"))["node"]

    assert node_for("-p ampere -x two") == "one" and node_for("-p gpu -w three") == "three"
    assert node_for("-C ada") == "three" and node_for("-C 'a100&bigmem&intel'") == "two"
    assert node_for("-C 'v100|L40'") == "three"
    assert me.ended(me.sbatch("true", "--qos=long"))["qos"] == "slow"
    for option in "--partition=volta", "--constraint=volta", "--qos=volta", "--nodelist=volta":
        assert "volta" in me.slurm("sbatch", option, "--wrap=true", status=1).stderr
    assert "ampere" in me.run("rules").stdout
    grid.rules.write_text("[alias qos]\nlong = absent\n")
    assert "there is no [qos absent]" in me.refused("admin", "reload")


def test_a_grid_without_accounts_qos_or_a_hook_says_so_and_runs_the_job(me):
    result = me.slurm("sbatch", "-W", "-A", "old", "-q", "old", "--mail-type=END", "--wrap=true")
    assert [line.split()[2] for line in result.stderr.splitlines()] == [
        "--qos", "--account", "--mail-type"]


def test_an_exclusive_job_has_its_node_to_itself(grid, me):
    small = me.submit_gated()
    whole = me.submit_gated("--exclusive", "-G", 1)
    me.reach(small, "RUNNING")
    assert me.show(whole)["state"] == "PENDING"
    grid.finish(small)
    assert me.reach(whole, "RUNNING")["cpus"] == 8
    assert me.show(me.submit_gated())["state"] == "PENDING"
