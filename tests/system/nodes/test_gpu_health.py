"""Cards that fail, drivers that hang, and processes outside the queue."""

import pytest

from driver import Card, Driver, cards
from grid import ACCOUNT, is_alive, until
from services import processes


def start(grid, gpus, config="heartbeat = 1s", **options):
    me = grid.start_broker(config)
    driver = Driver(grid, gpus, **options)
    grid.worker = grid.add_worker("gpu1", "--cpus", 64, env=driver.env)
    return me, driver


def states(me):
    return {gpu["uuid"]: gpu["state"] for gpu in me.json("gpus")}


def foreign_process(grid, name="sleep"):
    """Starts a process outside the queue, under this program name."""
    program = grid.folder / name
    program.symlink_to("/bin/sh")
    process = grid.spawn([program, "-c", "echo; read x"], stdin=-1, stdout=-1, env=grid.env)
    process.stdout.readline()
    return process


def test_a_foreign_process_is_named_left_alone_and_scheduled_around(grid):
    me, driver = start(grid, cards(2))
    colleague = foreign_process(grid, "train")
    driver.cards[0].computes = {colleague.pid: 30000}
    driver.save()
    until(lambda: states(me)["GPU-0"] == "foreign", "the process to be seen")
    assert me.json("gpus")[0]["foreign"] == [
        {"account": ACCOUNT, "pid": colleague.pid, "program": "train", "mem_mib": 30000}]
    assert f"({ACCOUNT}'s train, pid {colleague.pid}, 29.2G)" in me.run("gpus").stdout
    assert [gpu["uuid"] for gpu in me.json("gpus", "--free")] == ["GPU-1"]

    # A job that waits for the foreign GPU reserves nothing, so a later job still starts.
    both = me.submit("-G", 2, "--", "true")
    assert me.ended(me.submit("-G", 1, "--", "true"))["gpu_uuids"] == ["GPU-1"]
    assert me.show(both)["state"] == "PENDING" and is_alive(colleague.pid)

    driver.cards[0].computes = {}
    driver.save()
    me.run("wait", both)


def test_a_job_does_not_start_on_a_gpu_that_was_taken_since_the_last_sample(grid):
    me, driver = start(grid, cards(2), "heartbeat = 10m")
    driver.cards[0].computes = {foreign_process(grid).pid: 500}
    driver.save()
    shown = me.ended(me.submit("-G", 1, "--", "true"))
    assert (shown["state"], shown["gpu_uuids"], shown["attempts"]) == ("COMPLETED", ["GPU-1"], 1)


def test_memory_that_lingers_after_a_job_keeps_its_gpu_from_the_next(grid):
    me, driver = start(grid, cards(1))
    first, second = me.submit_gated("-G", 1), me.submit("-G", 1, "--", "true")
    grid.pid_of(first)
    driver.cards[0].used_mib = 40000
    driver.save()
    grid.finish(first)
    until(lambda: states(me) == {"GPU-0": "foreign"}, "the memory to be seen")
    assert me.show(second)["state"] == "PENDING"
    assert me.json("gpus")[0]["foreign"] == \
        [{"account": None, "pid": None, "program": None, "mem_mib": 40000}]
    driver.cards[0].used_mib = 400
    driver.save()
    me.run("wait", second)


def test_a_desktop_does_not_count_but_a_renderer_does(grid):
    me, driver = start(grid, cards(2))
    desktop, browser = foreign_process(grid, "Xorg"), foreign_process(grid, "firefox")
    driver.cards[0].draws = {desktop.pid: 3000, browser.pid: 300}
    driver.cards[0].computes = {foreign_process(grid, "gnome-shell").pid: 200}
    driver.cards[1].draws = {foreign_process(grid, "blender").pid: 9000}
    driver.save()
    until(lambda: me.json("gpus")[0]["used_mem_mib"] == 3500, "a sample")
    assert states(me) == {"GPU-0": "free", "GPU-1": "foreign"}


def test_small_desktop_programs_and_an_idle_mps_server_do_not_count(grid):
    app, server, client = (foreign_process(grid, name).pid
                           for name in ("nautilus", "nvidia-cuda-mps-server", "train"))
    uses = {
        "GPU-desktop": ("free", dict(computes={app: 60}, draws={app: 60})),
        "GPU-simulator": ("foreign", dict(computes={client: 5000}, draws={client: 5000})),
        "GPU-small-job": ("foreign", dict(computes={client: 60})),
        "GPU-idle-mps": ("free", dict(computes={server: 30})),
        "GPU-mps-client": ("foreign", dict(computes={server: 30}, mps={client: 200})),
        "GPU-old-mps": ("foreign", dict(computes={server: 900})),
    }
    me, _ = start(grid, [Card(uuid, bus=i, **use)
                         for i, (uuid, (_, use)) in enumerate(uses.items())])
    assert states(me) == {uuid: state for uuid, (state, _) in uses.items()}
    assert [use["program"] for use in me.json("gpus")[4]["foreign"]] == ["train"]


