"""A broker with a million jobs, or with thousands of workers, over the real protocol."""

import contextlib
import statistics
import subprocess
import time

import rig
from grid import BUILD, Grid, seconds_for, until

USERS = 1000
FLEET_PROCESS_WORKERS = 1000  # for the usual limit on descriptors
IDLE_S = 10
REST_S = 6  # after which a broker gives free memory back


def nodes_up(user):
    return user.json("status")["grid"]["nodes_up"]


def add_fleet(grid, name, count, gpus, mode):
    expected = nodes_up(grid.operator) + count
    token = grid.operator.invite("worker", "--uses", count)
    fleets = [grid.spawn([BUILD / "tests/fleet", grid.folder, token, f"{name}{first}",
                          min(count - first, FLEET_PROCESS_WORKERS), gpus, mode], env=grid.env)
              for first in range(0, count, FLEET_PROCESS_WORKERS)]
    until(lambda: any(fleet.poll() for fleet in fleets) or nodes_up(grid.operator) == expected,
          "the fleet", 200)
    assert not any(fleet.poll() for fleet in fleets), "the fleet has failed"


def restart_s(grid):
    grid.broker.kill()
    return seconds_for(grid.broker.start)


def fill_nodes(grid, slow_disk):
    """A hundred full nodes for jobs to wait for, and a free one."""
    rig.start_broker(grid, slow_disk)
    rig.add_worker(grid)
    add_fleet(grid, "busy", 100, "busy:8", "hold")
    grid.add_user("filler").submit("-G", "busy:8", "-t", "1-0", "--array=1-100", "--", "true")
    grid.stamp = rig.Stamp(grid)


def everyday_ms(*grids):
    """Submit, submit to start, and why, on each grid in turns. `why` asks of a user's last job."""
    gpool, users = BUILD / "gpool", [grid.operator for grid in grids]
    waiting = "-G", "busy:1", "-t", 60, "--", "true"
    spans = {
        "submit": rig.median_ms(101, *(([gpool, "submit", *waiting], user.env) for user in users)),
        "why": rig.median_ms(101, *(([gpool, "why", user.submit(*waiting)], user.env)
                                    for user in users))}
    rounds = [[grid.stamp.delay_ms([gpool, "submit", "-G", "own:1", *grid.stamp.words],
                                   grid.operator.env, 0.05) for grid in grids] for _ in range(101)]
    spans["dispatch"] = map(statistics.median, zip(*rounds))
    for user in users:
        user.run("cancel", "--all")
    return spans


def measure_queue(grid, report, slow_disk=False):
    (folder := grid.folder / "empty").mkdir()
    with contextlib.closing(Grid(folder)) as empty:
        for each in grid, empty:
            fill_nodes(each, slow_disk)
        measure_floods(grid, empty, report, slow_disk)


