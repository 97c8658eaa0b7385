"""What the tests of the guests' sandbox share."""

PYTHON = "/usr/bin/python3"


def shell(user, script, *options, **named):
    return user.run("run", *options, "--", "sh", "-c", script, **named).stdout


def restart(worker, *options, place=()):
    worker.stop()
    worker.args += options
    worker.place = place
    worker.start()
