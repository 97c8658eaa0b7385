"""A broker in the wrong hands can read a job's name and resources, but nothing that is sealed."""

import ctypes
import re
import shutil

from grid import until
from rogue import BULK, Rogue
from services import Stream, serve

SECRET = b"canary"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def with_decompressed(data):
    """The data, and then the content of each zstd frame that starts anywhere in it."""
    zstd, out = ctypes.CDLL("libzstd.so.1"), ctypes.create_string_buffer(4 << 20)
    zstd.ZSTD_findFrameCompressedSize.restype = zstd.ZSTD_decompress.restype = ctypes.c_ssize_t
    pieces = [data]
    for found in re.finditer(re.escape(ZSTD_MAGIC), data):
        rest = data[found.start():]
        size = zstd.ZSTD_findFrameCompressedSize(rest, ctypes.c_size_t(len(rest)))
        size = zstd.ZSTD_decompress(out, ctypes.c_size_t(len(out)), rest,
                                    ctypes.c_size_t(max(size, 0)))
        pieces.append(out.raw[:max(size, 0)])
    return b"".join(pieces)


def run_jobs_full_of_secrets(me, folder):
    folder.mkdir()
    (folder / "canary-input").write_text("canary-content\n" * 1000)
    (folder / "canary.sh").write_text(
        '#!/bin/sh\n# canary-script\necho "$1 $canary_name $canary_inherited"\n'
        "cat canary-input canary-input; cp canary-input canary-output; echo canary-error >&2\n")
    here = {"cwd": folder, "env": {"canary_inherited": "canary-environment"}}
    job = me.submit("-J", "open-name", "--wait", "--send", ".", "--fetch", "canary-output",
                    "-o", "canary-log", "--env", "canary_name=canary-value", "canary.sh",
                    "canary-argument", **here)
    assert me.run("logs", job).stdout.startswith("canary-argument canary-value canary-environment")
    me.run("fetch", job, **here)
    assert (folder / "canary-output").exists()
    assert me.run("run", "--", "cat", stdin="canary-typed", **here).stdout == "canary-typed"

    # These jobs end with reasons that name their command or their files. Without -J, a job
    # would be named after its program, and names are not sealed.
    for options, quoted in [(["--", "canary-command"], "cannot run 'canary-command'"),
                            (["-o", "canary-input/out", "--", "true"], "canary-input/out"),
                            (["-D", "/canary-directory", "--", "true"], "/canary-directory")]:
        assert quoted in me.ended(me.submit("-J", "open-name", *options, **here))["reason"]
    (folder / "canary-full").symlink_to("/dev/full")
    last = me.submit("-o", "canary-full", "--", "echo", "canary", **here)
    assert "canary-full is incomplete" in me.ended(last)["reason"]
    return last


def test_it_cannot_read_a_job_or_its_results(grid):
    events, backup = grid.work / "events", grid.folder / "backup"
    me = grid.start_broker(f"hook = cat >> {events}")
    worker = grid.add_worker("gpu1", run_as=None)
    worker.stop()
    with Rogue(grid, me.home, worker.state) as rogue:
        worker.start()
        last = run_jobs_full_of_secrets(me, grid.work / "canary-project")
        until(lambda: re.search(rf'"id": ?{last}\b.*"COMPLETED"', events.read_text()), "the hook")
        me.run("admin", "backup", backup)
        worker.stop()
    stored = [path for path in grid.broker.state.rglob("*") if path.is_file()]
    places = {"frames": b"".join(rogue.frames), "backup": backup.read_bytes(),
              "hook": events.read_bytes(),
              "folder": b"".join(bytes(path) + path.read_bytes() for path in stored)}
    for place, data in places.items():
        assert b"open-name" in data, place
        assert not re.findall(SECRET + rb"[ -~]*", with_decompressed(data)), place
    assert "FAILED" in grid.broker.log() and SECRET.decode() not in grid.broker.log()


def test_a_sandbox_that_fails_does_not_tell_it_the_jobs_folders(grid, lab):
    ann, wrapper = grid.add_user("ann"), grid.folder / "bin/bwrap"
    wrapper.parent.mkdir()
    wrapper.write_text(f"""#!/bin/sh
        [ -e {grid.work}/broken ] && echo cannot mount /canary >&2 && exit 1
        exec {shutil.which("bwrap")} "$@"\n""")
    wrapper.chmod(0o755)
    grid.worker.stop()
    grid.worker.options["env"] = {**grid.env, "PATH": f"{wrapper.parent}:{grid.env['PATH']}"}
    with Rogue(grid, grid.worker.state) as rogue:
        grid.worker.start()
        (grid.work / "broken").touch()
        ann.submit("--site", "b", "--", "true")
        grid.worker.await_log("goes back to the queue: cannot make a guest's sandbox")
        grid.broker.await_log("is set aside: cannot make a guest's sandbox")
        assert "/canary" not in rogue.last("outcome").reason
    # A trial sandbox fails in the same way here, but its message cannot name a job's folder.
    assert not re.search("set aside.*canary", grid.broker.log())


def test_it_cannot_read_the_tasks_and_results_that_it_relays(grid, me):
    serve(me, "open-name", "--ids", "--", "cat")
    tasks = "".join(f"private-text-{number}\n" for number in range(2000))
    with Rogue(grid, me.home) as rogue:
        assert Stream(me, "open-name", "--link", "zmq").echo(tasks).finish()["link"] == "zmq"
    # The service's name is for the broker to read, so it shows that CURVE has been taken off.
    assert any(b"open-name" in frame for frame in rogue.frames)
    assert sum(len(frame) for frame in rogue.frames if frame.startswith(BULK)) > 2 * len(tasks)
    assert not any(b"private-text" in frame for frame in rogue.frames)
