"""Waiting on conditions, never for a fixed time."""

import time

# Generous, because it is only ever reached by a test that fails.
PATIENCE_SECONDS = 30


def eventually(condition, what, pause=lambda: time.sleep(0.01)):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        pause()
    return result


def stopwatch():
    """Gives the milliseconds since now, to show that something was not early."""
    start = time.monotonic()
    # A broker may round its clock down to a millisecond.
    return lambda: (time.monotonic() - start) * 1000 + 1
