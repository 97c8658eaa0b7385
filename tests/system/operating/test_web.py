"""gpool web: its routes, its metrics, and its page in Chromium."""

import http.client
import json
import os
import re
import shutil
import socket
import subprocess
import time
from urllib.parse import urlsplit

import pytest

from busy_lab import NASTY, BusyLab
from freezing import is_frozen
from grid import BUILD, IS_ROOT, PATIENCE_S, until

ROUTES = "/", "/api/grid", "/api/usage", "/metrics"


class Web:
    def __init__(self, user, *args, **options):
        self.process = user.start("web", *args, **options)
        self.url = self.process.stdout.readline().strip()
        assert self.url, self.process.stderr.read()
        self.address, self.token = urlsplit(self.url).netloc, self.url.partition("token=")[2]

    def ask(self, path, method="GET", token=None):
        connection = http.client.HTTPConnection(self.address, timeout=PATIENCE_S)
        token = self.token if token is None else token
        connection.request(method, path, None, token and {"Authorization": f"Bearer {token}"} or {})
        reply = connection.getresponse()
        text = reply.read().decode()
        connection.close()
        return reply.status, text

    def get(self, path):
        status, text = self.ask(path)
        assert status == 200, text
        return json.loads(text) if path.startswith("/api") else text

    def stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE_S) == 0


@pytest.fixture
def busy(grid):
    return BusyLab(grid)


@pytest.fixture
def browser(grid):
    webdriver = pytest.importorskip("selenium.webdriver", reason="needs Selenium")
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    options.ignore_local_proxy_environment_variables()
    for flag in ["headless", "disable-gpu", "disable-quic", "disable-background-networking",
                 "disable-component-update", "disable-dev-shm-usage", "disable-sync",
                 "no-first-run", "no-proxy-server", "window-size=1280,1100",
                 "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
                 f"user-data-dir={grid.folder}/chromium"] + ["no-sandbox"] * IS_ROOT:
        options.add_argument("--" + flag)
    driver = webdriver.Chrome(options=options, service=webdriver.chrome.service.Service(
        shutil.which("chromedriver"), env=grid.env))
    yield driver
    driver.quit()


def test_every_route_needs_the_token_and_only_reads(me):
    web = Web(me)
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\?token=[0-9a-f]{32}", web.url)
    for path in ROUTES:
        for token in "", "0" * 32, web.token[:-1], web.token + "0":
            assert web.ask(path, token=token)[0] == 401
            assert web.ask(f"{path}?token={token}", token="")[0] == 401
        assert web.ask(f"{path}?token={web.token}", token="")[0] == web.ask(path, "HEAD")[0] == 200
        assert web.ask(path, "POST") == (405, "this page is read-only\n")
    assert web.ask("/../etc/passwd")[0] == 404
    assert web.ask("/api/usage?days=0")[0] == web.ask("/api/usage?days=--help")[0] == 400
    assert web.get("/api/grid?find=%ff%00")["jobs"] == []

    host, port = web.address.split(":")
    silent = [socket.create_connection((host, port)) for _ in range(50)]
    silent[0].sendall(b"\xff" * 1000 + b"\r\n\r\n")
    assert web.get("/api/grid")["gpus"]["free"] == 2
    assert "give another --listen" in me.refused("web", "--listen", web.address)
    web.stop()
    for each in silent:
        each.close()


def test_the_token_is_private_and_lasts_until_it_is_replaced(me):
    def token_of(*args):
        web = Web(me, *args)
        web.stop()
        return web.token

    first, path = token_of(), me.home / "web-token"
    assert os.stat(path).st_mode & 0o077 == 0
    path.write_text(f"\ufeff {first} \r\n\r\n")
    assert token_of() == first
    for damaged in "", first[:-1], first + "0":
        path.write_text(damaged)
        assert "--new-token replaces it" in me.refused("web")
    path.write_text(first)
    running = Web(me)
    second = token_of("--new-token")
    assert [running.ask("/", token=token)[0] for token in (first, second)] == [401, 200]


def test_a_running_jobs_time_leaves_out_the_time_that_it_was_frozen(grid):
    me = grid.start_broker("heartbeat = 1s\nrequeue_after = 6s")
    grid.add_worker("gpu1", "--cpus", 4)
    job = me.submit_gated("--requeue")
    pid = grid.pid_of(job)
    grid.broker.kill()
    until(lambda: is_frozen(pid), "the job to be frozen")
    frozen_at = time.monotonic()
    until(lambda: time.monotonic() > frozen_at + 4, "four seconds to pass")
    grid.broker.start()
    until(lambda: not is_frozen(pid), "the job to go on")
    web = Web(me)

    def seconds_in(*command):
        row = me.run(*command).stdout.partition("RUNNING")[2]
        minutes, seconds = re.search(r" (\d+):(\d\d)\b", row).groups()
        return 60 * int(minutes) + int(seconds)

    def agrees(shown_s):
        return seconds_in("queue") <= shown_s() <= seconds_in("queue")

    until(lambda: agrees(lambda: web.get("/api/grid")["jobs"][0]["elapsed_s"]), "the page")
    until(lambda: agrees(lambda: seconds_in("console", "--once", "--view", "queue")), "the console")
    assert seconds_in("queue") + 2 < time.time() - me.show(job)["started_at"]


