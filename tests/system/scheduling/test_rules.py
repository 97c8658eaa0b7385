"""Partitions, QoS and the file that sets them."""

import re

import pytest

from grid import ROOT, until

UNIVERSITY = (ROOT / "examples/university.ini").read_text()
NODES = {"gpu1": ("NVIDIA A800-SXM4-80GB:8:80G", 128, "1031500M"),
         "gpu6": ("NVIDIA GeForce RTX 4090:8:24G", 64, "503G"),
         "gpu9": ("NVIDIA L40:8:48G", 144, "1007G")}


def start(grid, config, *nodes):
    me = grid.start_broker(config)
    for name in nodes:
        gpus, cpus, mem = NODES[name]
        grid.add_worker(name, "--gpus", gpus, "--cpus", cpus, "--mem", mem)
    return me


def test_the_university_has_the_rules_of_its_table(grid):
    rules = start(grid, UNIVERSITY).json("rules")
    assert [(each["name"], each["cpus_per_gpu"], each["mem_per_gpu_mib"] // 1024, each["price"],
             each["min_gpus"]) for each in rules["partitions"]] == [
        ("A800", 16, 128, "2.000", 1), ("RTX4090", 8, 64, "0.500", 0),
        ("L40", 18, 128, "1.000", 0), ("A100", 16, 128, "2.000", 1)]
    assert re.search(r"normal \(default\) +0 +3 +4 ", grid.operator.run("rules").stdout)


def test_three_jobs_run_a_fourth_waits_and_a_fifth_is_refused(grid):
    me = start(grid, UNIVERSITY, "gpu1")
    jobs = [me.submit_gated("-G", 1) for _ in range(4)]
    assert [(job["state"], job["reason"]) for job in me.json("queue")] == \
        [("RUNNING", None)] * 3 + [("PENDING", "QOSMaxJobsPerUserLimit")]
    assert "4 jobs running plus waiting (3 running); you have 3 running and 1 waiting" in \
        me.refused("submit", "-G", 1, "--", "true")
    assert "allows each user 3 running jobs" in me.run("why", jobs[3]).stdout

    bob = grid.add_user("bob")
    assert "this adds 5" in bob.refused("submit", "-G", 1, "--array", "1-5", "--", "true")
    bob.run("run", "-G", 5, "--", "true")
    grid.broker.kill()
    grid.broker.start()
    assert "3 running and 1 waiting" in me.refused("submit", "-G", 1, "--", "true")
    grid.finish(jobs[0])
    me.reach(jobs[3], "RUNNING")


