"""A search that is there to be killed."""

import threading

from svmtune import TunedSVC
from tests.tuning.long.rows import rings

X, Y = rings(800)


def search(checkpoint, pipe, last):
    """Reports each finished point, and hangs after `last` of them, so that no kill comes late."""
    finished = []

    def report(trial):
        finished.append((trial["params"]["C"], trial["params"]["gamma"]))
        pipe.send(finished[-1])
        if len(finished) == last:
            threading.Event().wait()

    pipe.send("begun")
    TunedSVC(checkpoint=checkpoint, callback=report).fit(X, Y)
