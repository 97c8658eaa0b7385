"""Public traces through the simulator, and a live sweep beside what it predicts."""

import json
import random
import subprocess

from grid import BUILD

PLACEMENTS = ["min-min", "qos-min-min", "balanced-min-min", "ga-adaptive", "ga-linear",
              "ga-quantum"]
# Mean waits in seconds, from an independent simulator.
KTH_WAITS = {("fcfs", "off", "turn"): 353776, ("fcfs", "easy", "turn"): 6835,
             ("ordinal", "easy", "turn"): 6565, ("ordinal", "easy", "submission"): 6454}
# Each node's GPUs, and by what its jobs are slower than an A100's.
SWEEP_NODES = {"fast": ("a100:2", 1), "middle": ("l40:2", 1 / 0.7), "slow": ("v100:2", 1 / 0.4)}
SWEEP_JOBS = 36


def simulate(*args):
    return json.loads(subprocess.check_output([BUILD / "gpool", "sim", *args, "--json"],
                                              stderr=subprocess.DEVNULL))


def write(grid, name, text):
    (grid.work / name).write_text(text)
    return grid.work / name


def cluster_of(grid, count, *models):
    return write(grid, "cluster.ini", "".join(
        f"[node {model}]\ngpus = {model}:8\ncount = {count}\n" for model in models))


def measure_kth(grid, report, trace):
    def replay(policy, backfill, ties="turn"):
        rules = f"[grid]\npolicy = {policy}\nbackfill = {backfill}\nordinal_ties = {ties}\n"
        return simulate("trace", trace, "--config", write(grid, "rules.ini", rules), "--timing")

    results = {rules: replay(*rules) for rules in KTH_WAITS}
    for rules, expected in KTH_WAITS.items():
        wait_s = results[rules]["mean_wait_s"]
        report.goal(f"KTH-SP2, {', '.join(rules)}: mean wait, s", f"{wait_s:.0f}",
                    f"within 3% of {expected}", abs(wait_s / expected - 1) <= 0.03)
    predictive = replay("ordinal", "predictive")
    slowdown = predictive["mean_bounded_slowdown"]
    report.goal("    ordinal, predictive: bounded slowdown", f"{slowdown:.1f}", "60",
                slowdown <= 60)
    seconds = max(each["seconds"] for each in [predictive, *list(results.values())[1:]])
    report.goal("    the longest replay with backfill, s", f"{seconds:.2f}", "2", seconds < 2)


def measure_gavel(grid, report, trace):
    options = [trace, "--cluster", cluster_of(grid, 4, "k80", "p100", "v100"), "--placement",
               ",".join([*PLACEMENTS[1:], "first-fit"])]
    for title, more in ("as it came", []), ("as one batch", ["--one-batch"]):
        *results, first_fit = simulate("compare", *options, *more)
        print(f"Gavel {title}, {first_fit['jobs']} jobs and {first_fit['skipped']} skipped: "
              "days of mean completion, and of makespan")
        for name, each in zip([*PLACEMENTS, "first-fit"], [*results, first_fit]):
            report.figure(f"    {name}", f"{each['mean_completion_s'] / 86400:.1f}, "
                                         f"{each['makespan_s'] / 86400:.1f}")


def measure_philly(grid, trace):
    results = simulate("compare", trace, "--cluster", cluster_of(grid, 21, "v100"))
    names = ["ordinal", *(each["scenario"].split()[1] for each in results[1:])]
    print(f"Philly, {results[0]['jobs']} jobs and {results[0]['skipped']} skipped: "
          "each tenant's mean wait, days")
    print(f"{'tenant':<8}{'jobs':>7}", *(f"{name:>12}" for name in names))
    for row in [*zip(*(each["users"] for each in results)), results]:
        print(f"{row[0].get('user', 'all'):<8}{row[0]['jobs']:>7}",
              *(f"{each['mean_wait_s'] / 86400:>12.1f}" for each in row))


def measure_passes(grid, report):
    chance = random.Random(1)
    sizes = [int(3000 * chance.lognormvariate(0, 0.7)) for _ in range(1000)]
    trace = write(grid, "batch.csv", "arrival_s,run_s,estimate_s,batch\n" + "".join(
        f"0,{size},{int(size * chance.uniform(0.9, 1.1))},one\n" for size in sizes))
    cluster = cluster_of(grid, 2, "a100", "v100")
    for name in "min-min", "balanced-min-min", "ga-linear":
        result = simulate("trace", trace, "--cluster", cluster, "--placement", name, "--timing")
        report.figure(f"1,000 jobs on 32 GPUs, {name}: longest pass, ms",
                      f"{result['longest_pass_ms']:.1f}")


def measure_sweep(grid, report):
    me, chance = grid.start_broker(), random.Random(1)
    sizes = [chance.randint(1, 6) for _ in range(SWEEP_JOBS)]
    for name, (gpus, _) in SWEEP_NODES.items():
        grid.add_worker(name, "--gpus", gpus, "--cpus", 8, run_as=None)
    cluster = write(grid, "cluster.ini", "".join(
        f"[node {name}]\ngpus = {gpus}\n" for name, (gpus, _) in SWEEP_NODES.items()))
    trace = write(grid, "sweep.csv", "arrival_s,run_s,estimate_s,batch\n" + "".join(
        f"0,{size},{size},sweep\n" for size in sizes))
    batch = "".join(
        f"--estimate {size}s -- sh -c 'case $GPOOL_NODE in "
        + "".join(f"{name}) sleep {size * slower:.3f};; " for name, (_, slower)
                  in SWEEP_NODES.items()) + "esac'\n" for size in sizes)
    for name in "min-min", "ga-adaptive":
        grid.reload(f"placement = {name}")
        first = me.submit("-G", 1, "-o", "/dev/null", "--batch", "-", stdin=batch)
        me.run("wait", first)
        jobs = [job for job in me.json("queue", "--all") if job["id"] >= first]
        live_s = max(job["ended_at"] for job in jobs) - jobs[0]["submitted_at"]
        predicted_s = simulate("trace", trace, "--cluster", cluster, "--placement",
                               name)["makespan_s"]
        report.goal(f"a live sweep by {name}: {live_s:.1f} s against {predicted_s:.1f}",
                    f"{live_s / predicted_s - 1:+.1%}", "within 10%",
                    abs(live_s / predicted_s - 1) <= 0.1)
    measure_passes(grid, report)


def measure(grid, report, data):
    measure_kth(grid, report, data / "traces/KTH-SP2.swf")
    measure_gavel(grid, report, data / "traces/gavel-0e4a51.trace")
    measure_philly(grid, data / "traces/philly.csv")
