"""The pages under docs/reference, compared with what the programs print and accept."""

import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from urllib.request import ProxyHandler, build_opener

from driver import Card, Driver
from grid import ACCOUNT, BUILD, ROOT, User, until
from moving import free_address

REFERENCE = ROOT / "docs/reference"
GENERATOR = "tools/packaging/man_pages.py"
JSON_TYPES = {"string": str, "money": str, "integer": int, "number": (int, float), "time": float,
              "boolean": bool, "list": list, "object": dict, "map": dict}
# Where json.md says "with the fields of", as (section, place in its output): the other section.
BORROWED_FIELDS = {("gpool show", ""): "gpool queue",
                   ("gpool why", ""): "gpool queue",
                   ("The hook", ""): "gpool queue",
                   ("gpool wait", "failures[]."): "gpool queue",
                   ("gpool sites", "lends_to[]."): "gpool admin trust",
                   ("gpool status", "not_followed."): "gpool admin notice",
                   ("gpool web", "rows[]."): "gpool usage",
                   ("gpool usage --by job", ""): "gpool usage",
                   ("gpool sim compare", ""): "gpool sim trace"}
RULES = """heartbeat = 1s
currency = EUR
hook = cat >> events
[partition a100]
price = 1
[qos normal]
[alias partition]
gpu = any
"""


def table_rows(page):
    """Returns, for each heading, the cells of the table rows below it that start with code."""
    rows = defaultdict(list)
    for line in (REFERENCE / page).read_text().splitlines():
        if line.startswith("#"):
            heading = line.lstrip("# ")
        elif line.startswith("| `"):
            rows[heading].append(line.strip("| ").split(" | "))
    return rows


def names_in(cell):
    return re.findall(r"`([^`]+)`", cell)


def test_the_page_of_commands_is_up_to_date():
    made = subprocess.run([sys.executable, ROOT / GENERATOR, BUILD, "--markdown"],
                          stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout
    assert (REFERENCE / "commands.md").read_text() == made, (
        f"make it again with: python3 {GENERATOR} build --markdown > docs/reference/commands.md")


def test_the_page_of_rules_has_every_section_and_key(grid):
    def names_offered_for(rules, pattern):
        """The broker answers an unknown name with a list of all that it knows."""
        grid.rules.write_text(rules)
        said = subprocess.run([BUILD / "gpool-broker", "--config", grid.rules, "--check-config"],
                              capture_output=True, text=True, env=grid.env).stderr
        assert (offered := re.search(pattern, said)), said
        return set(re.split(", | and ", offered[1]))

    rows = table_rows("rules.md")
    sections = {"grid": "[grid]", **{kind: f"[{kind} NAME]"
                                     for kind in ("partition", "qos", "group", "user")}}
    # In the last two sections, the operator chooses the keys.
    assert names_offered_for("[xxxxxxxx]\n", "there are (.*)") == {*sections, "speed", "alias"}
    for heading in sections.values():
        documented = {name for cells in rows[heading] for name in names_in(cells[0])}
        assert documented == names_offered_for(f"{heading}\nxxxxxxxx = 1\n", r"\] takes (.*)")


def test_every_source_path_in_the_manual_exists():
    folders = "base|broker|docs|examples|proto|store|tests|tools|worker|[.]ci"
    missing = [f"{page.name}: {path}"
               for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]
               for path in re.findall(rf"(?<![\w./-])(?:{folders})/[\w.*/-]*[\w*/]",
                                      page.read_text())
               if not any(ROOT.glob(path))]
    assert not missing, "\n".join(missing)