def test_memory_that_linux_keeps_on_a_card_is_no_foreign_use(grid):
    me, _ = start(grid, [
        Card("GPU-gh", "NVIDIA GH200 480GB", 97871, bus=1, used_mib=6000),
        Card("GPU-gb", "NVIDIA GB200", 189471, bus=2, used_mib=60000),
        Card("GPU-numa", "Tesla V100-SXM2-16GB", 16384, bus=3, used_mib=6000, numa_node=8),
        Card("GPU-busy", "NVIDIA GB200", 189471, bus=4, computes={foreign_process(grid).pid: 6000}),
        Card("GPU-plain", "NVIDIA H200", 143771, bus=5, used_mib=6000)])
    assert list(states(me).values()) == ["free"] * 3 + ["foreign"] * 2
    me.run("run", "-G", "gh200:1", "--", "true")


def test_a_card_fits_the_size_that_it_is_sold_with_and_no_more(grid):
    sizes = {"T4": (15360, 16), "RTX 4000 Ada": (19195, 20), "L4": (23034, 24), "P40": (22919, 24),
             "RTX 4090": (24564, 24), "RTX 2080 Ti": (11264, 11), "RTX 5000 Ada": (30712, 32),
             "A100-PCIE-40GB": (40536, 40), "L40S": (46068, 48), "RTX 6000 Ada": (49140, 48),
             "A100-SXM4-80GB": (81251, 80), "H100 80GB HBM3": (81559, 80), "H100 NVL": (95830, 94),
             "H200": (143771, 141), "A800 MIG 7g.80gb": (80384, 80), "GB10": (-1, 120)}
    me = grid.start_broker()
    grid.add_worker("gpu1", "--mem", "120G", env=Driver(grid, [
        Card(f"GPU-{i}", f"NVIDIA {model}", mib, bus=i)
        for i, (model, (mib, _)) in enumerate(sizes.items())]).env)
    for model, (_, gib) in sizes.items():
        me.submit("-G", f"{model}:1", "--gpu-mem", f"{gib}G", "--hold", "--", "true")
        assert "l40s (48G)" in me.refused("submit", "-G", f"{model}:1", "--gpu-mem", f"{gib + 1}G",
                                          "--", "true")


def test_any_error_that_is_not_harmless_makes_a_card_faulty(grid):
    faults = [("all", 999), ("Name", 999), ("Memory", 999), ("Minor", 999), ("Utilization", 999),
              ("Processes", 999), ("MigMode", 999), ("Pci", 999), ("Memory", 10), ("all", 8),
              ("all", 11), ("all", 16), ("all", 17), ("all", 28), ("Minor", 3)]
    harmless = [(), ("Utilization", 2), ("Utilization", 3), ("Processes", 4), ("Processes", 7)]
    me, _ = start(grid, [Card(f"GPU-{i}", bus=i + 1, minor=i, error=error)
                         for i, error in enumerate(faults + harmless)])
    assert states(me) == {f"GPU-{i}": "faulty" if i < len(faults) else "free"
                          for i in range(len(faults + harmless))}
    assert "does not name their files" not in me.run("nodes").stdout
    uuid, name = me.run("run", "-G", 1, "--", "printenv", "GPOOL_GPU_UUIDS",
                        "CUDA_VISIBLE_DEVICES").stdout.split()
    assert name == (uuid if "gpus" in me.node("gpu1")["not_enforced"] else "0")


def test_a_job_is_stopped_only_if_its_faulty_card_is_lost(grid):
    me, driver = start(grid, cards(2))
    spared, stopped = me.submit_gated("-G", 1), me.submit_gated("-G", 1)
    grid.pid_of(spared), grid.pid_of(stopped)
    driver.cards[0].error, driver.cards[1].error = ("Utilization", 999), ("all", 999)
    driver.save()
    assert "hardware fault" in me.ended(stopped)["reason"]
    assert states(me) == {"GPU-0": "faulty", "GPU-1": "faulty"}
    grid.finish(spared)
    me.run("wait", spared)


