"""A move is killed after each of its steps, and ends as if it never had been."""

import os
import signal
import threading
from pathlib import Path

import pytest

from grid import PATIENCE_S
from moving import (ABANDONED, DONE, GPUS, INSTALLING, PRICED, RECEIVED, RECEIVING, Probe, Relay,
                    arrival_in_folder, await_node, departure_of, free_address, money_of,
                    own_broker, run_job, runs_of, second_grid)
from peer import Keys, membership, parse_token, pb


class Move:
    """A site with a user, a node, money and a finished job, and the command that moves it."""

    def __init__(self, grid, old, operator):
        self.old, self.operator = old, operator
        self.kim = old.add_user("kim", by=operator)
        old.add_worker("big1", *GPUS, token=operator.invite("worker"), owned=False)
        operator.run("admin", "credit", "kim", 100)
        run_job(self.kim, "--chdir", "/tmp")
        self.books = money_of(operator), runs_of(operator)
        self.probe = Probe(old.broker, Keys.load(operator.home), membership(operator.home).grid)
        self.relays = [Relay(old.address)]
        operator.run("join", "--broker", self.relays[0].address)
        if old is grid:
            self.new = own_broker(grid)
            self.command = ["admin", "leave", "--to", self.new.state, "--listen", free_address()]
            self.arrival = lambda: arrival_in_folder(self.new.state, "b")
        else:
            self.new, self.token = grid.broker, grid.operator.invite("site", "b")
            self.relays.append(Relay(grid.address))
            self.command = ["join", self.token, "--broker", self.relays[1].address]
            token = parse_token(self.token)
            probe = Probe(self.new, Keys(token.invitation_seed), token.grid)
            self.arrival = lambda: probe.ask(arrive=pb.ArrivalRequest()).arrival
        self.process = None
        # Each relayed connection has its own thread, but they share the probes and the process.
        self.lock = threading.Lock()

    def state(self):
        arrival, departure = self.arrival(), departure_of(self.probe)
        assert arrival.stage < INSTALLING or departure in ("handed over", "left"), "two live copies"
        assert departure != "left" or arrival.stage == DONE, "no live copy"
        return departure, arrival.stage, arrival.pages

    def run(self, drops):
        """Runs the command while `drops` sees each reply first, and returns its exit status."""
        def while_it_runs():
            with self.lock:
                return self.process and self.process.poll() is None and drops()

        for relay in self.relays:
            relay.drops = while_it_runs
        with self.lock:
            self.process = self.operator.start(*self.command)
        self.said = self.process.communicate(timeout=PATIENCE_S)[1]
        with self.lock:
            status, self.process = self.process.returncode, None
        return status

    def kill_command(self):
        self.process.kill()
        return True

    def kill_brokers(self):
        for child in Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text(
                ).split():
            os.kill(int(child), signal.SIGKILL)
        running = [broker for broker in (self.old.broker, self.new) if broker.process]
        for broker in running:
            broker.kill()
            broker.launch()
        for broker in running:
            assert broker.process.stdout.readline(), broker.log()
        return True

    def stop_at(self, departure, stage):
        status = self.run(lambda: self.state()[:2] == (departure, stage) and self.kill_command())
        assert status < 0, self.said

    def check_finished(self):
        assert self.state()[:2] == ("left", DONE)
        if not self.new.process:
            self.new.start()
        assert (money_of(self.operator), runs_of(self.operator)) == self.books
        await_node(self.kim, "big1")
        assert len(self.kim.json("nodes")) == 1
        run_job(self.kim, "--chdir", "/tmp")
        self.operator.run("admin", "audit")


@pytest.fixture(params=["join", "leave"])
def move(grid, request):
    grid.start_broker("currency = EUR")
    with second_grid(grid) as lab:
        if request.param == "join":
            made = Move(grid, lab, lab.start_broker(PRICED))
        else:
            operator = grid.add_site("b", "bea")
            lab.rules.write_text("[grid]\n" + PRICED)
            operator.run("admin", "reload", lab.rules)
            made = Move(grid, grid, operator)
        yield made
        for relay in made.relays:
            relay.close()


@pytest.mark.parametrize("victim", ["command", "brokers"])
def test_a_kill_after_each_step_loses_and_doubles_nothing(move, victim):
    seen = [move.state()]

    def kill_after_a_step():
        if (state := move.state()) == seen[-1]:
            return False
        seen.append(state)
        return getattr(move, f"kill_{victim}")()

    for _ in range(50):
        if (status := move.run(kill_after_a_step)) == 0:
            break
        assert status < 0 or "until you run this command again" in move.said, move.said
    assert status == 0, move.said
    assert {departure for departure, _, _ in seen} == {"open", "closed", "handed over", "left"}
    assert {pages for _, _, pages in seen} >= set(range(1, seen[-1][2] + 1))
    move.check_finished()


def test_a_move_can_be_cancelled_until_it_is_committed(move):
    operator, cancel = move.operator, [*move.command, "--cancel"]
    move.stop_at("closed", RECEIVING)
    for refused in (move.kim.refused("submit", "--", "true"),
                    operator.refused("admin", "credit", "kim", 1),
                    operator.refused("admin", "invite", "user", "lee")):
        assert "is closed, since" in refused
    assert runs_of(operator) == move.books[1]
    operator.run("join", "--cancel")
    assert move.state()[0] == "open"

    move.stop_at("handed over", RECEIVED)
    assert "only the broker at" in operator.refused("join", "--cancel")
    operator.run(*cancel)
    assert move.state()[:2] == ("open", ABANDONED)
    run_job(move.kim, "--chdir", "/tmp")
    move.books = money_of(operator), runs_of(operator)

    assert move.run(lambda: move.state()[1] >= INSTALLING and move.kill_command()) < 0
    assert "already" in operator.refused(*cancel)
    operator.run(*move.command)
    move.check_finished()