class JsonPage:
    """Checks output against the tables of json.md, and remembers which fields it has seen."""

    def __init__(self):
        self.types = {section: {name: cells[1] for cells in rows for name in names_in(cells[0])}
                      for section, rows in table_rows("json.md").items()}
        self.unseen = {(section, name) for section in self.types for name in self.types[section]}
        self.faults = set()

    def check(self, section, output, place=""):
        for item in output if isinstance(output, list) else [output]:
            for key, value in item.items() if isinstance(item, dict) else ():
                self._check_field(section, place, key, value)
        return output

    def _check_field(self, section, place, key, value):
        name = place + key
        if not (kind := self.types[section].get(name)):
            if other := BORROWED_FIELDS.get((section, place)):
                self._check_field(other, "", key, value)
            else:
                self.faults.add(f"{section}: {name} is not documented")
            return
        self.unseen.discard((section, name))
        if value is not None and not (isinstance(value, JSON_TYPES[kind])
                                      and isinstance(value, bool) == (kind == "boolean")):
            self.faults.add(f"{section}: {name} is {value!r}, which is no {kind}")
        if kind in ("list", "object"):
            self.check(section, value, name + ("[]." if kind == "list" else "."))


def check_command(page, user, *words, section=None, status=0):
    """Runs a command with --json, and checks its output against the command's own section."""
    before = words.index("--") if "--" in words else len(words)
    output = user.run(*words[:before], "--json", *words[before:], status=status).stdout
    command = " ".join(["gpool", *words[:2 if words[0] in ("admin", "sim") else 1]])
    return page.check(section or command, json.loads(output))


def check_jobs(page, grid, me):
    job = check_command(page, me, "submit", "-G", 1, "-t", 60, "--requeue", "--", *grid.gated)["id"]
    grid.pid_of(job)
    me.slurm("scontrol", "requeue", job)
    until(lambda: (shown := me.show(job))["attempts"] == 2 and shown["usage"], "a second attempt")
    array = me.submit("--array", "0-1", "--hold", "--", "true")
    for each in job, array:
        check_command(page, me, "show", each)
    check_command(page, me, "why", array)
    check_command(page, me, "queue")
    check_command(page, me, "console")
    check_command(page, me, "admin", "priority", array, 1, section="gpool cancel")
    check_command(page, me, "hold", array, section="gpool cancel")
    check_command(page, me, "cancel", array)
    check_command(page, me, "release", "--all", section="gpool cancel")
    check_command(page, me, "wait", array, status=1)
    forward = me.start("forward", "--json", job, 8888)
    page.check("gpool forward", read_object(forward))
    grid.finish(job)
    me.ended(job)
    page.check("The hook", json.loads(first_line(grid.work / "events")))


def first_line(path):
    until(lambda: path.exists() and "\n" in path.read_text(), f"a line in {path.name}")
    return path.read_text().splitlines()[0]


def read_object(process):
    """Reads the JSON object that a command prints before it goes on running."""
    text = ""
    while line := process.stdout.readline():
        text += line
        if text.count("{") == text.count("}"):
            break
    return json.loads(text)


def check_files(page, grid, me):
    (grid.work / "input").write_text("1\n")
    (grid.work / "old").write_text("1\n")
    request = me.run("submit", "--dry-run", "--send", "input", "--signal", "USR1", "-t", 60,
                     "-d", "afterok:1", "--", "true").stdout
    page.check("gpool submit --dry-run", json.loads(request))
    # Both tasks write `same`, so each gets a folder. The single job replaces `old`.
    jobs = [me.submit("--send", "input", "--array", "0-1", "--", "touch", "same"),
            me.submit("--send", "input", "--", "touch", "old")]
    me.run("wait", *jobs)
    check_command(page, me, "fetch", ",".join(map(str, jobs)), "same", "old", status=1)


def check_services(page, grid, me):
    check_command(page, me, "serve", "echo", "--native", "--", BUILD / "echo-executor",
                  section="gpool submit")
    me.run("map", "echo", "--stats", "stats", stdin="task\n")
    page.check("gpool map --stats", json.loads((grid.work / "stats").read_text()))


def check_grid(page, grid, me):
    for command in "status", "nodes", "gpus", "rules", "cost", "balance":
        check_command(page, me, command)
    check_command(page, me, "doctor", "--state", grid.broker.state, status=None)
    for columns in "user,group,partition,qos", "site,node,day,week", "month":
        check_command(page, me, "usage", "--by", columns)
    check_command(page, me, "usage", "--by", "job", section="gpool usage --by job")
    url = page.check("gpool web", read_object(web := me.start("web", "--json")))["url"]
    for route, section in ("api/grid", "gpool console"), ("api/usage", "gpool web"):
        with build_opener(ProxyHandler({})).open(url.replace("?", f"{route}?")) as reply:
            page.check(section, json.load(reply))
    web.terminate()


