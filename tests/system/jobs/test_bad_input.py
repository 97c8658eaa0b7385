"""Bad input gets one clear line with the cause and the remedy, and nothing hangs."""

import signal
import subprocess

import pytest

from grid import BUILD, User


@pytest.mark.parametrize("args, status, words", [
    ("submit --bogus -- true", 2, ["unknown option --bogus", "gpool submit --help"]),
    ("submit --gpu-men=4G -- true", 2, ["did you mean --gpu-mem"]),
    ("submit --mem=banana -- true", 2, ["--mem", "'banana' is not a size", "16G"]),
    ("submit -t soon -- true", 2, ["--time", "not a duration", "2h30m"]),
    ("submit -G 0.5 -- true", 2, ["whole GPUs"]),
    ("submit -N 2 -- true", 2, ["one node"]),
    ("submit --array 0-999999999 -- true", 2, ["at most 250000"]),
    ("submit --send data -- true", 1, ["--send", "there is no data here"]),
    ("submit --send ../data -- true", 1, ["'../data' is not inside this directory"]),
    ("submit --fetch /etc/passwd -- true", 2, ["--fetch", "not inside the job's directory"]),
    ("submit --send . -D /tmp -- true", 2, ["takes no -D"]),
    ("submit --env NO_SUCH_VARIABLE -- true", 2, ["--env", "is not set here"]),
    ("submit --pty -- true", 2, ["--pty is for 'gpool run'"]),
    ("admin lend b --hours 25-3", 2, ["'25-3' is not understood", "20:00-08:00"]),
    ("forward 1 http", 2, ["PORT"]),
    ("submit --dependency afterok: -- true", 2, ["--dependency", "shell variable empty"]),
    ("submit -d afterall:1 -- true", 2, ["'afterall' is not a kind", "afterok"]),
    ("submit --array 1-9%x -- true", 2, ["--array", "0-99%8"]),
    ("submit --signal USR9@5 -- true", 2, ["'USR9' is not a signal"]),
    ("submit --deadline 2027-02-30 -- true", 2, ["not a date"]),
    ("submit --max-price 1,5 -- true", 2, ["not an amount", "0.50"]),
    ("usage --by colour", 2, ["'colour' is not available", "month"]),
    ("admin reserve x --nodes a --duration 1h", 2, ["--users or --maintenance"]),
    ("admin priority 1 high", 2, ["not a whole number"]),
    ("submit --mem", 2, ["--mem needs a value"]),
    ("submit", 2, ["name a script"]),
    ("submit missing.sh", 1, ["missing.sh", "No such file", "put -- before a command"]),
    ("submit /bin/true", 1, ["not plain text", "put -- before a command"]),
    ("submit /dev/zero", 1, ["larger than the limit"]),
    ("submit /dev/null", 1, ["is empty"]),
    ("submit --batch /dev/null", 1, ["has no jobs"]),
    ("submit -- true", 1, ["no broker", "gpool up", "gpool join"]),
    ("qeue", 2, ["did you mean 'queue'"]),
    ("cancel abc", 2, ["not a job id"]),
    ("wait", 2, ["job ids, or --all"]),
    ("join nonsense", 1, ["not a token"]),
    ("join gpool1-AAAA", 1, ["damaged or cut short"]),
    ("up --gpus a100", 2, ["MODEL:N"]),
    ("up --listen 7717", 2, ["HOST:PORT"]),
    ("up --config missing.ini", 1, ["missing.ini", "No such file"]),
    ("admin invite user ../x", 2, ["cannot be a name"]),
])
def test_without_a_grid(grid, args, status, words):
    line = User(grid, "new").refused(*args.split(), status=status)
    assert all(word in line for word in words), line


def test_a_broker_that_is_gone_or_hangs(grid, me):
    grid.broker.process.send_signal(signal.SIGSTOP)
    try:
        assert f"{grid.address}: it does not answer" in me.refused("queue")
    finally:
        grid.broker.kill()
    line = me.refused("submit", "--", "true")
    assert f"cannot reach the broker at {grid.address}" in line and "gpool up" in line


