"""The state of the stand-in for NVIDIA's library, which a test can change while a worker runs."""

from dataclasses import dataclass, field

from grid import BUILD


@dataclass
class Card:
    """One GPU or MIG instance. A negative number makes the driver answer "not supported"."""

    uuid: str
    name: str = "NVIDIA A100-SXM4-80GB"
    mib: int = 81920
    bus: int = 0
    minor: int = -1
    used_mib: int = 0
    percent: int = 0
    state: str = "sound"
    computes: dict = field(default_factory=dict)  # pid -> MiB
    draws: dict = field(default_factory=dict)
    instances: list = field(default_factory=list)
    mps: dict = field(default_factory=dict)
    error: tuple = ()  # part of a function's name, and the status that it returns
    numa_node: int = -1

    def lines(self, kind="card"):
        processes = {**self.computes, **self.draws, **self.mps}
        used = self.used_mib + sum(max(mib, 0) for mib in processes.values())
        yield (f"{kind} {self.uuid} {self.mib} {self.bus} {self.minor} {used} {self.percent} "
               f"{self.state} {self.name}")
        yield f"numa {self.numa_node}"
        if self.error:
            yield "error {} {}".format(*self.error)
        for use in "computes", "draws", "mps":
            yield from (f"{use} {pid} {mib}" for pid, mib in getattr(self, use).items())
        for instance in self.instances:
            yield from instance.lines("instance")


class Driver:
    def __init__(self, grid, cards, fault=None, name="driver"):
        self.cards, self.fault = list(cards), fault
        self.path = grid.folder / name
        self.env = {**grid.env, "LD_LIBRARY_PATH": str(BUILD / "tests"),
                    "STANDIN_DRIVER": str(self.path)}
        self.save()

    def save(self):
        lines = [f"fault {self.fault}"] * bool(self.fault)
        lines += [line for card in self.cards for line in card.lines()]
        draft = self.path.with_suffix(".new")
        draft.write_text("".join(line + "\n" for line in lines))
        draft.replace(self.path)

    def set_fault(self, fault):
        self.fault = fault
        self.save()


def cards(count, **fields):
    return [Card(f"GPU-{i}", bus=i + 1, **fields) for i in range(count)]
