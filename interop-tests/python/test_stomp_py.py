"""stomp.py, in each version of the protocol."""

import pytest
from stomp import StompConnection10, StompConnection11, StompConnection12

from support.amqp import await_depth, await_get, drain, fill, send
from support.samples import EVERY_BYTE
from support.waiting import eventually


class Client:
    def __init__(self, connection):
        self.connection, self._messages = connection, []
        connection.set_listener("", self)
        connection.connect("guest", "guest", wait=True)

    def on_message(self, frame):
        self._messages.append(frame)

    def next(self):
        return eventually(lambda: self._messages, "a message").pop(0)

    def ack(self, frame, **options):
        names = {"1.0": ["message-id"], "1.1": ["message-id", "subscription"], "1.2": ["ack"]}
        self.connection.ack(
            *(frame.headers[it] for it in names[self.connection.version]), **options
        )


@pytest.fixture(params=[StompConnection10, StompConnection11, StompConnection12])
def client(request, broker):
    options = {} if request.param is StompConnection10 else {"vhost": "/"}
    client = Client(request.param([broker.stomp], auto_decode=False, **options))
    yield client
    client.connection.disconnect()


def test_a_topic_carries_bytes_and_headers(client, name):
    client.connection.subscribe(f"/topic/{name}.*", id="1")
    client.connection.send(f"/topic/{name}.a", EVERY_BYTE, headers={"colour": "red"})
    message = client.next()
    assert (message.body, message.headers["colour"]) == (EVERY_BYTE, "red")


def test_a_worker_acks_a_job_and_sends_its_result_in_one_transaction(client, channel, new):
    jobs, results = new.queue(), new.queue()
    fill(channel, jobs, b"1", b"2")
    headers = {"prefetch-count": 1}
    client.connection.subscribe(f"/amq/queue/{jobs}", id="1", ack="client", headers=headers)
    transaction = client.connection.begin()
    client.ack(client.next(), transaction=transaction)
    client.connection.send(f"/amq/queue/{results}", b"done", transaction=transaction)
    client.connection.commit(transaction)
    assert client.next().body == b"2"
    await_depth(channel, results, 1)
    assert drain(channel, results) == [b"done"]


def test_an_amqp_service_answers_to_a_temp_queue(client, channel, new):
    service = new.queue()
    client.connection.send(f"/amq/queue/{service}", b"?", headers={"reply-to": "/temp-queue/r"})
    send(channel, await_get(channel, service).properties.reply_to, b"!")
    assert client.next().body == b"!"