@pytest.mark.parametrize("how", ["vanishes", "lost", "failing"])
def test_one_card_of_eight_fails(grid, how):
    me, driver = start(grid, cards(8))
    array = me.submit_gated("-G", 1, "--array", "0-6")
    jobs = range(array, array + 7)
    pids = [grid.pid_of(job) for job in jobs]
    before = [me.show(job)["gpu_uuids"] for job in jobs]
    broken = driver.cards[2]
    if how == "vanishes":
        driver.cards.remove(broken)
    broken.state = how
    driver.save()

    shown = me.ended(jobs[2])
    assert shown["state"] == "NODE_FAIL" and \
        "hardware fault on node gpu1: GPU GPU-2" in shown["reason"]
    assert me.run("logs", jobs[2]).stdout == f"gpool: job {jobs[2]}: {shown['reason']}\n"
    assert [is_alive(pid) for pid in pids] == [i != 2 for i in range(7)]
    assert [me.show(job)["gpu_uuids"] for job in jobs] == before
    assert states(me) == {**{f"GPU-{i}": "allocated" for i in range(7)},
                          "GPU-2": "faulty", "GPU-7": "free"}
    assert me.json("nodes")[0]["state"] == "up"
    assert me.run("run", "-G", 1, "--", "sh", "-c",
                  "echo $GPOOL_GPU_UUIDS $CUDA_VISIBLE_DEVICES").stdout == "GPU-7 6\n"

    broken.state = "sound"
    driver.cards += [broken] * (how == "vanishes")
    driver.save()
    until(lambda: states(me)["GPU-2"] == "free", "the card to come back")


def test_a_glitch_of_a_card_ends_no_job(grid):
    me, driver = start(grid, cards(2))
    job = me.submit_gated("-G", 1)
    grid.pid_of(job)
    for state, shown in ("lost", "faulty"), ("sound", "allocated"):
        driver.cards[0].state = state
        driver.save()
        until(lambda: states(me)["GPU-0"] == shown, f"the card to be {shown}")
    grid.finish(job)
    me.run("wait", job)


@pytest.mark.parametrize("unseen", [False, True])
def test_a_job_that_fails_with_its_card_is_a_hardware_fault_and_can_requeue(grid, unseen):
    me, driver = start(grid, cards(2), "heartbeat = 10m")
    job = me.submit("-G", 1, "--requeue", "--", "sh", "-c",
                    f"echo try $GPOOL_ATTEMPT; {grid.gated[2]}; [ $GPOOL_GPU_UUIDS = GPU-1 ]")
    pid = grid.pid_of(job)
    if unseen:
        grid.worker.stop()
    del driver.cards[0]
    driver.save()
    grid.finish(job)
    if unseen:
        until(lambda: not is_alive(pid), "the job to fail")
        grid.worker.start()
    shown = me.ended(job)
    assert (shown["state"], shown["attempts"]) == ("COMPLETED", 2)
    [earlier] = shown["earlier_attempts"]
    assert "hardware fault" in earlier["reason"]
    assert me.run("logs", job).stdout == "try 2\n"
    until(lambda: sorted((grid.work / f"gpool-{job}.out").read_text().splitlines()) ==
          [f"gpool: job {job}: {earlier['reason']}", "try 1", "try 2"], "both attempts in its file")


def test_a_hanging_driver_stalls_no_heartbeat_log_or_cancel(grid):
    me, driver = start(grid, cards(2))
    job = me.submit("-G", 1, "--", "sh", "-c", f"{grid.gated[2]}; echo still here; sleep 100")
    grid.pid_of(job)
    driver.set_fault("hang")
    waiting = me.submit("-G", 1, "--", "true")
    node = until(lambda: (node := me.json("nodes")[0])["state"] != "up" and node, "the deadline")
    assert node["state"] == "draining" and "driver hangs" in node["reason"]
    me.reach(waiting, "PENDING")

    grid.finish(job)
    until(lambda: me.run("logs", job).stdout == "still here\n", "the log")
    me.run("cancel", job)
    assert me.ended(job)["state"] == "CANCELLED" and "unreachable" not in grid.broker.log()
    driver.set_fault(None)
    assert me.ended(waiting)["attempts"] == 1


def test_a_worker_that_starts_under_a_hanging_driver_still_serves_its_jobs(grid):
    me, driver = start(grid, cards(2))
    job = me.submit_gated("-G", 1)
    grid.pid_of(job)
    grid.worker.stop()
    driver.set_fault("hang")
    grid.worker.launch()
    me.run("cancel", job)
    assert me.ended(job)["state"] == "CANCELLED"
    assert me.json("nodes")[0]["state"] == "draining" and len(me.json("gpus")) == 2


@pytest.mark.parametrize("fault, reason", [("mismatch", "version mismatch"), ("crash", "crashes")])
def test_a_broken_driver_sets_the_node_aside_until_it_is_repaired(grid, fault, reason):
    me, driver = start(grid, cards(1), fault=fault)
    [node] = me.json("nodes")
    assert node["state"] == "draining" and reason in node["reason"]
    job = me.submit("--", "true")
    assert me.show(job)["reason"] == "ReqNodeNotAvail"
    assert "stays set aside" in me.run("admin", "resume", "gpu1").stderr
    driver.set_fault(None)
    me.run("wait", job)
    assert states(me) == {"GPU-0": "free"}


