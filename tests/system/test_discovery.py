"""What a worker finds, against the stand-in for NVIDIA's library."""

import os
from pathlib import Path

import pytest

from grid import BUILD

CARDS = ("NVIDIA A100-SXM4-80GB|81920|3|GPU-c;NVIDIA GeForce RTX 4090|24564|1|GPU-a;"
         "NVIDIA L40S|46068|2|GPU-b;NVIDIA GB10|0|4|GPU-d")


def with_driver(grid, **variables):
    return {**grid.env, "LD_LIBRARY_PATH": str(BUILD / "tests"), **variables}


def test_gpus_cores_and_memory_are_found(grid):
    me = grid.start_broker()
    grid.add_worker("gpu1", env=with_driver(grid, STANDIN_GPUS=CARDS))
    assert [(gpu["uuid"], gpu["model"], gpu["mem_mib"], gpu["declared"])
            for gpu in me.json("gpus")] == [
        ("GPU-a", "NVIDIA GeForce RTX 4090", 24564, False), ("GPU-b", "NVIDIA L40S", 46068, False),
        ("GPU-c", "NVIDIA A100-SXM4-80GB", 81920, False), ("GPU-d", "NVIDIA GB10", None, False)]
    [node] = me.json("nodes")
    assert node["cpus"] == len(os.sched_getaffinity(0)) and not node["declared"]
    assert node["mem_mib"] == int(Path("/proc/meminfo").read_text().split()[1]) // 1024

    assert me.json("gpus", "--model", "l40") == []
    for options, seen in [("-G a100:1", "2 GPU-c"), ("-G rtx4090:1 --gpu-mem 24G", "0 GPU-a")]:
        assert me.run("run", *options.split(), "--", "sh", "-c",
                      "echo $CUDA_VISIBLE_DEVICES $GPOOL_GPU_UUIDS").stdout == seen + "\n"


def test_a_changed_machine_replaces_its_entries_and_keeps_its_jobs(grid):
    me = grid.start_broker()
    worker = grid.add_worker("gpu1", "--cpus", 8, env=with_driver(grid, STANDIN_GPUS=CARDS))
    job = me.submit_gated("-G", "a100:1")
    grid.pid_of(job)
    worker.stop()
    worker.options["env"]["STANDIN_GPUS"] = (
        "lost|1|1|GPU-a;failing|1|2|GPU-b;NVIDIA A100-SXM4-80GB|81920|3|GPU-c")
    worker.start()
    assert [(gpu["uuid"], gpu["state"], gpu["job"]) for gpu in me.json("gpus")] == \
        [("GPU-b", "faulty", None), ("GPU-c", "allocated", job)]
    assert "GPU is lost" in me.json("nodes")[0]["note"]
    assert "no node has a GPU of model" in me.refused("submit", "-G", "rtx4090:1", "--", "true")


@pytest.mark.parametrize("fault, note", [("mismatch", "version mismatch"), ("crash", "crashes")])
def test_a_broken_driver_is_reported_and_the_cores_still_serve(grid, fault, note):
    me = grid.start_broker()
    grid.add_worker("gpu1", env=with_driver(grid, STANDIN_FAULT=fault))
    assert note in me.run("nodes").stdout and me.json("gpus") == []
    me.run("run", "--", "true")


def test_declared_gpus_replace_the_drivers_and_keep_their_uuids(grid):
    me = grid.start_broker()
    worker = grid.add_worker("gpu1", "--gpus", "h100:2:80G", "--gpus", "t4:1",
                             env=with_driver(grid, STANDIN_GPUS=CARDS))
    gpus = me.json("gpus")
    assert [(gpu["model"], gpu["declared"]) for gpu in gpus] == \
        [("h100", True), ("h100", True), ("t4", True)]
    worker.stop()
    worker.start()
    assert me.json("gpus") == gpus
