"""Whether a process is frozen, by its cgroup or by a signal."""

from pathlib import Path

from grid import stat_fields


def is_frozen(pid):
    unified = Path(f"/proc/{pid}/cgroup").read_text().rpartition("0::")[2].strip()
    events = [Path(f"{mount}{unified}/cgroup.events")
              for mount in ("/sys/fs/cgroup", "/sys/fs/cgroup/unified")]
    return stat_fields(pid)[0] == "T" or any(
        path.exists() and "frozen 1" in path.read_text() for path in events)