def measure_floods(grid, empty, report, slow_disk):
    user, waiting = grid.operator, 0
    for count in 100_000, 1_000_000:
        is_goal = count == 1_000_000 and not slow_disk
        flood = [BUILD / "tests/flood", grid.folder, str(USERS),
                 str((count - waiting) // USERS), "busy"]
        taken_s = seconds_for(lambda: subprocess.run(flood, env=user.env, check=True))
        assert user.json("status")["grid"]["waiting"] == count
        report.figure(f"{count:,} waiting jobs of {USERS:,} users{rig.SLOW * slow_disk}: jobs/s",
                      f"{(count - waiting) / taken_s:,.0f}")
        megabytes = rig.memory_mb(grid.broker)
        report.goal("    the broker's own memory as that ends, MB", f"{megabytes:.0f}",
                    is_goal and "under 400", megabytes < 400)
        time.sleep(REST_S)
        waiting, megabytes = count, rig.memory_mb(grid.broker)
        report.goal("    and at rest", f"{megabytes:.0f}", is_goal and "under 400", megabytes < 400)
        for what, (span_ms, empty_ms) in everyday_ms(grid, empty).items():
            report.goal(f"    {what}: {span_ms:.1f} ms, against {empty_ms:.1f} on an empty queue",
                        f"{span_ms / empty_ms:.2f}", is_goal and "2", span_ms <= 2 * empty_ms)
        taken_s = statistics.median(restart_s(grid) for _ in range(3))
        report.goal("    restart, s", f"{taken_s:.2f}", is_goal and "3", taken_s <= 3)
        until(lambda: nodes_up(user) == 101, "the workers")
        assert user.json("status")["grid"]["waiting"] == count


def measure_batch_queue(grid, report):
    """A restart reads each spec of a batch, where it reads only a digest of other jobs."""
    user, waiting = rig.start_broker(grid), 0
    rig.add_worker(grid)
    user.run("admin", "drain", "bench")
    batch = rig.write_batch(grid, 10_000)
    for count in 100_000, 1_000_000:
        for waiting in range(waiting + 10_000, count + 1, 10_000):
            user.submit("--batch", batch)
        time.sleep(REST_S)
        megabytes = rig.memory_mb(grid.broker)
        report.goal(f"{count:,} waiting jobs in batches of 10,000: MB at rest", f"{megabytes:.0f}",
                    count > 100_000 and "under 400", megabytes < 400)
        taken_s = statistics.median(restart_s(grid) for _ in range(3))
        report.goal("    restart, s", f"{taken_s:.2f}", count > 100_000 and "3", taken_s <= 3)
        assert user.json("status")["grid"]["waiting"] == count


def query_us(user):
    (query, found), (scan, scanned) = map(str.split, subprocess.check_output(
        [BUILD / "tests/find-gpus", "rare"], env=user.env, text=True).splitlines())
    assert found == scanned == "8"
    return int(query), int(scan)


def placement_rate(user, count):
    return count / seconds_for(lambda: user.run("wait", user.submit(
        "-G", "common:1", "-t", 60, f"--array=1-{count}", "--", "true")))


def measure_fleet(grid, report, slow_disk=False):
    user, workers = rig.start_broker(grid, slow_disk), 0
    add_fleet(grid, "rare", 1, "rare:8", "end")
    add_fleet(grid, "few", 25, "other:4", "end")
    few_us, scan_us = query_us(user)
    report.figure("one model beside 100 other GPUs, µs: query; scan", f"{few_us}; {scan_us}")
    for count in 500, 5000:
        is_goal = count == 5000 and not slow_disk
        add_fleet(grid, f"of{count}-", count - workers, "common:8", "end")
        workers = count
        print(f"{count:,} workers with {8 * count:,} GPUs{rig.SLOW * slow_disk}")
        began_s = rig.processor_s(grid.broker)
        time.sleep(IDLE_S)
        share = (rig.processor_s(grid.broker) - began_s) / IDLE_S
        report.goal("    idle, of a core", f"{share:.1%}", is_goal and "under 25%", share < 0.25)
        report.figure("    the broker's own memory, MB", f"{rig.memory_mb(grid.broker):.0f}")
        many_us, scan_us = query_us(user)
        report.goal(f"    query for one model: {many_us} µs; a scan {scan_us:,}",
                    f"{many_us / few_us:.2f}", is_goal and "2", many_us <= 2 * few_us)
        rate = placement_rate(user, 40 * count)
        report.goal("    placements/s", f"{rate:,.0f}", is_goal and "10,000", rate >= 10_000)
        back_s = restart_s(grid) + seconds_for(
            lambda: until(lambda: nodes_up(user) == count + 26, "the fleet", 300))
        report.goal("    all back after a restart, s", f"{back_s:.1f}",
                    is_goal and "30", back_s <= 30)


def measure_history(grid, report):
    user, finished, costs = grid.start_broker(), 0, []
    for count in 100_000, 1_000_000:
        for finished in range(finished + 10_000, count + 1, 10_000):
            user.run("cancel", user.submit("--batch", "-", stdin="-- true\n" * 10_000))
        costs.append((1000 * statistics.median(restart_s(grid) for _ in range(9)),
                      rig.memory_mb(grid.broker)))
        report.figure(f"restart with {count:,} finished jobs: ms", f"{costs[-1][0]:.1f}")
        report.figure("    and the broker's own memory in MB", f"{costs[-1][1]:.1f}")
    growth = max(large / small for small, large in zip(*costs))
    report.goal("the larger growth of those two", f"{growth:.2f}", "under 1.5", growth < 1.5)
