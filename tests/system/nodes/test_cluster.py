"""Discovery, placement and a mixed load on a cluster of 21 nodes."""

import random
from collections import Counter

import pytest

KINDS = [(range(1, 6), "A800", "80G", 128, "1T"), (range(6, 9), "RTX 4090", "24G", 64, "512G"),
         (range(9, 11), "L40", "48G", 144, "1T"), (range(11, 22), "A100", "80G", 128, "1T")]


@pytest.fixture
def cluster(grid):
    operator = grid.start_broker()
    token = operator.invite("worker", "--uses", "21")
    for numbers, model, gpu_mem, cpus, mem in KINDS:
        for number in numbers:
            grid.add_worker(f"gpu{number}", "--gpus", f"{model}:8:{gpu_mem}", "--cpus", cpus,
                            "--mem", mem, token=token)
    return operator


def test_discovery_and_placement(grid, cluster):
    def count(*query):
        return len(cluster.json("gpus", *query))

    assert len({gpu["uuid"] for gpu in cluster.json("gpus")}) == 168
    assert len(cluster.run("gpus").stdout.splitlines()) == 1 + 168
    assert [count("--model", model) for model in ("a100", "A800", "rtx_4090", "l40", "a10")] == \
        [88, 40, 24, 16, 0]
    assert (count("--min-mem", "48G"), count("--site", "home"), count("--site", "x")) == \
        (144, 168, 0)
    assert [node["name"] for node in cluster.json("nodes")] == [f"gpu{i}" for i in range(1, 22)]

    estimated = cluster.show(cluster.submit_gated("-G", 1, "--estimate", "a100=10m,l40=25m"))
    assert (estimated["gpu_model"], estimated["cpus"], estimated["mem_mib"]) == \
        ("A100", 16, 128 * 1024)
    assert {cluster.show(cluster.submit_gated("-G", 1))["node"] for _ in range(7)} == \
        {estimated["node"]}
    assert count("--model", "a100", "--min-mem", "80G", "--free") == 80
    assert cluster.show(cluster.submit_gated("-G", 1, "--estimate", "a100=25m,l40=10m"))[
        "gpu_model"] == "L40"
    assert cluster.show(cluster.submit_gated("-p", "rtx4090", "-c", 4))["node"] == "gpu6"


def random_request(rng):
    options = ["-G", rng.choice(["", "", "a100:", "a800:", "rtx4090:", "l40:"])
               + rng.choice("1112248")] if rng.random() < 0.85 else []
    options += rng.choice([[], ["-c", str(rng.randint(1, 64))]])
    options += rng.choice([[], ["--mem", f"{rng.randint(1, 500)}G"]])
    return options + rng.choice([[], ["-t", str(rng.randint(5, 120))]])


def peak_use(jobs, amount):
    """Returns the most of a resource that each node had allocated at one time."""
    changes = sorted((job[moment], sign * amount(job), job["node"]) for job in jobs
                     for moment, sign in (("started_at", 1), ("ended_at", -1)))
    now, peak = Counter(), Counter()
    for _, change, node in changes:
        now[node] += change
        peak[node] = max(peak[node], now[node])
    return peak


def test_mixed_jobs_complete_and_nothing_is_given_out_twice(grid, cluster):
    # Each job takes its GPUs by making a folder for each, which fails if another job has one.
    claim = ('set -- $(echo $GPOOL_GPU_UUIDS | tr , " "); '
             '[ $# = 0 ] || mkdir "$@" || exit 1; sleep $0; [ $# = 0 ] || rmdir "$@"')
    rng = random.Random(7)
    users = [grid.add_user(f"user{i}") for i in range(4)]
    batches = [user.submit("--hold", "-o", "/dev/null", "--batch", "-", stdin="".join(
        f"{' '.join(random_request(rng))} -- sh -c '{claim}' 0.{rng.randint(1, 6)}\n"
        for _ in range(125))) for user in users]
    cluster.run("release", *batches)
    cluster.run("wait", *batches)

    jobs = cluster.json("queue", "--all")
    assert Counter(job["state"] for job in jobs) == {"COMPLETED": 500}
    assert all(len(job["gpu_uuids"]) == job["gpus"] for job in jobs)
    nodes = cluster.json("nodes")
    for field in "gpus", "cpus", "mem_mib":
        peak = peak_use(jobs, lambda job: job[field])
        assert all(peak[node["name"]] <= node[field] for node in nodes)
        assert any(peak[node["name"]] >= 0.9 * node[field] for node in nodes), "it was never full"
        assert all(node[f"free_{field}"] == node[field] for node in nodes)
