"""The features of queues, as a STOMP client reaches them."""

import pytest

from support.amqp import await_depth, drain, exists, fill
from support.stomp import encode
from support.topology import declare
from support.waiting import eventually


def test_replies_to_a_temp_queue_reach_only_the_client_that_asked(stomp, connection, name):
    service, clients = stomp(), [stomp(), stomp()]
    service.subscribe(f"/topic/{name}")
    for client, body in zip(clients * 2, [b"a", b"b", b"c", b"d"], strict=True):
        client.write("SEND", {"destination": f"/topic/{name}", "reply-to": "/temp-queue/r"}, body)
    requests = service.take(4)
    for request in requests:
        service.send(request.headers["reply-to"], request.body)
    for client, expected in zip(clients, [b"ac", b"bd"], strict=True):
        replies = client.take(2)
        assert b"".join(reply.body for reply in replies) == expected
        assert replies[0].headers["subscription"] == "/temp-queue/r"
        client.disconnect()
    queues = {request.headers["reply-to"].removeprefix("/reply-queue/") for request in requests}
    assert len(queues) == 2
    eventually(lambda: not any(exists(connection, it) for it in queues), "the queues to go")


@pytest.mark.parametrize("command", ["SEND", "SUBSCRIBE"])
def test_a_temp_queue_is_no_destination(stomp, command):
    client = stomp()
    client.write(command, {"destination": "/temp-queue/r", "id": "1"})
    assert client.read().headers["message"] == "Invalid destination"


def test_headers_give_a_queue_its_limit_and_its_dead_letters(stomp, channel, new):
    client, queue, dead = stomp(), new.name(), new.queue()
    headers = {"x-max-length": 1, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": dead}
    for body in [b"old", b"new"]:
        client.send(f"/queue/{queue}", body, headers)
    await_depth(channel, dead, 1)
    assert (drain(channel, dead), drain(channel, queue)) == ([b"old"], [b"new"])


@pytest.mark.warren_only
def test_every_argument_is_a_header_in_its_own_type(stomp, channel, scratch):
    headers = {"x-queue-type": "quorum", "x-delivery-limit": -1, "x-single-active-consumer": True}
    stomp().subscribe(f"/queue/{scratch}", headers=headers)
    same = {"queue_type": "quorum", "delivery_limit": -1, "single_active_consumer": True}
    assert declare(channel, scratch, **same).consumer_count == 1


def test_the_subscriber_of_higher_priority_is_served_first(stomp, channel, new):
    low, high, queue = stomp(), stomp(), new.queue()
    low.subscribe(f"/amq/queue/{queue}")
    high.subscribe(f"/amq/queue/{queue}", headers={"x-priority": 5})
    fill(channel, queue, b"1", b"2")
    assert [message.body for message in high.take(2)] == [b"1", b"2"]


@pytest.mark.warren_only
@pytest.mark.parametrize("receipt", [{}, {"receipt": "refused"}], ids=["plain", "receipt"])
@pytest.mark.parametrize("then", ["SEND", "DISCONNECT"])
def test_a_send_to_a_full_queue_gets_an_error_with_the_cause(stomp, new_queue, receipt, then):
    client, queue = stomp(), new_queue(max_length=1, overflow="reject-publish")
    to_queue = {"destination": f"/amq/queue/{queue}", "persistent": "true"}
    client.transport.send(
        encode("SEND", to_queue | {"receipt": "taken"})
        + encode("SEND", to_queue | receipt)
        + encode(then, {"destination": "/topic/a", "receipt": "later"})
    )
    taken, error = iter(client.read, None)
    assert (taken.command, taken.headers["receipt-id"]) == ("RECEIPT", "taken")
    assert (error.command, error.headers.get("receipt-id")) == ("ERROR", receipt.get("receipt"))
    assert f"queue '{queue}' in vhost '/' is full".encode() in error.body


@pytest.mark.warren_only
def test_a_subscriber_that_never_acks_is_closed_at_the_consumer_timeout(stomp, channel, new):
    client, queue = stomp(), new.queue(consumer_timeout=100)
    fill(channel, queue, b"job")
    subscription = client.subscribe(f"/amq/queue/{queue}", ack="client")
    client.next()
    (error,) = iter(client.read, None)
    assert error.headers["subscription"] == subscription
    assert b"within 100 ms" in error.body
    await_depth(channel, queue, 1)
