"""A job's files on their way to other sites, beside scp over the same links."""

import os
import shutil
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import internet
import namespaces
import scp
from grid import BUILD, IS_ROOT, seconds_for
from sites import Sites, write_noise, write_tree

ROUNDS = 3
LINKS = {"b": ("plain link", 512), "c": ("50 ms, 1% loss", 128)}
TREE_FILES, TREE_FILE_BYTES = 10_000, 4000


def stage(alice, site):
    """The seconds to the broker, and from there until the job has run."""
    began = time.monotonic()
    job = alice.submit("--hold", "--site", site, "--send", "noise", "-o", "/dev/null", "--", "true")
    sent = time.monotonic()
    alice.run("release", job)
    alice.run("wait", job)
    return sent - began, time.monotonic() - sent


def compare_with_scp(alice, peer, site, report):
    link, mib = LINKS[site]
    rounds = []
    for _ in range(ROUNDS):
        write_noise(alice.folder / "noise", mib)
        os.sync()
        copied = peer.seconds(site, "/home/alice/project/noise", "/var/tmp/noise")
        peer.internet.path_at(site, "/var/tmp/noise").unlink()
        rounds.append((copied, *stage(alice, site)))
    copied, sent, staged = (statistics.median(column) for column in zip(*rounds))
    report.figure(f"{link}, {mib} MiB, MiB/s: scp", f"{mib / copied:.1f}")
    report.figure("    gpool, from the broker into the job's copy", f"{mib / staged:.1f}")
    report.goal("    gpool / scp", f"{copied / staged:.0%}", "50%", copied / staged >= 0.5)
    report.figure("    with the snapshot and its sync at the broker",
                  f"{copied / (sent + staged):.0%}")


def measure_resending(sites, report):
    alice, lab = sites.add_alice("b"), sites.internet
    write_tree(alice.folder / "tree", TREE_FILES, TREE_FILE_BYTES)
    moved = []
    for _ in "first", "again":
        before = lab.sent_bytes("b") + lab.received_bytes("b")
        alice.submit("--hold", "--send", "tree", "--", "true")
        moved.append(lab.sent_bytes("b") + lab.received_bytes("b") - before)
    share = moved[1] / (TREE_FILES * TREE_FILE_BYTES)
    report.figure(f"a tree of {TREE_FILES:,} files, bytes on the wire: first", moved[0])
    report.goal(f"    again: {moved[1]}, which of the tree's is", f"{share:.2%}", "under 1%",
                share < 0.01)


def measure_dispatch(alice, report):
    def run_one():
        return 1000 * seconds_for(lambda: alice.run("run", "--site", "a", "-D", "/", "--", "true"))

    idle, busy = [run_one() for _ in range(50)], []
    write_noise(alice.folder / "noise", 1024)
    os.sync()
    with ThreadPoolExecutor() as pool:
        transfer = pool.submit(stage, alice, "b")
        while not transfer.done():
            busy.append(run_one())
        transfer.result()
    for name, delays in ("idle", idle), ("while 1 GiB moves", busy):
        report.figure(f"gpool run of true, median and longest ms: {name}",
                      f"{statistics.median(delays):.0f}, {max(delays):.0f}")


def measure(grid, report):
    if obstacle := "it needs root" * (not IS_ROOT) or namespaces.obstacle() or scp.obstacle():
        print(f"Staging is not measured: {obstacle}")
        return
    lab, peer = internet.Internet(grid.folder), None
    try:
        lab.create()
        # The checkout may be closed to alice, or hidden by her site's /home.
        programs = grid.folder / "bin"
        programs.mkdir()
        for program in filter(Path.is_file, BUILD.glob("gpool*")):
            shutil.copy(program, programs)
        sites = Sites(grid, lab, programs)
        alice = sites.start()
        peer = scp.Scp(lab, grid.folder)
        report.figure("TCP's congestion control",
                      Path("/proc/sys/net/ipv4/tcp_congestion_control").read_text().strip())
        for site in LINKS:
            compare_with_scp(alice, peer, site, report)
        measure_resending(sites, report)
        measure_dispatch(alice, report)
        status = Path(f"/proc/{grid.broker.process.pid}/status").read_text()
        report.figure("the broker's peak memory through all that, MB",
                      int(status.partition("VmHWM:")[2].split()[0]) * 1024 // 10 ** 6)
    finally:
        if peer:
            peer.stop()
        grid.close()
        lab.destroy()
