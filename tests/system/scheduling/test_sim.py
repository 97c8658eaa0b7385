"""gpool sim."""

import datetime
import random
import subprocess
import sys
from html.parser import HTMLParser

import pytest

from grid import ROOT, User
from terminal import Terminal

EXAMPLE = [ROOT / "examples/workload.csv", "--cluster", ROOT / "examples/cluster.ini"]
MATRIX = [[4, 8, 9], [2, 3, 9], [6, 1, 7], [5, 5, 6]]
# Arrival, run time, GPUs and user, for one node of two GPUs.
JOBS = [(0, 1000, 2, "ann"), (60, 2000.5, 1, "bob"), (120, 500, 2, "ann"), (13 * 86400, 5, 3, "cy")]


class Sim(User):
    def file(self, content, name="input"):
        path = self.grid.work / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    def result(self, command, content, *options, cluster=None):
        options += ("--cluster", self.file(cluster, "cluster")) if cluster else ()
        return self.json_of("sim", command, self.file(content), *options)


@pytest.fixture
def sim(grid):
    return Sim(grid, "nobody")


def table(rows, separator=",", end="\n"):
    return "".join(separator.join(map(str, row)) + end for row in rows)


def philly(date="%Y-%m-%d %H:%M:%S", number=str):
    start = datetime.datetime(2017, 10, 1, 13, tzinfo=datetime.timezone.utc)
    return [["timestamp", "duration", "num_gpus", "gpu_time", "cluster"], *(
        [(start + datetime.timedelta(seconds=at)).strftime(date), number(run), gpus, 0, user]
        for at, run, gpus, user in JOBS)]


def test_each_placement_and_baseline_gives_its_worked_schedule(sim):
    for name, makespan, assignment in [
        ("min-min", 6, [0, 0, 1, 1]), ("textbook-min-min", 6, [0, 0, 1, 1]),
        ("max-min", 8, [1, 0, 2, 0]), ("sufferage", 6, [0, 1, 1, 2]), ("mct", 6, [0, 1, 1, 2]),
        ("met", 11, [0, 0, 1, 0]), ("olb", 8, [0, 1, 2, 1]),
    ]:
        result = sim.result("etc", table(MATRIX), "--placement", name)
        assert (result["makespan"], result["assignment"]) == (makespan, assignment), name
    assert "write max-min" in sim.refused("sim", "etc", "input", "--placement", "x", status=2)


def test_a_searchs_makespan_is_that_of_its_assignment(sim):
    chance = random.Random(1)
    rows = [[chance.randint(1, 1000) for _ in range(5)] for _ in range(60)]
    plain = sim.result("etc", table(rows))
    for name in "balanced-min-min", "ga-adaptive", "ga-linear", "ga-quantum", "polish":
        result = sim.result("etc", table(rows), "--placement", name, "--time-ms", 20, "--seed", 5)
        loads = [sum(row[machine] for row, chosen in zip(rows, result["assignment"])
                     if chosen == machine) for machine in range(5)]
        assert result["lower_bound"] <= max(loads) == result["makespan"] < plain["makespan"]


def test_a_matrix_reads_the_same_however_it_is_saved(sim):
    column = "".join(f"{time}\n" for row in MATRIX for time in row)
    named = [["task", "a", "b", "c"], *([f"t{i}", *row] for i, row in enumerate(MATRIX))]
    for text, *options in [
        ("4 3 0\n" + column,), ("\ufeff4 3\r\n" + column.replace("\n", "\r\n\r\n"),),
        (column, "--machines", 3), ("Times of 4 tasks\n\n4 3\n" + table(MATRIX, "  "),),
        (table(named, ";", ";;\n"),), (table(MATRIX, "\t").replace("7", "7,0").rstrip(),),
        (table(MATRIX).replace("9", "inf"),), (table(named, " "),),
        *((table([[first, 0, 1, 2], *([i, *row] for i, row in enumerate(MATRIX))]),)
          for first in ("", "task")),
    ]:
        assert sim.result("etc", text, *options)["assignment"] == [0, 0, 1, 1], text