def check_operators(page, grid, me):
    check_command(page, me, "admin", "credit", ACCOUNT, 10, section="gpool balance")
    check_command(page, me, "admin", "reserve", "paper", "--users", ACCOUNT, "--gpus", 1, "--start",
                  "tomorrow", "--duration", "1h", section="gpool reservations")
    check_command(page, me, "reservations")
    check_command(page, me, "admin", "reserve", "paper", "--cancel",
                  section="gpool admin reserve --cancel")
    check_command(page, me, "admin", "drain", "gpu1")
    check_command(page, me, "admin", "resume", "gpu1", section="gpool admin drain")
    grid.rules.write_text(grid.rules.read_text().replace("price = 1", "price = 2"))
    check_command(page, me, "admin", "reload")
    check_command(page, me, "admin", "backup", "backup")
    check_command(page, me, "admin", "audit", "--all")
    check_command(page, me, "admin", "invite", "local", "--off")
    check_command(page, me, "admin", "seal")


def check_sites(page, grid, me):
    other = User(grid, "bea", "b")
    token = check_command(page, me, "admin", "invite", "site", "b")["token"]
    check_command(page, other, "join", token)
    check_command(page, me, "admin", "trust", "b")
    check_command(page, me, "admin", "lend", "b", "--gpus", 1, section="gpool admin trust")
    check_command(page, me, "sites")
    me.run("admin", "credit", f"{ACCOUNT}@b", 1)
    check_command(page, me, "admin", "statement")
    check_command(page, me, "admin", "trust", "b", "--withdraw")
    check_command(page, me, "admin", "revoke", "site", "b")
    leaver = grid.add_site("c", "cy")
    check_command(page, leaver, "admin", "leave", "--cancel", section="gpool admin leave --cancel")
    check_command(page, leaver, "admin", "leave", "--to", grid.folder / "c", "--listen",
                  free_address())


def check_following(page, grid, me):
    mover = User(grid, "mover")
    mover.run("up", "--no-worker")
    mover.run("join", me.invite("site", "moved"))
    check_command(page, mover, "status")
    check_command(page, mover, "admin", "notice")
    mover.run("down")


def check_simulator(page, grid, me):
    (grid.work / "cluster").write_text("[node one]\ngpus = a100:1\ncpus = 4\n")
    (grid.work / "gpus").write_text("arrival_s,run_s,gpus,user\n0,10,1,ann\n0,10,2,ann\n")
    (grid.work / "cores").write_text("arrival_s,run_s,gpus,cpus,user\n0,10,0,1,ann\n")
    (grid.work / "matrix").write_text("1 2 3\n3 2 1\n")
    for workload in "gpus", "cores":
        check_command(page, me, "sim", "trace", workload, "--cluster", "cluster", "--timing")
    check_command(page, me, "sim", "compare", "gpus", "--policy", "fcfs")
    check_command(page, me, "sim", "etc", "matrix")


def test_the_page_of_json_has_every_field_with_its_type(grid):
    page, me = JsonPage(), grid.start_broker(RULES, cwd=grid.work)
    cards = [Card("GPU-free", bus=1), Card("GPU-foreign", bus=2, computes={os.getpid(): 100})]
    grid.add_worker("gpu1", "--cpus", 4, env=Driver(grid, cards).env)
    for check in (check_jobs, check_files, check_services, check_grid, check_operators,
                  check_sites, check_following, check_simulator):
        check(page, grid, me)
    assert not page.faults, "\n".join(sorted(page.faults))
    # These appear only once a job has run at another site, which needs a sandbox.
    assert page.unseen == {("gpool usage", "lender"), ("gpool usage", "borrower"), *(
        ("gpool admin statement", f"prices[].{name}")
        for name in ("lender", "gpu_model", "price", "charged", "attempts", "gpu_hours"))}
