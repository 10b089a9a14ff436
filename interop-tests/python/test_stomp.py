"""STOMP 1.2. Every test runs over TCP and over WebSocket."""

import pytest

from support.amqp import await_depth, bodies, drain
from support.stomp import StompClient, encode


@pytest.fixture
def unconnected(broker, transport):
    with StompClient(transport(broker)) as client:
        yield client


@pytest.mark.parametrize("command", ["CONNECT", "STOMP"])
def test_connected_has_rabbitmqs_headers_in_its_order(unconnected, command):
    reply = unconnected.try_connect(command=command)
    assert reply.command == "CONNECTED"
    assert list(reply.headers)[:4] == ["server", "session", "heart-beat", "version"]
    assert reply.headers["server"].startswith("RabbitMQ/4.2.")
    assert reply.headers["version"] == "1.2"


def test_a_wrong_password_gets_an_error(unconnected):
    reply = unconnected.try_connect(login=("guest", "wrong"))
    assert (reply.command, reply.headers["message"]) == ("ERROR", "Bad CONNECT")
    assert reply.body.strip() == b"Access refused for user 'guest'"


@pytest.mark.warren_only
def test_a_refused_login_is_followed_by_a_close(unconnected):
    unconnected.try_connect(login=("guest", "wrong"))
    assert unconnected.read() is None


def test_nothing_can_be_sent_before_connect(unconnected, name):
    unconnected.write("SEND", {"destination": f"/topic/{name}"})
    assert unconnected.read().command == "ERROR"


def test_a_topic_reaches_every_subscriber(stomp, name):
    subscribers = [stomp(), stomp()]
    ids = [subscriber.subscribe(f"/topic/{name}.a") for subscriber in subscribers]
    stomp().send(f"/topic/{name}.a", b"hello", {"content-type": "text/plain", "colour": "red"})
    for subscriber, subscription in zip(subscribers, ids, strict=True):
        _, headers, body = subscriber.next()
        assert body == b"hello"
        assert headers["message-id"]
        assert headers["subscription"] == subscription
        assert headers["destination"] == f"/topic/{name}.a"
        assert headers["redelivered"] == "false"
        assert (headers["content-type"], headers["colour"]) == ("text/plain", "red")


def test_a_topic_subscription_takes_wildcards_and_no_history(stomp, name):
    client = stomp()
    client.send(f"/topic/{name}.early", b"")
    client.subscribe(f"/topic/{name}.*")
    client.send(f"/topic/{name}.too.deep", b"")
    client.send(f"/topic/{name}.match", b"")
    assert client.next().headers["destination"] == f"/topic/{name}.match"


def test_a_queue_keeps_messages_for_a_later_subscriber(stomp, scratch):
    sender, receiver = stomp(), stomp()
    for body in (b"1", b"2", b"3"):
        sender.send(f"/queue/{scratch}", body)
    receiver.subscribe(f"/queue/{scratch}")
    messages = receiver.take(3)
    assert bodies(messages) == [b"1", b"2", b"3"]
    assert messages[0].headers["destination"] == f"/queue/{scratch}"


def test_subscribers_of_a_queue_take_turns(stomp, scratch):
    workers, sender = [stomp(), stomp()], stomp()
    for worker in workers:
        worker.subscribe(f"/queue/{scratch}")
    for body in (b"1", b"2", b"3", b"4"):
        sender.send(f"/queue/{scratch}", body)
    assert sorted(bodies(worker.take(2)) for worker in workers) == [[b"1", b"3"], [b"2", b"4"]]


@pytest.mark.parametrize(
    "mode, left", [("client", [b"3"]), ("client-individual", [b"1", b"3"])], ids=str
)
def test_an_ack_settles_what_its_mode_says(stomp, channel, scratch, mode, left):
    client = stomp()
    client.subscribe(f"/queue/{scratch}", ack=mode)
    for body in (b"1", b"2", b"3"):
        client.send(f"/queue/{scratch}", body)
    client.request("ACK", {"id": client.take(3)[1].headers["ack"]})
    client.disconnect()
    await_depth(channel, scratch, len(left))
    assert drain(channel, scratch) == left


def test_an_auto_subscription_needs_no_ack(stomp, scratch):
    first, second = stomp(), stomp()
    first.subscribe(f"/queue/{scratch}")
    first.send(f"/queue/{scratch}", b"taken")
    assert "ack" not in first.next().headers
    first.disconnect()
    second.send(f"/queue/{scratch}", b"sentinel")
    second.subscribe(f"/queue/{scratch}")
    assert second.next().body == b"sentinel"


def test_a_nacked_message_is_redelivered(stomp, scratch):
    client = stomp()
    client.subscribe(f"/queue/{scratch}", ack="client-individual")
    client.send(f"/queue/{scratch}", b"again")
    client.request("NACK", {"id": client.next().headers["ack"]})
    again = client.next()
    assert (again.body, again.headers["redelivered"]) == (b"again", "true")


def test_unsubscribe_ends_that_subscription_alone(stomp, name):
    client = stomp()
    left, kept = client.subscribe(f"/topic/{name}"), client.subscribe(f"/topic/{name}")
    client.request("UNSUBSCRIBE", {"id": left})
    for body in (b"1", b"2"):
        # No receipt: RabbitMQ fails a confirm that races with the removal of a queue.
        client.write("SEND", {"destination": f"/topic/{name}"}, body)
    assert [message.headers["subscription"] for message in client.take(2)] == [kept, kept]


def test_pipelined_frames_get_their_receipts_in_order(stomp, scratch):
    client, headers = stomp(), {"destination": f"/queue/{scratch}", "persistent": "true"}
    client.transport.send(b"".join(encode("SEND", headers | {"receipt": n}) for n in range(50)))
    assert [int(client.read().headers["receipt-id"]) for _ in range(50)] == list(range(50))


def test_a_frame_may_arrive_a_byte_at_a_time(stomp, name):
    client = stomp()
    client.subscribe(f"/topic/{name}")
    for byte in b"\n" + encode("SEND", {"destination": f"/topic/{name}"}, b"slowly"):
        client.transport.send(bytes([byte]))
    assert client.next().body == b"slowly"


@pytest.mark.parametrize(
    "body", [b"", b"nul\0inside", b"x" * 2**20], ids=["empty", "with NUL", "1 MiB"]
)
def test_a_body_arrives_intact(stomp, name, body):
    client = stomp()
    client.subscribe(f"/topic/{name}")
    client.send(f"/topic/{name}", body)
    assert client.next().body == body


def test_escapes_in_a_header_survive(stomp, name):
    client = stomp()
    client.subscribe(f"/topic/{name}")
    client.send(f"/topic/{name}", b"", {"note": r"a\cb\nc\\d"})
    assert client.next().headers["note"] == r"a\cb\nc\\d"


@pytest.mark.parametrize(
    "command, headers, message",
    [
        ("SEND", {}, "Missing destination"),
        ("SEND", {"destination": "/nowhere/x"}, "Unknown destination"),
        ("SUBSCRIBE", {"id": "1", "destination": "/nowhere/x"}, "Unknown destination"),
    ],
)
def test_a_bad_destination_gets_an_error(stomp, command, headers, message):
    client = stomp()
    client.write(command, headers)
    reply = client.read()
    assert (reply.command, reply.headers["message"]) == ("ERROR", message)