def test_waits_and_skipped_jobs_are_as_worked_by_hand(sim):
    result = sim.result("trace", table(philly()), cluster="[node a]\ngpus = v100:2")
    assert [(user["user"], user["mean_wait_s"]) for user in result["users"]] == [
        ("ann", (3000.5 - 120) / 2), ("bob", 940)]
    assert (result["jobs"], result["skipped"], result["max_wait_s"]) == (3, 1, 2880.5)
    assert result["utilization"] == pytest.approx((2000 + 2000.5 + 1000) / 2 / 3500.5)
    assert result["mean_bounded_slowdown"] == pytest.approx(
        (1 + 2940.5 / 2000.5 + 3380.5 / 500) / 3)
    said = sim.run("sim", "trace", "input", "--cluster", "cluster")
    assert ("skipped 1 job, the first at line 5: no node that this job can use has 3 GPUs"
            in said.stderr)


def test_a_trace_reads_the_same_however_it_is_saved(sim):
    header, *rows = philly()
    texts = [
        "\ufeff" + table(philly(), end="\r\n"), table(rows), table([header, *reversed(rows)]),
        "Jobs of 2017,,,,\n\n" + table(philly(), end="\n,,,,\n\n"), table(philly(), "\t"),
        table(philly("%d.%m.%Y %H:%M", lambda run: f"{run:,}".translate({44: 46, 46: 44})), ";"),
        table(philly(number=lambda run: f'"{run:,}"')), table([header, rows[0], header, *rows[1:]]),
        table([[cell.upper().replace("_", " ") for cell in header], *rows], " , "),
        table([row[::-1] for row in philly()]), "sep=;\n" + table(philly(), ";"),
        *(table(philly(date)) for date in (
            "%Y-%m-%dT%H:%M:%S.000Z", "%Y/%m/%d %H:%M", "%m/%d/%Y %I:%M:%S %p", "%d/%m/%y %H:%M",
            "%d %b %Y %H:%M:%S +0000", "%s"))]
    clean = sim.result("trace", table(philly()), cluster="[node a]\ngpus = v100:2")
    for text in texts:
        assert sim.result("trace", text, "--cluster", "cluster") == clean, text


def test_a_faulty_file_is_refused_with_its_line_and_cause(sim):
    head = "timestamp,duration,num_gpus\n2017-10-01 13:00,5,1\n"
    for command, text, cause in [
        ("trace", head + "2017-02-30 13:00,5,1", "line 3: '2017-02-30 13:00' is not a date"),
        ("trace", head + "01/02/2017 13:00,5,1", "line 3: in '01/02/2017 13:00' the day or the"),
        ("trace", head + "43017.29,5,1", "line 3: '43017.29' is no date"),
        ("trace", head + "2017-10-01,soon,1", "line 3: the run time: 'soon' is not a number"),
        ("trace", head + "2017-10-01,-5,1", "line 3: the run time: -5 is not from 0"),
        ("trace", head + "2017-10-01,5,1.5", "line 3: the GPUs: 1.5 is not a whole number"),
        ("trace", head + "2017-10-01,5,5,1", "line 3: it has 4 cells"),
        ("trace", "arrival_s\trun_s\n0\t1,234", "line 2: the run time: '1,234' could have"),
        ("trace", "arrival_s;run_s\n0;3.600", "line 2: the run time: '3.600' could have"),
        ("trace", head + "#DIV/0!,5,1", "line 3: '#DIV/0!' is not a date"),
        ("trace", head + "201710090700,5,1", "line 3: '201710090700' is no Unix time"),
        ("trace", 'arrival_s,run_s,name\n0,5,"a\n1,5,b\n', "line 2: a quote is not closed"),
        ("etc", "1OO,50\n100,50\n", "line 2: it starts with a time"),
        ("etc", "a,1,2\nTotal,1,2\n", "line 2: 'Total' is no task"),
        ("trace", "1 0 0 9" + " 1" * 14 + "\n2 0 0 9\n", "line 2: a job of an SWF log has 18"),
        ("trace", "user,jobs,gpu_hours\nann,1,2", "line 1: this starts neither"),
        ("trace", "", "the file is empty"), ("trace", head.encode("utf-16"), "UTF-"),
        ("etc", "2 2\n1\n2\n3\n", "line 1: the header says 2 tasks on 2 machines, and 3"),
        ("etc", "1,2,3,4\n1,2,3\n", "line 2: it has 3 times"), ("etc", "1\n2\n", "--machines"),
        ("etc", "1.5,2\n-,NA\n", "line 2: no machine can serve"),
    ]:
        assert cause in sim.refused("sim", command, sim.file(text)), text
    assert sim.result("trace", head + "01/02/2018 13:00,5,1", "--dates", "mdy")[
        "makespan_s"] == 93 * 86400 + 5
    sim.file(head)
    for text, cause in [("[node a]\ngpu = a100:1", "line 2: gpu: a node has no such key"),
                        ("[site a]\nbandwidth = 100", "line 2: bandwidth: write a rate"),
                        ("[node a]\nsite = b", "line 2: site: there is no [site b]"),
                        ("[node a]\ncpus = 1\ncpus = 2", "line 3: cpus: it is given twice"),
                        ("gpus = a100:1", "line 1: gpus: put it below"), ("[site a]", "1 to")]:
        assert cause in sim.refused("sim", "trace", "input", "--cluster", sim.file(text, "cluster"))


