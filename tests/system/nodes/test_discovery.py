"""The hardware that a worker finds, with a stand-in for NVIDIA's library."""

import os
from pathlib import Path

import pytest

from driver import Card, Driver


def four_cards():
    return [Card("GPU-c", bus=3), Card("GPU-a", "NVIDIA GeForce RTX 4090", 24564, bus=1),
            Card("GPU-b", "NVIDIA L40S", 46068, bus=2), Card("GPU-d", "NVIDIA GB10", -1, bus=4)]


def test_gpus_cores_and_memory_are_found(grid):
    me = grid.start_broker()
    grid.add_worker("gpu1", env=Driver(grid, four_cards()).env)
    [node] = me.json("nodes")
    assert [(gpu["uuid"], gpu["model"], gpu["mem_mib"], gpu["declared"])
            for gpu in me.json("gpus")] == [
        ("GPU-a", "NVIDIA GeForce RTX 4090", 24564, False), ("GPU-b", "NVIDIA L40S", 46068, False),
        ("GPU-c", "NVIDIA A100-SXM4-80GB", 81920, False),
        ("GPU-d", "NVIDIA GB10", node["mem_mib"], False)]
    assert node["cpus"] == len(os.sched_getaffinity(0)) and not node["declared"]
    assert 0 < node["mem_mib"] <= int(Path("/proc/meminfo").read_text().split()[1]) // 1024 - 64

    assert me.json("gpus", "--model", "l40") == []
    for options, seen in [("-G a100:1", "2 GPU-c"), ("-G rtx4090:1 --gpu-mem 24G", "0 GPU-a")]:
        assert me.run("run", *options.split(), "--", "sh", "-c",
                      "echo $CUDA_VISIBLE_DEVICES $GPOOL_GPU_UUIDS").stdout == seen + "\n"


def test_a_changed_machine_replaces_its_entries_and_keeps_its_jobs(grid):
    me = grid.start_broker()
    driver = Driver(grid, four_cards())
    worker = grid.add_worker("gpu1", "--cpus", 8, env=driver.env)
    job = me.submit_gated("-G", "a100:1")
    grid.pid_of(job)
    worker.stop()
    driver.cards[1].state, driver.cards[2].state = "lost", "failing"
    del driver.cards[3]
    driver.save()
    worker.start()
    assert [(gpu["uuid"], gpu["state"], gpu["job"]) for gpu in me.json("gpus")] == \
        [("GPU-b", "faulty", None), ("GPU-c", "allocated", job)]
    assert "GPU is lost" in me.json("nodes")[0]["note"]
    assert "no node has a GPU of model" in me.refused("submit", "-G", "rtx4090:1", "--", "true")


def test_a_machine_without_a_driver_offers_its_cores(grid):
    me = grid.start_broker()
    grid.add_worker("cpu1")
    [node] = me.json("nodes")
    if node["gpus"] or node["reason"]:
        pytest.skip("this machine has NVIDIA's driver")
    assert node["state"] == "up" and "no NVIDIA driver" in node["note"]
    me.run("run", "--", "true")


def test_declared_gpus_replace_the_drivers_and_keep_their_uuids(grid):
    me = grid.start_broker()
    worker = grid.add_worker("gpu1", "--gpus", "h100:2:80G", "--gpus", "t4:1",
                             env=Driver(grid, four_cards()).env)
    gpus = me.json("gpus")
    assert [(gpu["model"], gpu["declared"]) for gpu in gpus] == \
        [("h100", True), ("h100", True), ("t4", True)]
    worker.stop()
    worker.start()
    assert me.json("gpus") == gpus