def test_what_no_node_could_hold_is_refused_with_the_largest_that_would_fit(grid, me):
    grid.add_worker("gpu2", "--gpus", "l40:4:48G", "--cpus", "16", "--mem", "32G").stop()
    for options, words in [
        ("-G 5", "the closest is gpu2, with 4 GPUs (l40), 16 cores and 32G of memory"),
        ("-G a100:3", "2 GPUs (a100), 8 cores and 64G"),
        ("-c 17", "16 cores"),
        ("--mem 65G", "gpu1, with 8 cores and 64G of memory"),
        ("-G 4 --mem 64G", "no node that this job can use has 4 GPUs and 64G of memory"),
        ("-G h100:1", "a100 (80G), l40 (48G)"),
        ("--gpu-mem 81G", "with 81G of memory"),
        ("--site mars", "no site 'mars'"),
    ]:
        assert words in me.refused("submit", *options.split(), "--", "true")
    assert me.json("queue", "--all") == []
    assert me.show(me.submit("-G", 4, "--", "true"))["reason"] == "ReqNodeNotAvail"


@pytest.mark.parametrize("line, words", [
    ("--mem=banana -- true", "line 3: --mem"),
    ("-G 1 true", "line 3: write [OPTIONS] -- COMMAND"),
    ("-- echo 'open", "line 3: a ' is not closed"),
    ("-- echo a > b", "line 3: no shell"),
    ("-G 3 -- true", "job 2 of the batch: no node"),
])
def test_one_bad_line_refuses_the_whole_batch(me, line, words):
    assert words in me.refused("submit", "--batch", "-", stdin=f"-- true\n\n{line}\n-- true\n")
    assert me.json("queue", "--all") == []


def test_jobs_that_do_not_exist(me):
    job = me.submit("--array", "2,4", "--", "true")
    for command in "show", "logs", "cancel", "wait", "hold":
        assert "there is no job 99" in me.refused(command, 99)
    assert "has no task 3" in me.refused("show", f"{job}_3")


@pytest.mark.parametrize("text, words", [
    ("[grid]\n\npatiense = 1h\n", "line 3: patiense: unknown key; did you mean 'patience'?"),
    ("[grid]\nbackfill = maybe\n", "line 2: backfill: 'maybe' is not available; write easy,"),
    ("[grid]\nnonsense\n", "line 2: write 'key = value'"),
    ("[qos normal]\nmax_runing_per_user = 3\n", "did you mean 'max_running_per_user'?"),
    ("\n[partiton a100]\n", "line 2: unknown section 'partiton'; did you mean 'partition'?"),
    ("[partition a] price = 2\n", "line 1: put what follows the heading on a line of its own"),
    ("[partition a]\nmax_time = 1h\ndefault_time = 2h\n[partition b]\ndefault_time = 1h\n",
     "line 3: default_time: the default_time of partition a is longer"),
    ("[qos a]\nprice = 2\n", "line 2: price: that key belongs in a [partition] section"),
    ("[partition a]\nprice = 2,50\n", "line 2: price: '2,50' is not an amount"),
    ("[partition a]\nnodes = gpu[5-1]\n", "line 2: nodes: 'gpu[5-1]' is not understood"),
    ("[grid]\ndefault_qos = gold\n[qos a]\n", "line 2: default_qos: there is no [qos gold]"),
    ("[speed]\nl40 = fast\n", "line 2: l40: 'fast' is not a speed"),
])
def test_a_bad_configuration_names_its_line(grid, text, words):
    result = subprocess.run([BUILD / "gpool-broker", "--state", grid.folder / "b", "--config", "-"],
                            input=text, capture_output=True, text=True, env=grid.env)
    assert result.returncode == 1 and words in result.stderr


def test_every_command_has_help_with_an_example(grid):
    user = User(grid, "new")

    def listed(*menu):
        text = user.run(*menu, "--help").stdout.partition("Example:")[0]
        return [" ".join([*menu, line.split()[0]]) for line in text.splitlines()
                if line.startswith("  ")]

    names = listed() + listed("admin")
    assert {"up", "balance", "admin invite", "admin backup"} < set(names)
    for name in names:
        assert f"gpool {name}" in user.run(*name.split(), "--help").stdout.partition("Example:")[2]
