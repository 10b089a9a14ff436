"""A Celery application, made alike by the worker and by its callers.

As a program it is the worker: `python -m support.celery_app URL QUEUE QUEUE_TYPE BACKEND`.
"""

import sys
import time
from pathlib import Path

from celery import Celery
from kombu import Exchange, Queue

DELAY_LEVELS = 28


def names_in_broker(queue):
    """The queues and exchanges that outlast the application."""
    delays = [f"celery_delayed_{level}" for level in ["delivery", *range(DELAY_LEVELS)]]
    return [queue, f"{queue}.pidbox", f"reply.{queue}.pidbox", f"{queue}.events", *delays]


def make_app(url, queue, queue_type, backend):
    app = Celery("interop", broker=url, backend=backend, set_as_current=False)
    # A worker holds a delayed task of a classic queue itself. For a quorum queue behind a topic
    # exchange, Celery builds a ladder of TTL queues in the broker.
    exchange = Exchange(queue, "topic" if queue_type == "quorum" else "direct")
    app.conf.update(
        task_queues=[Queue(queue, exchange, queue, queue_arguments={"x-queue-type": queue_type})],
        task_default_queue=queue,
        task_acks_late=True,
        broker_transport_options={"confirm_publish": True},
        control_exchange=queue,
        event_exchange=f"{queue}.events",
    )

    @app.task(name="add", shared=False)
    def add(left, right):
        return left + right

    @app.task(name="clock", shared=False)
    def clock():
        return time.time()

    @app.task(name="flaky", shared=False, bind=True, max_retries=2)
    def flaky(task, failures, countdown):
        if task.request.retries < failures:
            raise task.retry(exc=LookupError("still failing"), countdown=countdown)
        return task.request.retries

    @app.task(name="await_file", shared=False, bind=True, max_retries=None)
    def await_file(task, path):
        if not Path(path).exists():
            raise task.retry(countdown=1)
        return Path(path).name

    return app


if __name__ == "__main__":
    # Two processes would tear the result file of a task that is redelivered.
    options = ["--concurrency=1", "--loglevel=INFO"]
    make_app(*sys.argv[1:]).worker_main(["worker", *options])
