"""The scenarios of RabbitMQ's six tutorials, with a connection for each of their programs."""

import pika
import pytest

from support import amqp
from support.amqp import PERSISTENT, Consumer


@pytest.fixture(
    params=[
        {},
        {"durable": True},
        {"durable": True, "arguments": {"x-queue-type": "quorum"}},
    ],
    ids=["transient", "durable", "quorum"],
)
def program(request, connect, scratch):
    """Starts a program by declaring the queue, as one edition or another of the tutorials does."""

    def start():
        channel = connect().channel()
        channel.queue_declare(scratch, **request.param)
        return channel

    return start


class Logs:
    """An exchange that each program declares for itself."""

    def __init__(self, connect, name, kind):
        self._connect, self._name, self._kind = connect, name, kind

    def listen(self, *keys):
        channel = self._start()
        queue = amqp.private_queue(channel)
        for key in keys:
            channel.queue_bind(queue, self._name, key)
        return Consumer(channel, queue, auto_ack=True)

    def emit(self, *keys):
        channel = self._start()
        for key in keys:
            channel.basic_publish(self._name, key, key)
        channel.connection.close()

    def _start(self):
        channel = self._connect().channel()
        channel.exchange_declare(self._name, self._kind)
        return channel


def send_and_exit(channel, queue, *bodies, properties=None):
    amqp.fill(channel, queue, *bodies, properties=properties)
    channel.connection.close()


def worker(channel, queue):
    channel.basic_qos(prefetch_count=1)
    return channel, Consumer(channel, queue)


def hears(listener, *keys):
    return [delivery.body.decode() for delivery in listener.take(len(keys))] == list(keys)


def test_a_greeting_waits_for_a_receiver_that_starts_later(program, scratch):
    send_and_exit(program(), scratch, b"hello")
    assert Consumer(program(), scratch, auto_ack=True).next().body == b"hello"


def test_a_busy_worker_is_passed_over_and_its_task_outlives_it(program, scratch):
    busy_channel, busy = worker(program(), scratch)
    send_and_exit(program(), scratch, b"slow", properties=PERSISTENT)
    assert busy.next().body == b"slow"

    free_channel, free = worker(program(), scratch)
    send_and_exit(program(), scratch, b"1", b"2", b"3", properties=PERSISTENT)
    for body in (b"1", b"2", b"3"):
        task = free.next()
        assert (task.body, task.method.redelivered) == (body, False)
        free_channel.basic_ack(task.tag)

    busy_channel.connection.close()
    task = free.next()
    assert (task.body, task.method.redelivered) == (b"slow", True)


def test_every_subscriber_hears_what_is_broadcast_after_it_joined(connect, scratch):
    logs = Logs(connect, scratch, "fanout")
    early = logs.listen("")
    logs.emit("first")
    assert hears(early, "first")
    late = logs.listen("")
    logs.emit("second")
    assert hears(early, "second")
    assert hears(late, "second")


def test_a_subscriber_hears_only_the_severities_that_it_chose(connect, scratch):
    logs = Logs(connect, scratch, "direct")
    pager, screen = logs.listen("error"), logs.listen("warning", "error")
    logs.emit("debug", "warning", "error")
    assert hears(pager, "error")
    assert hears(screen, "warning", "error")


def test_a_subscriber_hears_each_matching_topic_once(connect, scratch):
    logs = Logs(connect, scratch, "topic")
    archive, operator = logs.listen("#"), logs.listen("disk.*", "*.fatal")
    keys = ["mail.info", "disk.fatal", "disk.sda.fatal", "disk", "disk.info", "mail.fatal"]
    logs.emit(*keys)
    assert hears(archive, *keys)
    assert hears(operator, "disk.fatal", "disk.info", "mail.fatal")


def test_each_caller_gets_the_reply_to_its_own_request(program, connect, scratch):
    server, requests = worker(program(), scratch)
    callers = {}
    for word in ("left", "right"):
        channel = connect().channel()
        replies = amqp.private_queue(channel)
        callers[word] = Consumer(channel, replies, auto_ack=True)
        asking = pika.BasicProperties(reply_to=replies, correlation_id=f"id-{word}")
        channel.basic_publish("", scratch, word, asking)

    for _ in callers:
        request = requests.next()
        answering = pika.BasicProperties(correlation_id=request.properties.correlation_id)
        server.basic_publish("", request.properties.reply_to, request.body.upper(), answering)
        server.basic_ack(request.tag)

    for word, caller in callers.items():
        reply = caller.next()
        assert reply.properties.correlation_id == f"id-{word}"
        assert reply.body.decode() == word.upper()
