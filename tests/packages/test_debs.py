"""The packages, and their services under systemd."""

import subprocess

from debian_guest import DEBS
from server import INSTALL, as_alice, findings, create_grid, reach, submit_gated, token_in

MAIN_PID = "systemctl show --value --property MainPID gpool-worker"


def test_lintian_finds_no_errors():
    debs = sorted(DEBS.glob("*.deb"))
    assert len(debs) == 3
    subprocess.run(["lintian", "--allow-root", "--fail-on", "error", *debs], check=True)


def test_gpool_up_the_manual_and_completion(debian):
    debian.sh(INSTALL)
    assert debian.attempt("systemctl is-active gpool-broker gpool-worker")[1] == "inactive\n" * 2
    assert debian.attempt("systemctl is-enabled gpool-broker gpool-worker")[1] == "disabled\n" * 2
    debian.sh(as_alice("gpool up --gpus a100:1"))
    assert debian.sh(as_alice("gpool run -G 1 -- id -un")) == "alice\n"
    assert ("cgroups", "warning") in findings(debian, as_alice("gpool doctor --json"))
    debian.sh(as_alice("gpool down"))
    assert "--dry-run" in debian.sh("man gpool submit")
    assert "_gpool" in debian.sh("bash -c '. /usr/share/bash-completion/bash_completion; "
                                 "_completion_loader gpool; complete -p gpool'")
    assert debian.sh("zsh -fc 'autoload compinit; compinit -D; echo $_comps[gpool]'") == "_gpool\n"
    assert "needs root" in debian.attempt(as_alice("gpool setup broker"))[1]


def test_the_services_from_setup_to_purge(debian):
    debian.sh(INSTALL)
    assert debian.sh("systemd-analyze verify gpool-broker.service gpool-worker.service") == ""
    create_grid(debian)
    assert debian.sh(f"stat -c %U /proc/{debian.json('status')['broker']['pid']}") == "gpool\n"
    assert "first operator already" in debian.attempt("gpool setup broker")[1]
    token = token_in(debian.gpool("admin", "invite", "worker"))
    debian.gpool("setup", "worker", token, "--gpus", "RTX 4090:2")
    debian.until("gpool gpus | grep 'RTX 4090'")
    assert debian.sh(as_alice("gpool run -G 1 -- id -un")) == "alice\n"
    assert not {"processes", "memory", "cores"} & set(debian.json("nodes")[0]["not_enforced"])
    seen = findings(debian, "gpool doctor --json")
    assert {("daemons", "ok"), ("cgroups", "ok")} <= seen
    assert "problem" not in {status for _, status in seen}
    assert ("cgroups", "skipped") in findings(debian, as_alice("gpool doctor --json"))

    job, pid = submit_gated(debian, "-G 1")
    for disruption in ("systemctl restart gpool-worker",
                       "systemctl stop gpool-worker && systemctl start gpool-worker",
                       f"kill -KILL $({MAIN_PID})",
                       f"{INSTALL} --reinstall",
                       f"gpool setup worker {token} --gpus 'RTX 4090:2' --run-as nobody",
                       f"gpool setup worker {token} --map nowhere 2>&1 | grep 'runs as before'"):
        before = int(debian.sh(MAIN_PID))
        debian.sh(disruption)
        debian.until(f"pid=$({MAIN_PID}); ((pid && pid != {before}))")
        debian.until("gpool status | grep '1 of 1 up'")
        assert "gpool-" in debian.sh(f"cat /proc/{pid}/cgroup"), disruption
    debian.sh(f"touch /home/alice/go-{job}")
    assert reach(debian, job, "COMPLETED")["attempts"] == 1
    assert debian.gpool("logs", job) == "done\n"

    debian.sh("echo 'currency = CNY' >> /etc/gpool/rules.ini && gpool admin reload")
    debian.gpool("admin", "invite", "local")
    debian.reboot()
    debian.until("gpool status | grep '1 of 1 up'")
    debian.sh("useradd --create-home bob")
    assert debian.sh("runuser --login bob -c 'gpool run -- id -un'").endswith("\nbob\n")

    debian.sh("apt-get purge -y gpool libgpool1 libgpool-dev")
    assert debian.attempt("systemctl is-active gpool-broker gpool-worker")[1] == "inactive\n" * 2
    assert debian.sh("find /etc /usr -name '*gpool*'") == ""
    debian.sh("test -s /var/lib/gpool/key")
