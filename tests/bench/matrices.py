"""The placements on Braun's instances, on those shuffled, and on larger ones made as his are."""

import csv
import json
import random
import statistics
import subprocess

from grid import BUILD

SEARCHES = ["ga-adaptive", "ga-linear", "ga-quantum"]
REFERENCE_COLUMNS = {"min-min": "minmin", "textbook-min-min": "minmin", "max-min": "maxmin",
                     "sufferage": "sufferage", "mct": "mct", "met": "met", "olb": "olb"}
SCARCE_MACHINES = 4


def solve(path, placement, *options):
    return json.loads(subprocess.check_output(
        [BUILD / "gpool", "sim", "etc", path, "--placement", placement, "--json", *options]))


def read_matrix(path):
    tasks, machines, _, *times = path.read_text().split()
    return [times[at:at + int(machines)] for at in range(0, len(times), int(machines))]


def write_matrix(path, rows):
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return path


def shuffled(rows, chance):
    order = chance.sample(range(len(rows[0])), len(rows[0]))
    return [[row[machine] for machine in order] for row in chance.sample(rows, len(rows))]


def like_brauns(name, tasks, machines, chance):
    """The name gives the consistency, and how much tasks and machines differ."""
    kind, spread = name.split("_")[1:]
    step = {"c": 1, "s": 2}.get(kind)
    rows = []
    for _ in range(tasks):
        size = chance.uniform(1, 3000 if spread.startswith("hi") else 100)
        row = [round(size * chance.uniform(1, 1000 if spread[2:4] == "hi" else 10), 3)
               for _ in range(machines)]
        if step:
            row[::step] = sorted(row[::step])
        rows.append(row)
    return rows


def gap_and_time(instances, placement, *options):
    """The mean percentage above the bound, which is gpool's own where it is None; and most ms."""
    results = [(solve(path, placement, *options), bound) for path, bound in instances]
    return (statistics.mean(100 * (each["makespan"] / (bound or each["lower_bound"]) - 1)
                            for each, bound in results),
            1000 * max(each["seconds"] for each, _ in results))


def compare_with_reference(folder, reference, report):
    equal = sum(abs(solve(folder / row["instance"], name)["makespan"] - float(row[column])) < 0.001
                for row in reference for name, column in REFERENCE_COLUMNS.items())
    count = len(reference) * len(REFERENCE_COLUMNS)
    report.goal("makespans that equal reference.tsv", equal, f"all {count}", equal == count)


def compare_shortcut(grid, report):
    path = write_matrix(grid.work / "wide", like_brauns("u_i_hihi", 4096, 64, random.Random(1)))
    slow, fast = (statistics.median(solve(path, name)["seconds"] for _ in range(3))
                  for name in ("textbook-min-min", "min-min"))
    report.goal(f"4,096 x 64: textbook ({1000 * slow:.0f} ms) / shortcut", f"{slow / fast:.0f}",
                "10", slow >= 10 * fast)


def measure_gaps(title, instances, balanced_ms, report):
    print(f"{title}: mean gap to the bound, and the longest time")

    def show(label, placement, *options, goal=None, most_ms=1000):
        gap, ms = gap_and_time(instances, placement, *options)
        if goal:
            report.goal(f"    {label}, {ms:.1f} ms", f"{gap:.2f}%", f"{goal}% in {most_ms} ms",
                        gap <= goal and ms <= most_ms)
        else:
            report.figure(f"    {label}, {ms:.1f} ms", f"{gap:.2f}%")
        return gap

    show("min-min", "min-min")
    show("balanced-min-min", "balanced-min-min", "--time-ms", str(balanced_ms), goal=3.3,
         most_ms=balanced_ms)
    best = min(show(name, name, goal=1.5) for name in SEARCHES)
    report.goal("    the best of those three", f"{best:.2f}%", "0.8%", best <= 0.8)
    for name in SEARCHES:
        show(f"{name} without its polish", name, "--no-polish")
    show("the polish alone", "polish")


def measure_scarcity(grid, matrices, report):
    chance = random.Random(1)
    for share in 0.25, 0.5, 0.75:
        ratios = {"qos-min-min": [], "balanced-min-min": []}
        for rows in matrices.values():
            needy = set(chance.sample(range(len(rows)), int(share * len(rows))))
            path = write_matrix(grid.work / "scarce", [
                row[:SCARCE_MACHINES] + ["inf"] * (len(row) - SCARCE_MACHINES) if task in needy
                else row for task, row in enumerate(rows)])
            plain = solve(path, "min-min")["makespan"]
            for name, each in ratios.items():
                each.append(solve(path, name)["makespan"] / plain)
        for name, each in ratios.items():
            report.figure(f"{share:.0%} need the scarce: {name} / min-min",
                          f"{statistics.mean(each):.1%}")


def measure(grid, report, data):
    folder, chance = data / "braun", random.Random(1)
    reference = list(csv.DictReader((folder / "reference.tsv").open(), delimiter="\t"))
    bounds = {row["instance"]: float(row["lp_bound"]) for row in reference}
    matrices = {name: read_matrix(folder / name) for name in bounds}
    compare_with_reference(folder, reference, report)
    compare_shortcut(grid, report)
    measure_gaps("512 x 16", [(folder / name, bounds[name]) for name in bounds], 10, report)
    measure_gaps("shuffled", [(write_matrix(grid.work / name, shuffled(rows, chance)), bounds[name])
                              for name, rows in matrices.items()], 10, report)
    # The descent's work grows with the square of the tasks.
    larger = [(write_matrix(grid.work / name, like_brauns(name, 2048, 64, chance)), None)
              for name in bounds]
    measure_gaps("2,048 x 64", larger, 160, report)
    measure_scarcity(grid, matrices, report)
