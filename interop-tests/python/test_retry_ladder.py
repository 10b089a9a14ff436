"""Retry with back-off as applications build it: from TTLs and dead-letter exchanges."""

import time
from datetime import datetime

import pytest

from support import amqp, topology
from support.amqp import PERSISTENT, Consumer

RUNGS_MS = [50, 100, 200]


@pytest.fixture
def named(broker, name):
    queues = {}
    yield lambda suffix: queues.setdefault(suffix, f"{name}.{suffix}")
    topology.delete(broker, queues.values())


@pytest.fixture(params=["classic", "quorum"])
def declare(request, channel, named):
    """Declares a queue whose dead letters go to another."""

    def declare_queue(suffix, dead_letters_to, ttl_ms=None):
        arguments = {
            "x-queue-type": request.param,
            "x-dead-letter-exchange": "",
            "x-dead-letter-routing-key": named(dead_letters_to),
        }
        if ttl_ms:
            arguments["x-message-ttl"] = ttl_ms
        return channel.queue_declare(named(suffix), durable=True, arguments=arguments).method.queue

    return declare_queue


def deaths(delivery):
    history = (delivery.properties.headers or {}).get("x-death", [])
    return [(death["queue"], death["reason"], death["count"]) for death in history]


def test_a_failing_job_waits_longer_on_each_rung_and_is_then_given_up(channel, declare, named):
    given_up = channel.queue_declare(named("given-up"), durable=True).method.queue
    work = declare("work", dead_letters_to="given-up")
    rungs = {ms: declare(f"wait-{ms}", dead_letters_to="work", ttl_ms=ms) for ms in RUNGS_MS}
    jobs = Consumer(channel, work)
    amqp.fill(channel, work, b"job", properties=PERSISTENT)

    job = jobs.next()
    for attempt, (wait_ms, rung) in enumerate(rungs.items()):
        job.properties.headers = (job.properties.headers or {}) | {"attempt": attempt}
        sent = time.monotonic()
        channel.basic_publish("", rung, job.body, job.properties)
        channel.basic_ack(job.tag)
        job = jobs.next()
        # A broker's clock counts whole milliseconds.
        assert (time.monotonic() - sent) * 1000 >= wait_ms - 1
        assert job.properties.headers["attempt"] == attempt
        assert deaths(job)[0] == (rung, "expired", 1)

    channel.basic_reject(job.tag, requeue=False)
    dead = Consumer(channel, given_up).next()
    assert (dead.body, dead.properties.delivery_mode) == (b"job", 2)
    assert deaths(dead)[0] == (work, "rejected", 1)


def test_a_job_that_circles_through_a_waiting_queue_counts_its_laps(channel, declare):
    work = declare("work", dead_letters_to="wait")
    wait = declare("wait", dead_letters_to="work", ttl_ms=20)
    jobs = Consumer(channel, work)
    amqp.fill(channel, work, b"job", properties=PERSISTENT)

    job = jobs.next()
    for lap in (1, 2, 3):
        channel.basic_nack(job.tag, requeue=False)
        job = jobs.next()
        assert deaths(job) == [(wait, "expired", lap), (work, "rejected", lap)]

    headers = job.properties.headers
    assert (headers["x-first-death-queue"], headers["x-first-death-reason"]) == (work, "rejected")
    assert (headers["x-last-death-queue"], headers["x-last-death-reason"]) == (wait, "expired")
    assert isinstance(headers["x-death"][0]["time"], datetime)


def test_a_job_that_sets_its_own_delay_comes_back_without_it(channel, declare):
    work = declare("work", dead_letters_to="wait")
    wait = declare("wait", dead_letters_to="work")
    jobs = Consumer(channel, work)
    amqp.fill(channel, work, b"job", properties=PERSISTENT)

    job = jobs.next()
    for wait_ms in RUNGS_MS:
        job.properties.expiration = str(wait_ms)
        channel.basic_publish("", wait, job.body, job.properties)
        channel.basic_ack(job.tag)
        job = jobs.next()
        assert job.properties.expiration is None
        assert job.properties.headers["x-death"][0]["original-expiration"] == str(wait_ms)
