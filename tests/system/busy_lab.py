"""A grid with a GPU in every state, for the tests of the console and the web page."""

import os

from driver import Driver, cards
from grid import until

NASTY = '=1+1\x1b[31m<img src=x onerror=alert(1)>"\\\n中文'
RULES = """heartbeat = 1s
currency = CNY
default_qos = normal
[partition A100]
gpu_model = A100
price = 3600
[qos normal]
max_running_per_user = 3
[user alice]
share = 2
"""


class BusyLab:
    """Jobs 1 and 2 run on gpu1, which also has a foreign, a faulty and a held GPU. Job 3 waits."""

    def __init__(self, grid):
        self.grid = grid
        self.me = grid.start_broker(RULES)
        self.alice = grid.add_user("alice")
        self.driver = Driver(grid, cards(5))
        self.driver.cards[2].computes = {os.getpid(): 20480}
        self.driver.save()
        grid.add_worker("gpu1", "--cpus", 16, env=self.driver.env)
        until(lambda: len(self.me.json("gpus")) == 5, "the GPUs")
        self.driver.cards[4].state = "lost"
        self.driver.save()
        until(lambda: [gpu["state"] for gpu in self.me.json("gpus")].count("free") == 3, "3 GPUs")
        self.alice.submit("-G", 1, "-J", "训练模型", "--", "sh", "-c",
                          'printf "10%%\\r99%%\\n\\033[2Jloss\\t1\\n"; "$@"', "s3cret-argument",
                          *grid.gated, env={"S3CRET": "s3cret-value"})
        self.me.submit_gated("-G", 1, "-J", "notebook")
        self.alice.submit_gated("-G", 2, "-J", NASTY)
        for job in 1, 2:
            card = self.card_of(job)
            card.computes, card.percent = {grid.pid_of(job): 61440 // job}, 93 * (job == 1)
        self.driver.save()

    def finish(self, *jobs):
        """Ends jobs. It first clears their GPUs, or their processes would show as foreign."""
        for card in self.driver.cards[:2]:
            card.computes, card.percent = {}, 0
        self.driver.save()
        self.grid.finish(*jobs)

    def card_of(self, job):
        uuid, = self.me.reach(job, "RUNNING")["gpu_uuids"]
        return next(card for card in self.driver.cards if card.uuid == uuid)