def test_eight_default_jobs_fit_on_a_node_with_a_little_under_a_terabyte(grid):
    me = start(grid, UNIVERSITY.partition("[qos")[0] + "[qos normal]", "gpu1")
    me.submit_gated("-G", 1, "--array", "1-8")
    assert [(job["state"], job["partition"], job["cpus"], job["mem_mib"])
            for job in me.json("queue")] == [("RUNNING", "A800", 16, 1031500 // 8)] * 8


def test_a_job_without_gpus_keeps_off_partitions_that_demand_one(grid):
    me = start(grid, UNIVERSITY, "gpu1")
    for options in [], ["-p", "a800"]:
        assert "A800 takes only jobs of at least 1 GPU" in me.refused("run", *options, "--", "true")
    grid.add_worker("gpu9", "--gpus", "l40:8", "--cpus", 144)
    assert me.ended(me.submit("--", "true"))["partition"] == "L40"
    assert "are A800, RTX4090, L40, A100" in me.refused("run", "-p", "big", "--", "true")


def test_partitions_by_node_list_with_default_and_longest_time(grid):
    me = start(grid, """
        [partition debug]
        nodes = gpu[1,6]
        default_time = 1s
        max_time = 1h
        [partition long]
        nodes = gpu9""", *NODES)
    shown = me.ended(me.submit_gated("-p", "debug", "-G", "rtx4090:1"))
    assert (shown["state"], shown["node"], shown["time_limit_s"]) == ("TIMEOUT", "gpu6", 1)
    assert "jobs of up to 1:00:00, and this one asks for 2:00:00" in \
        me.refused("submit", "-p", "debug", "-t", "2h", "--", "true")
    for options in [], ["-p", "debug,long"]:
        assert me.ended(me.submit(*options, "-G", 1, "-t", "2h", "--", "true"))["node"] == "gpu9"


def test_a_qos_limits_gpus_and_time_and_who_may_use_it(grid):
    me = start(grid, """
        [group vision]
        members = alice
        [qos small]
        users = vision
        max_gpus_per_user = 3
        max_gpus_per_job = 2
        max_time = 2h""", "gpu1")
    alice = grid.add_user("alice")
    assert "QoS small is only for vision" in me.refused("run", "--qos", "small", "--", "true")
    for options, words in [("-q small -G 3", "allows 2 GPUs for each job"),
                           ("-q small -t 3h", "allows jobs of up to 2:00:00"),
                           ("-q gold", "no QoS 'gold'; the site has small")]:
        assert words in alice.refused("submit", *options.split(), "--", "true")
    jobs = [alice.show(alice.submit_gated("-q", "SMALL", "-G", gpus)) for gpus in (2, 2, 1)]
    assert [job["reason"] for job in jobs] == [None, "QOSMaxGRESPerUser", None]
    assert (jobs[0]["qos"], jobs[0]["time_limit_s"]) == ("small", 7200)
    # No node is held for a job that a limit stops.
    me.run("run", "-G", 5, "--", "true")


def test_a_reload_leaves_running_jobs_alone_and_a_bad_file_changes_nothing(grid):
    me = start(grid, "[qos normal]\nmax_running_per_user = 1", "gpu1")
    first, second, third = (me.submit_gated("-G", 1, "-t", "2h") for _ in range(3))
    pid = grid.pid_of(first)
    grid.rules.write_text("[qos normal]\nmax_running_per_user = 9\nmax_tme = 1h\n")
    refusal = me.refused("admin", "reload")
    assert "line 3: max_tme: unknown key; did you mean 'max_time'?" in refusal
    assert "old rules stay" in refusal and me.show(second)["state"] == "PENDING"

    grid.reload("[qos normal]\nmax_running_per_user = 2")
    me.reach(second, "RUNNING")
    grid.reload("heartbeat = 1s\n[partition a800]\nmax_time = 1s")
    until(lambda: me.node("gpu1")["state"] == "up", "the worker to come back")
    assert "changed since it was submitted: partition a800" in me.run("why", third).stdout
    assert (grid.pid_of(first), me.show(first)["time_limit_s"]) == (pid, 7200)
    grid.reload("")
    grid.finish(first, second, third)
    me.run("wait", "--all")
    assert "operators only" in grid.add_user("bob").refused("admin", "reload")


@pytest.mark.parametrize("change", [
    lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    lambda text: re.sub(r"(?m)^(\[\w+|\w+ =)", lambda found: found[0].upper(), text),
    lambda text: re.sub(r"(?m)= (\S+).*$", r'= "\1"  # as agreed', text),
    lambda text: re.sub(r"(?m)^(\w+) = (\d+)G", "\t\\1=\\2 GB", text).rstrip(),
], ids=["windows", "capitals", "quotes and comments", "blanks"])
def test_the_file_reads_the_same_however_it_was_typed(grid, change):
    me = start(grid, UNIVERSITY)
    clean = me.json("rules")
    grid.reload("")
    assert me.json("rules") != clean and change(UNIVERSITY) != UNIVERSITY
    grid.rules.write_bytes(change(UNIVERSITY).encode())
    me.run("admin", "reload")
    assert me.json("rules") == clean


def test_prices_are_told_beforehand_and_max_price_avoids_costly_partitions(grid):
    me = start(grid, UNIVERSITY, *NODES)
    asked = "--partition L40 --cpus 64 --gpus 0 --elapsed 3-00:00:03".split()
    assert me.json("cost", *asked).items() >= {"cost": "288.003", "currency": "CNY"}.items()
    assert me.run("cost", "-G", 2, "-t", "10h").stdout == "10.000 to 40.000 CNY\n"
    assert me.run("cost", "-G", "a100:1", "-c", 17).stdout == "4.000 CNY\n"

    told = me.run("submit", "-G", 2, "-t", "90", "--", "true")
    assert "1.000 to 4.000 CNY an hour" in told.stderr and "at most 6.000 CNY" in told.stderr
    assert me.ended(int(told.stdout))["partition"] == "A800"
    assert me.ended(me.submit("-G", 1, "--max-price", "1", "--", "true"))["partition"] != "A800"
    me.submit_gated("-G", "rtx4090:8")
    cheap = me.json("submit", "-G", 1, "--max-price", "0.99", "--", "true")
    assert cheap["price"]["most_per_hour"] == "0.500" and me.show(cheap["id"])["state"] == "PENDING"
    assert "costs 0.500 for each GPU-hour, which is above --max-price 0.100" in \
        me.refused("run", "-G", 1, "--max-price=.1", "--", "true")
    assert "no node that this job can use has 9 GPUs" in me.run("cost", "-G", 9).stderr


def test_a_waiting_job_does_not_slip_into_another_qos_or_account(grid):
    rules = "[qos short]\nmax_time = 1h\n[group lab]\nmembers = alice"
    start(grid, rules, "gpu1")
    alice = grid.add_user("alice")
    jobs = [alice.submit("--hold", *named, "--", "true") for named in (["-qshort"], ["-Alab"])]
    grid.reload("")
    alice.run("release", *jobs)
    for job, words in zip(jobs, ["no QoS 'short'", "cannot charge the account 'lab'"]):
        assert alice.show(job)["reason"] == "PartitionConfig"
        assert words in alice.run("why", job).stdout
    grid.reload(rules)
    alice.run("wait", *jobs)


def test_likely_mistakes_are_warned_of_or_read_as_meant(grid):
    me = start(grid, "", "gpu1", "gpu9")
    grid.add_worker("cpu1", "--gpus", "none")
    for text, words in [
        ("[partition gpu]\nprice = 2", "(NVIDIA A800-SXM4-80GB) that is in no partition"),
        ("[partition x]\nnodes = all\n[partition c]\nnodes = cpu1\nprice = 1", "charges nothing"),
        ("[qos gold]\npriority = 1", "no default_qos"),
    ]:
        grid.rules.write_text(text)
        assert words in me.run("admin", "reload").stderr and words in me.run("rules").stderr
    grid.rules.write_text('[partition gpu]\ngpu_model = \u201cA800\u201d\ngpu_model = L40\n'
                          'nodes = "gpu1", "gpu9"\n[qos default]\nusers = all\nmax_time = 1h',
                          encoding="utf-8")
    assert me.run("admin", "reload").stderr == "" and me.json("rules")["partitions"][0]["gpus"] == \
        16
    assert me.ended(me.submit("-G", 1, "--", "true"))["time_limit_s"] == 3600
    assert "no partition 'L4O'" in me.refused("submit", "-p", "gpu,L4O", "--", "true")
