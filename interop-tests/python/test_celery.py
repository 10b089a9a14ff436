"""A real Celery worker, with its gossip, remote control and results all over the broker."""

import os
import signal
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest

from support import topology
from support.celery_app import make_app, names_in_broker
from support.process import LOOPBACK_LISTENERS
from support.waiting import PATIENCE_SECONDS, eventually

QUEUE_TYPES = ["classic", "quorum"]


@pytest.fixture(scope="module", autouse=True)
def without_celery_variables():
    """They would override the application, and point it at the developer's own broker."""
    with pytest.MonkeyPatch.context() as patch:
        for variable in [name for name in os.environ if name.startswith("CELERY_")]:
            patch.delenv(variable)
        yield


@contextmanager
def running_worker(directory, broker, *settings):
    """Gives the caller's side of the application, once the worker is ready."""
    arguments = [topology.url(broker), *settings]
    log_file = directory / "worker.log"
    with log_file.open("wb") as log:
        worker = subprocess.Popen(
            [sys.executable, "-m", "support.celery_app", *arguments],
            cwd=Path(__file__).parent,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        eventually(lambda: " ready." in log_file.read_text() or worker.poll(), "the worker")
        assert worker.poll() is None
        with make_app(*arguments) as app:
            yield app
    finally:
        if worker.poll() is None:
            os.killpg(worker.pid, signal.SIGKILL)
        worker.wait()
        print(log_file.read_text())


@pytest.fixture(scope="module", params=QUEUE_TYPES)
def app(request, broker, tmp_path_factory):
    directory, queue = tmp_path_factory.mktemp("celery"), f"interop-{uuid.uuid4().hex[:12]}"
    try:
        with running_worker(directory, broker, queue, request.param, "rpc://") as app:
            yield app
    finally:
        topology.delete(broker, names_in_broker(queue))


def result(call):
    return call.get(timeout=PATIENCE_SECONDS, interval=0.05)


def test_every_task_of_a_batch_returns_its_result(app):
    calls = [app.tasks["add"].delay(number, 1) for number in range(20)]
    assert [result(call) for call in calls] == list(range(1, 21))


def test_the_worker_answers_remote_control(app):
    (reply,) = app.control.ping(limit=1, timeout=PATIENCE_SECONDS)
    assert list(reply.values()) == [{"ok": "pong"}]


def test_a_countdown_holds_a_task_back(app):
    sent = time.time()
    # Three seconds are two rungs of the ladder. A broker's clock counts whole milliseconds.
    assert result(app.tasks["clock"].apply_async(countdown=3)) >= sent + 3 - 0.002


def test_a_task_is_retried_after_a_countdown(app):
    assert result(app.tasks["flaky"].delay(failures=1, countdown=1)) == 1


def test_a_task_that_runs_out_of_retries_fails_with_its_error(app):
    with pytest.raises(LookupError, match="still failing"):
        result(app.tasks["flaky"].delay(failures=3, countdown=0))


@pytest.mark.parametrize("end", ["stop", "kill"])
@pytest.mark.parametrize("queue_type", QUEUE_TYPES)
def test_the_worker_and_a_retrying_task_outlive_a_restart(warren, tmp_path, queue_type, end):
    addresses = warren.start().addresses
    warren.config_file.write_text(LOOPBACK_LISTENERS.replace(":0", f":{addresses.amqp[1]}", 1))
    # Results sent over the broker are transient, so these go to files.
    with running_worker(tmp_path, addresses, "tasks", queue_type, f"file://{tmp_path}") as app:
        flag = tmp_path / "restarted"
        waiting = app.tasks["await_file"].delay(str(flag))
        eventually(lambda: waiting.state == "RETRY", "the first retry")
        getattr(warren, end)()
        warren.start()
        flag.touch()
        assert result(waiting) == flag.name
        assert result(app.tasks["add"].delay(1, 2)) == 3
