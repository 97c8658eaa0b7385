"""Steps that several of the packages' tests take in the Debian guest."""

import json
import shlex

from grid import until

INSTALL = "DEBIAN_FRONTEND=noninteractive apt-get install -y /srv/debs/*.deb"


def as_alice(line):
    return f"runuser --login alice -c {shlex.quote(line)}"


def token_in(output):
    return next(word for word in output.split() if word.startswith("gpool1-"))


def create_grid(debian):
    """Sets up a broker, with root as its operator and alice as a user."""
    debian.gpool("join", token_in(debian.gpool("setup", "broker", "--listen", "127.0.0.1:7800")))
    invitation = token_in(debian.gpool("admin", "invite", "user", "alice"))
    debian.sh(as_alice(f"gpool join {invitation}"))


def submit_gated(debian, options=""):
    """Submits a job as alice that runs until ~/go-ID exists. Returns its id and its pid."""
    job = int(debian.sh(as_alice(
        f"gpool submit {options} -- sh -c 'echo $$ > pid-$GPOOL_JOB_ID; "
        "until [ -e go-$GPOOL_JOB_ID ]; do sleep 1; done; echo done'")))
    return job, int(debian.until(f"grep . /home/alice/pid-{job}"))


def reach(debian, job, state):
    return until(lambda: (shown := debian.json("show", job))["state"] == state and shown,
                 f"job {job} to be {state}")


def findings(debian, line):
    return {(each["check"], each["status"]) for each in json.loads(debian.attempt(line)[1])}
