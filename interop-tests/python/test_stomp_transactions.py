"""STOMP's named transactions."""

import pytest

from support.amqp import await_depth, depth, drain, fill


def tx(name):
    return {"transaction": name}


def send_in(client, name, queue, body, **headers):
    client.write("SEND", {"destination": f"/amq/queue/{queue}"} | tx(name) | headers, body)


def test_several_are_open_at_once_and_each_ends_on_its_own(stomp, channel, new):
    client, queue = stomp(), new.queue()
    for name in "abc":
        client.write("BEGIN", tx(name))
        send_in(client, name, queue, name.encode())
    client.send(f"/amq/queue/{queue}", b"outside")
    client.write("COMMIT", tx("c"))
    client.write("ABORT", tx("b"))
    client.request("COMMIT", tx("a"))
    await_depth(channel, queue, 3)
    assert drain(channel, queue) == [b"outside", b"c", b"a"]


@pytest.mark.parametrize(
    "ending, left", [("COMMIT", []), ("ABORT", [b"1", b"2"]), (None, [b"1", b"2"])]
)
def test_acks_of_several_subscriptions_count_only_at_the_commit(stomp, channel, new, ending, left):
    client, queues = stomp(), [new.queue(), new.queue()]
    client.write("BEGIN", tx("t"))
    for queue in queues:
        fill(channel, queue, b"1", b"2")
        client.subscribe(f"/amq/queue/{queue}", ack="client-individual")
        for message in client.take(2):
            client.write("ACK", {"id": message.headers["ack"]} | tx("t"))
    if ending:
        client.request(ending, tx("t"))
    client.disconnect()
    for queue in queues:
        await_depth(channel, queue, len(left))
        assert drain(channel, queue) == left


def test_a_message_can_be_acked_again_after_an_abort(stomp, channel, new):
    client, queue = stomp(), new.queue()
    fill(channel, queue, b"1", b"2")
    client.subscribe(f"/amq/queue/{queue}", ack="client", headers={"prefetch-count": 1})
    ack = {"id": client.next().headers["ack"]}
    client.write("BEGIN", tx("t"))
    client.write("ACK", ack | tx("t"))
    client.write("ABORT", tx("t"))
    client.write("ACK", ack)
    assert client.next().body == b"2"


@pytest.mark.warren_only
@pytest.mark.parametrize("ending, left", [("COMMIT", []), ("ABORT", [b"job"])])
def test_an_ack_outlives_its_subscription(stomp, channel, new, ending, left):
    client, queue = stomp(), new.queue()
    fill(channel, queue, b"job")
    subscription = client.subscribe(f"/amq/queue/{queue}", ack="client")
    client.write("BEGIN", tx("t"))
    client.write("ACK", {"id": client.next().headers["ack"]} | tx("t"))
    client.write("UNSUBSCRIBE", {"id": subscription})
    client.subscribe(f"/amq/queue/{new.queue()}", ack="client")
    assert depth(channel, queue) == 0
    client.request(ending, tx("t"))
    assert drain(channel, queue) == left


def test_the_receipt_of_a_send_waits_for_the_commit(stomp, new):
    client = stomp()
    client.write("BEGIN", tx("t"))
    send_in(client, "t", new.queue(), b"", receipt="sent")
    client.request("BEGIN", tx("other"))
    client.write("COMMIT", tx("t"))
    assert client.read().headers["receipt-id"] == "sent"


@pytest.mark.warren_only
def test_a_full_queue_aborts_all_of_a_transaction(stomp, channel, new):
    client, roomy = stomp(), new.queue()
    client.write("BEGIN", tx("t"))
    send_in(client, "t", roomy, b"", receipt="sent")
    send_in(client, "t", new.queue(max_length=0, overflow="reject-publish"), b"")
    client.write("COMMIT", tx("t") | {"receipt": "commit"})
    (error,) = iter(client.read, None)
    assert (error.command, error.headers["receipt-id"]) == ("ERROR", "commit")
    assert b"is full" in error.body
    assert depth(channel, roomy) == 0


@pytest.mark.parametrize(
    "command, headers, message",
    [
        ("BEGIN", {}, "Missing transaction"),
        ("COMMIT", tx("none"), "Bad transaction"),
        ("ABORT", tx("none"), "Bad transaction"),
        ("SEND", tx("none") | {"destination": "/topic/a"}, "Bad transaction"),
    ],
)
def test_a_wrong_name_gets_an_error_and_the_connection_goes_on(stomp, command, headers, message):
    client = stomp()
    client.write(command, headers)
    assert client.read().headers["message"] == message
    client.disconnect()


@pytest.mark.warren_only
def test_a_send_declares_its_queue_and_the_name_does_not_reach_consumers(stomp, scratch):
    client = stomp()
    client.write("BEGIN", tx("t"))
    client.write("SEND", {"destination": f"/queue/{scratch}"} | tx("t"), b"job")
    client.write("COMMIT", tx("t"))
    client.subscribe(f"/queue/{scratch}")
    message = client.next()
    assert message.body == b"job"
    assert "transaction" not in message.headers