def test_it_shows_the_grid_and_no_ones_command_or_environment(busy):
    web = Web(busy.me)
    states = ["busy", "idle", "foreign", "reserved", "faulty"]
    until(lambda: [gpu["state"] for gpu in web.get("/api/grid")["nodes"][0]["gpus"]] == states,
          "every state")
    assert [(job["id"], job["name"], job["ordinal"]) for job in web.get("/api/grid")["jobs"]] == [
        (1, "训练模型", 1), (2, "notebook", 1), (3, NASTY, 2)]
    assert [job["id"] for job in web.get("/api/grid?find=ALICE")["jobs"]] == [1, 3]
    busy.alice.run("run", "--", "sh", "-c", "false s3cret", status=1)
    busy.finish(1, 2, 3)
    busy.me.run("wait", 1, 2, 3)
    busy.alice.submit("--", "sh", "-c", '"$@"', "s3cret", *busy.grid.gated, env={"S3CRET": "1"})
    until(lambda: [job["id"] for job in web.get("/api/grid")["jobs"]] == [5], "job 5")
    assert not any("s3cret" in web.ask(path)[1].lower() for path in ROUTES)

    busy.grid.finish(5)
    busy.me.run("wait", 5)
    assert web.get("/api/usage?days=2")["rows"] == busy.me.json("usage", "--by", "day,user")
    assert {row["user"] for row in Web(busy.alice).get("/api/usage")["rows"]} == {"alice"}
    web.stop()


def test_the_metrics_pass_promtool_and_never_go_stale(busy, grid):
    promtool = shutil.which("promtool") or shutil.which(BUILD / "promtool")
    if not promtool:
        pytest.skip("needs promtool")
    web = Web(busy.me)

    def metrics_with(*patterns):
        text = until(lambda: (text := web.get("/metrics")) and all(
            re.search(f"^gpool_{pattern}$", text, re.M) for pattern in patterns) and text, patterns)
        checked = subprocess.run([promtool, "check", "metrics"], input=text, capture_output=True,
                                 text=True)
        assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")
        return text

    metrics_with("broker_up 1", 'jobs{state="PENDING"} 1', r"gpu_utilization_ratio{.*} 0\.93",
                 'gpus{site="home",node="gpu1",state="idle"} 1', 'user_gpus{user="alice"} 1',
                 f"gpu_memory_used_bytes{{.*}} {60 << 30}")
    busy.finish(1)
    text = metrics_with('jobs_ended_total{state="COMPLETED"} 1', 'gpu_job_info{.*job_id="3".*} 1')
    assert r'name="=1+1\\x1b[31m<img src=x onerror=alert(1)>\"\\\\x0a中文"' in text
    grid.broker.stop()
    assert metrics_with("broker_up 0").count("\n") == 3
    assert grid.address in web.get("/api/grid")["trouble"]
    grid.broker.start()
    metrics_with("broker_up 1", 'jobs{state="RUNNING"} 2')


def test_the_page_in_chromium(busy, grid, browser):
    web = Web(busy.me)
    browser.get(web.url)

    def texts(selector):
        return browser.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map(each => each.textContent)",
            selector)

    def shows(selector, expected):
        until(lambda: texts(selector) == expected, f"{expected} in {selector}")

    shows(".gpu b", ["93%", "idle", "foreign", "reserved", "faulty"])
    shows("#queue td:nth-child(3)",
          ["训练模型", "notebook", NASTY.replace("\x1b", "\\x1b").replace("\n", "\\x0a")])
    shows("figcaption", ["GPU-hours per day", "Cost per day, CNY"])
    assert texts("img") == [] and any("alice" in title for title in texts("rect title"))
    browser.find_element("id", "find").send_keys("note")
    shows("#queue td:first-child", ["2"])
    busy.finish(2)
    shows("#queue-note", ["No job matches."])

    assert browser.execute_script("return getComputedStyle(document.body).maxWidth") == "1280px"
    assert {urlsplit(each["name"]).netloc for each in browser.execute_script(
        "return performance.getEntriesByType('resource')")} == {web.address}
    assert browser.get_log("browser") == []
    browser.set_window_size(500, 800)
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")

    grid.broker.stop()
    until(lambda: grid.address in texts("#trouble")[0], "the broker's absence")
    web.stop()
    shows("#trouble", ["Out of date: gpool web does not answer"])


def test_no_thread_of_it_or_of_a_daemon_can_take_the_stop_signal(grid):
    """A thread that did not block the signal could take it, and skip the clean shutdown."""
    env = {**grid.env, "LD_PRELOAD": str(BUILD / "tests/libthread-watch.so")}
    me = grid.start_broker(env=env)
    worker = grid.add_worker("gpu1", "--cpus", 1, env=env)
    web = Web(me, env={"LD_PRELOAD": env["LD_PRELOAD"]})
    web.get("/api/grid")
    web.stop()
    for log in web.process.stderr.read(), grid.broker.log(), worker.log():
        assert set(re.findall(r"new thread: (\w+)", log)) == {"blocked"}, log


def test_nodes_are_in_the_order_of_gpool_nodes(grid):
    me = grid.start_broker()
    for site in "site10", "site2":
        grid.add_worker(f"of-{site}", "--gpus", "l40:1", owned=False,
                        token=grid.add_site(site, "bea").invite("worker"))
    for nodes in me.json("nodes"), Web(me).get("/api/grid")["nodes"]:
        assert [node["site"] for node in nodes] == ["site2", "site10"]