def test_an_swf_log_runs_on_its_stated_processors_under_the_rules_given(sim):
    log = "; MaxProcs: 4\n" + "".join(
        f"{number} {at} -1 {run} {width} -1 -1 -1 {limit} -1 1 {user} 1 -1 -1 -1 -1 -1\n"
        for number, (at, run, width, limit, user) in enumerate([
            (0, 100, 3, 100, 1), (1, 100, 4, 100, 2), (2, 80, 1, 50, 3), (3, -1, 1, 50, 3)]))
    easy, off = (sim.result("trace", log, "--backfill", mode) for mode in ("easy", "off"))
    assert [[user["mean_wait_s"] for user in each["users"]] for each in (easy, off)] == [
        [0, 99, 0], [0, 99, 198]]
    assert (easy["timed_out"], easy["skipped_causes"]) == (
        1, [{"cause": "the log lacks its run time", "jobs": 1}])
    broke = sim.result("trace", log, "--config", sim.file(
        "[grid]\nprepaid = yes\n[partition all]\nnodes = all\nprice = 1", "rules"))
    assert broke["skipped"] == 4 and "InsufficientFunds" in broke["skipped_causes"][0]["cause"]


def test_a_gavel_job_takes_its_steps_over_its_throughput(sim):
    trace = table([["net (16)", "run, it", "-n", 1, 1000, 0.0, gpus] for gpus in (1, 2, 4)], "\t")
    cluster = "[node old]\ngpus = k80:4\n[node new]\ngpus = v100:4"
    assert "--throughputs" in sim.refused("sim", "trace", sim.file(trace))
    sim.file("job_type\tgpus\tk80\tv100\tk80_unconsolidated\nnet (16)\t1\t1\t10\t99\n"
             "net (16)\t2\tNA\t20\t99\n", "gavel-throughputs.tsv")
    for placement, completion_s in ("min-min", (100 + 50) / 2), ("first-fit", (1000 + 50) / 2):
        result = sim.result("trace", trace, "--placement", placement, cluster=cluster)
        assert (result["mean_completion_s"], result["skipped"]) == (completion_s, 1)


def test_a_sites_link_counts_and_one_that_does_not_lend_is_not_used(sim):
    def completion_s(send_mib, far):
        cluster = (f"[site home]\n[site far]\nbandwidth = 8Mbit\n{far}\n[node a]\ngpus = v100:1\n"
                   "[node b]\ngpus = a100:1\nsite = far")
        return sim.result("trace", f"arrival_s,run_s,estimate_s,send_mib\n0,1000,1000,{send_mib}",
                          cluster=cluster)["mean_completion_s"]

    # At home the files are copied too, at 1 Gbit/s.
    assert [completion_s(100, ""), completion_s(1000, ""), completion_s(0, "lends = no")] == [
        pytest.approx(400 + 104.85), pytest.approx(1000 + 8.38), 1000]


def test_each_site_has_its_own_rules(sim):
    def end_s(user_site, far, *options):
        cluster = (f"[site far]\n{far}\n[node a]\ngpus = a100:2\n"
                   "[node b]\ngpus = a100:2\nsite = far")
        jobs = "arrival_s,run_s,user,user_site\n" + 12 * f"0,100,kim,{user_site}\n"
        return sim.result("trace", jobs, *options, cluster=cluster)["makespan_s"]

    one_job = sim.file("[qos normal]\nmax_running_per_user = 1", "one.ini")
    only_kim = sim.file("[qos normal]\nusers = kim", "kim.ini")
    assert [end_s("home", ""), end_s("home", "", "--config", one_job),
            end_s("home", f"rules = {one_job}", "--config", one_job)] == [300, 400, 600]
    # In a site's file, a plain name is that of its own user.
    assert [end_s(site, f"rules = {only_kim}") for site in ("far", "home")] == [300, 600]
    lost = sim.file("[site far]\nrules = lost.ini\n[node a]", "cluster")
    assert "the rules of site far" in sim.refused("sim", "trace", "input", "--cluster", lost)


