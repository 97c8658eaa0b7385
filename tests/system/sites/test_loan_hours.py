"""A loan's hours follow its lender's time zone."""

import datetime

import pytest

from grid import until

UTC = datetime.timezone.utc


@pytest.fixture
def clock(grid):
    """Sets the wall clock of the broker and of the lender's worker, which are in other zones."""
    path = grid.folder / "clock"
    path.write_text("0")
    grid.start_broker("heartbeat = 1s",
                      env=grid.other_machine(OTHER_CLOCK_FILE=path, TZ="America/New_York"))
    grid.lender = grid.add_site("b", "bea")
    grid.add_worker("far", "--gpus", "l40:1", token=grid.lender.invite("worker"), owned=False,
                    env=grid.other_machine(OTHER_CLOCK_FILE=path, TZ="Asia/Tokyo"))

    def set_to(years_ahead, month, hour):
        now = datetime.datetime.now(UTC)
        then = datetime.datetime(now.year + years_ahead, month, 15, hour, 30, tzinfo=UTC)
        (grid.folder / "next").write_text(str(int((then - now).total_seconds())))
        (grid.folder / "next").replace(path)
    return set_to


def test_the_hours_move_with_the_lenders_clocks(grid, clock):
    me = grid.operator
    loan = grid.lender.json_of("admin", "trust", "home", "--hours", "20-8",
                               env={"TZ": "Europe/Berlin"})
    assert loan["time_zone"] == "Europe/Berlin" and loan["utc_offset_s"] in (3600, 7200)
    # Signing the site policy again, in another zone, leaves the loan in its own.
    assert "20-8 (Europe/Berlin, " in grid.lender.run("admin", "lend", "home", "--gpus", 1,
                                                      env={"TZ": "Asia/Tokyo"}).stdout
    # 18:30 UTC is 19:30 in Berlin's winter and 20:30 in its summer; 06:30 is 07:30 and 08:30.
    for years_ahead, month, hour, is_open in [(1, 1, 18, False), (1, 7, 18, True), (2, 1, 6, True),
                                              (2, 7, 6, False), (30, 7, 18, True),
                                              (3, 1, 18, False)]:
        clock(years_ahead, month, hour)
        job = me.submit("--site", "b", "-G", 1, "-t", "1m", "--", "true")
        if is_open:
            assert me.ended(job)["state"] == "COMPLETED"
            continue
        opens = "14:00:00 EST" if month == 1 else "14:00:00 EDT"
        until(lambda: opens in me.run("why", job).stdout, "the time at which the loan opens")
        me.run("cancel", job)


def test_a_misspelt_time_zone_is_refused(lab):
    said = lab.refused("admin", "lend", "home", "--hours", "20-8", env={"TZ": "Europe/Berlim"},
                       status=2)
    assert "does not know the time zone 'Europe/Berlim'" in said