def test_a_driver_that_is_upgraded_under_the_worker_fails_only_one_job(grid):
    me, driver = start(grid, cards(1))
    driver.set_fault("mismatch")
    array = me.submit("-G", 1, "--array", "1-50", "--", "sh", "-c",
                      f"! grep -q fault {driver.path}")
    until(lambda: me.json("nodes")[0]["state"] == "draining", "the node to be set aside")
    driver.set_fault(None)
    [failure] = me.json("wait", array, status=1)["failures"]
    assert failure["state"] == "NODE_FAIL" and "version mismatch" in failure["reason"]


def test_a_hundred_jobs_that_exit_1_set_nothing_aside(grid):
    me, _ = start(grid, cards(8))
    array = me.submit("-G", 1, "--array", "1-100", "--", "false")
    assert me.json("wait", array, status=1)["failure_count"] == 100
    assert {job["state"] for job in me.json("queue", "--all")} == {"FAILED"}
    assert me.json("nodes")[0]["state"] == "up" and "set aside" not in grid.broker.log()


def test_use_is_sampled_and_what_is_unsupported_is_unknown(grid):
    me, driver = start(grid, cards(2) + [Card("GPU-x", "NVIDIA GB10", mib=-1, bus=9, percent=-1)])
    job, unmeasured = me.submit_gated("-G", "a100:2"), me.submit_gated("-G", "gb10:1")
    for card, mib, percent in zip(driver.cards, (1000, 3000), (90, 70)):
        card.computes, card.percent = {grid.pid_of(job): mib}, percent
    driver.cards[2].computes = {grid.pid_of(unmeasured): -1}
    driver.save()
    until(lambda: (me.show(job)["usage"] or {}).get("gpu_mem_mib") == 4000, "a sample")
    assert me.show(job)["usage"]["gpu_percent"] == 80
    node_mib = me.node("gpu1")["mem_mib"]
    assert [(gpu["mem_mib"], gpu["used_mem_mib"], gpu["percent"], gpu["state"], gpu["foreign"])
            for gpu in me.json("gpus")] == [(81920, 1000, 90, "allocated", []),
                                            (81920, 3000, 70, "allocated", []),
                                            (node_mib, None, None, "allocated", [])]
    # The peak and the mean also cover the time before a restart of the worker.
    grid.worker.stop()
    for card in driver.cards[:2]:
        card.computes, card.percent = {}, 0
    driver.save()
    grid.worker.start()
    grid.finish(job, unmeasured)
    used, unknown = me.ended(job)["usage"], me.ended(unmeasured)["usage"]
    assert used["peak_gpu_mem_mib"] == 4000 and 0 < used["mean_gpu_percent"] <= 80
    assert unknown["peak_gpu_mem_mib"] is None and unknown["mean_gpu_percent"] is None


def test_mig_instances_are_devices_and_their_parent_is_not(grid):
    split = Card("GPU-parent", "NVIDIA A100-SXM4-40GB", 40960, bus=1, instances=[
        Card(f"MIG-{i}", "NVIDIA A100-SXM4-40GB MIG 1g.5gb", 4864, percent=-1) for i in range(3)])
    me, _ = start(grid, [split, Card("GPU-whole", bus=2)])
    assert list(states(me)) == ["MIG-0", "MIG-1", "MIG-2", "GPU-whole"]
    assert "this job can use has 2 GPUs" in me.refused("submit", "-G", 2, "--", "true")
    assert me.ended(me.submit("-G", "a100:1", "--", "true"))["gpu_uuids"] == ["GPU-whole"]
    assert me.run("run", "-G", "1g.5gb:1", "--", "printenv", "CUDA_VISIBLE_DEVICES").stdout == \
        "MIG-0\n"


def test_a_drained_node_closes_the_driver_once_it_is_idle(grid):
    me, driver = start(grid, cards(1))
    job = me.submit_gated("-G", 1)
    grid.pid_of(job)
    me.run("admin", "drain", "gpu1")
    driver.cards[0].percent = 50
    driver.save()
    until(lambda: me.json("gpus")[0]["percent"] == 50, "the job's card to be watched still")
    grid.finish(job)
    for restarts in False, True:
        if restarts:
            grid.worker.stop()
            grid.worker.start()
        until(lambda: me.json("gpus")[0]["percent"] is None and not processes(grid, "gpool-probe"),
              "the probe to end")
    driver.cards[0].instances = [Card("MIG-0", "NVIDIA A100-SXM4-80GB MIG 7g.80gb", 80384)]
    driver.save()
    me.run("admin", "resume", "gpu1")
    until(lambda: states(me) == {"MIG-0": "free"}, "the new instance to be found")
    me.run("run", "-G", 1, "--", "true")