def test_a_grids_own_usage_is_replayed(grid, me, sim):
    me.run("wait", me.submit("-G", 1, "-J", '=a,"b"', "--array", "1-3", "--", "true"))
    grid.add_user("ann").run("run", "-c", 2, "--", "true")
    usage = me.run("usage", "--csv").stdout
    result = sim.result("trace", usage, cluster="[node a]\ngpus = a100:2\nmem = 64G")
    assert {user["user"]: user["jobs"] for user in result["users"]} == {"ann": 1, me.name: 3}
    assert result["gpu_hours"] == pytest.approx(
        sum(row["gpu_hours"] for row in me.json("usage")), abs=1e-8)
    assert sim.result("trace", usage.partition("\n")[2], "--cluster", "cluster") == result


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def test_compare_answers_what_if_in_a_table_and_a_page(grid, sim):
    options = [*EXAMPLE, "--policy", "fcfs", "--placement", "balanced-min-min", "--add", "l40:4"]
    base, fcfs, balanced, more = sim.json_of("sim", "compare", *options, "--html", "page")
    assert {key: base[key] for key in base if key not in ("scenario", "terms")} == sim.json_of(
        "sim", "trace", *EXAMPLE)
    assert fcfs["median_user_wait_s"] > 2 * base["median_user_wait_s"]
    assert balanced["mean_batch_s"] < base["mean_batch_s"]
    assert more["mean_wait_s"] < base["mean_wait_s"] and "8 l40 in 5 nodes" in more["terms"]
    page = Page(grid.work / "page")
    assert page.tags.count("svg") == 2 + 4 and page.tags.count("rect") > 4 * base["jobs"]
    assert len(sim.run("sim", "compare", *EXAMPLE).stdout.splitlines()) == 1 + 9
    assert "cannot write no/page" in sim.refused("sim", "compare", *EXAMPLE, "--html", "no/page")
    assert "is no HTML page" in sim.refused("sim", "compare", *EXAMPLE, "--html", sim.file("mine"))


def test_run_times_are_for_one_model_in_every_scenario_and_guesses_are_reported(sim):
    options = [sim.file("arrival_s,run_s,gpu\n0,1000,8"), "--cluster",
               sim.file("[node a]\ngpus = v100:1", "old"), "--other-cluster",
               sim.file("[node a]\ngpus = a100:1", "new"), "--add", "l4O:1"]
    said = sim.run("sim", "compare", *options).stderr
    for doubt in "column 'gpu' is not used", "for the model v100", "known for the model 'l4O'":
        assert doubt in said
    for more, seconds in ([], [1000, 800, 400]), (["--ran-on", "a100"], [2500, 2000, 1000]):
        results = sim.json_of("sim", "compare", *options, *more)
        assert [each["makespan_s"] for each in results] == seconds


def test_jobs_that_come_together_are_not_sorted_by_their_run_times(sim):
    rows = [["arrival_s", "run_s"], *([0, seconds] for seconds in range(1, 301))]
    result = sim.result("trace", table(rows), "--policy", "fcfs", cluster="[node a]\ngpus = t4:1")
    assert result["mean_wait_s"] == pytest.approx(result["makespan_s"] / 2, rel=0.1)


def test_names_stay_text_in_the_table_and_the_page(grid, sim):
    name = "<script src=x>&\x1b[31m'"
    sim.file(f"arrival_s,run_s,user,name\n0,5,{name},{name}\n", "<b>")
    assert "\x1b" not in sim.run("sim", "trace", "<b>").stdout
    sim.run("sim", "compare", "<b>", "--html", "page")
    page = Page(grid.work / "page")
    assert not {"script", "b", "link", "img"} & set(page.tags)
    assert not {"src", "href"} & page.attributes and "<script src=x>&\\x1b[31m'" in page.text


def test_progress_shows_on_a_terminal_only(sim):
    with Terminal(sim, "sim", "trace", *EXAMPLE) as terminal:
        terminal.expect(r"replaying: \d+%, \d+ of \d+ jobs")
    assert sim.run("sim", "trace", *EXAMPLE).stderr == ""


def test_the_example_workload_is_what_its_script_makes():
    made = subprocess.check_output([sys.executable, ROOT / "examples/make_workload.py"])
    assert made == EXAMPLE[0].read_bytes()
