"""Runs gpool doctor, and picks out its findings."""

import json


def examine(user, *daemons, status=None, **options):
    """Returns the findings, after checking the exit status and that each fault has a remedy."""
    states = [word for daemon in daemons for word in ("--state", daemon.state)]
    result = user.run("doctor", "--json", *states, status=status, **options)
    findings = json.loads(result.stdout)
    assert result.returncode == any(each["status"] == "problem" for each in findings)
    assert all(each["remedy"] for each in findings if each["status"] in ("warning", "problem"))
    return findings


def only(findings, check, status):
    [found] = [each for each in findings if (each["check"], each["status"]) == (check, status)]
    return found
