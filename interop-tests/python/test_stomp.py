"""STOMP. Every test runs over TCP and over WebSocket."""

import pytest
from pika.exceptions import ChannelClosedByBroker

from support.amqp import await_depth, bodies, drain
from support.sockets import read_until_closed
from support.stomp import StompClient, encode
from support.waiting import eventually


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


@pytest.mark.parametrize("offer, version", [("1.0,1.1", "1.1"), ("1.0", "1.0")])
def test_an_older_version_acks_by_message_id(unconnected, channel, scratch, offer, version):
    assert unconnected.try_connect(headers={"accept-version": offer}).headers["version"] == version
    unconnected.subscribe(f"/queue/{scratch}", ack="client-individual")
    for body in (b"1", b"2"):
        unconnected.send(f"/queue/{scratch}", body)
    unconnected.request("ACK", {"message-id": unconnected.take(2)[0].headers["message-id"]})
    unconnected.disconnect()
    await_depth(channel, scratch, 1)
    assert drain(channel, scratch) == [b"2"]


def test_an_unknown_version_gets_an_error(unconnected):
    reply = unconnected.try_connect(headers={"accept-version": "2.0"})
    assert (reply.headers["message"], reply.headers["version"]) == (
        "Version mismatch",
        "1.0,1.1,1.2",
    )


def test_the_broker_sends_heart_beats(unconnected):
    reply = unconnected.try_connect(headers={"heart-beat": "0,1000"})
    assert reply.headers["heart-beat"] == "1000,0"
    assert [unconnected.transport.receive().strip(b"\n") for _ in range(2)] == [b"", b""]
    unconnected.disconnect()


def test_a_client_that_promised_heart_beats_and_falls_silent_is_closed(unconnected):
    assert unconnected.try_connect(headers={"heart-beat": "1000,0"}).command == "CONNECTED"
    # Reading the bare socket answers no ping.
    read_until_closed(unconnected.transport.sock)


def test_an_exchange_destination_binds_and_routes_by_its_key(stomp, name):
    client = stomp()
    client.subscribe(f"/exchange/amq.direct/{name}%2Fa")
    client.send(f"/exchange/amq.direct/{name}", b"other")
    client.send(f"/exchange/amq.direct/{name}%2Fa", b"mine")
    _, headers, body = client.next()
    assert (headers["destination"], body) == (f"/exchange/amq.direct/{name}%2Fa", b"mine")


def test_an_amq_queue_destination_uses_a_queue_as_it_is(stomp, channel, scratch):
    channel.queue_declare(scratch, durable=True, auto_delete=True)
    client = stomp()
    client.send(f"/amq/queue/{scratch}", b"kept")
    client.subscribe(f"/amq/queue/{scratch}")
    assert client.next().body == b"kept"


@pytest.mark.parametrize(
    "command, kind",
    [
        # Over WebSocket, RabbitMQ closes without the ERROR.
        pytest.param("SEND", "exchange", marks=pytest.mark.warren_only),
        ("SUBSCRIBE", "amq/queue"),
    ],
)
def test_what_does_not_exist_gets_an_error_and_a_close(stomp, name, command, kind):
    client = stomp()
    client.write(command, {"id": "1", "destination": f"/{kind}/{name}"})
    assert [frame.headers["message"] for frame in iter(client.read, None)] == ["not_found"]


def test_prefetch_count_holds_a_message_back_until_an_ack(stomp, channel, scratch):
    client = stomp()
    client.subscribe(f"/queue/{scratch}", ack="client", headers={"prefetch-count": 2})
    for body in (b"1", b"2", b"3"):
        client.send(f"/queue/{scratch}", body)
    first, _ = client.take(2)
    await_depth(channel, scratch, 1)
    client.request("ACK", {"id": first.headers["ack"]})
    assert client.next().body == b"3"


def test_a_nack_can_discard(stomp, scratch):
    client = stomp()
    client.subscribe(f"/queue/{scratch}", ack="client-individual")
    client.send(f"/queue/{scratch}", b"poison")
    client.request("NACK", {"id": client.next().headers["ack"], "requeue": "false"})
    client.send(f"/queue/{scratch}", b"sentinel")
    assert client.next().body == b"sentinel"


@pytest.mark.warren_only
def test_a_cumulative_ack_and_an_unsubscribe_stay_within_their_subscription(
    stomp, channel, scratch
):
    client = stomp()
    jobs = client.subscribe(f"/queue/{scratch}", ack="client")
    client.subscribe(f"/topic/{scratch}", ack="client")
    client.send(f"/queue/{scratch}", b"job")
    client.send(f"/topic/{scratch}", b"news")
    job, news = client.take(2)
    client.request("ACK", {"id": news.headers["ack"]})
    client.request("UNSUBSCRIBE", {"id": jobs})

    client.subscribe(f"/queue/{scratch}", ack="client", headers={"id": jobs})
    assert client.next().body == b"job"
    client.write("ACK", {"id": job.headers["ack"]})
    assert client.read().headers["message"] == "Subscription not found"
    client.disconnect()
    await_depth(channel, scratch, 1)


def test_a_durable_subscription_collects_until_it_is_ended(stomp, channel):
    # The name is a hash of the topic and the id, so these cannot vary.
    topic, queue = "/topic/interop-durable", "stomp-subscription-jl4jyzkNeaNTGIb0VWZyXA"
    durable = {"id": "d", "durable": "true", "auto-delete": "false"}
    channel.queue_delete(queue)
    first, second = stomp(), stomp()
    first.subscribe(topic, headers=durable)
    first.disconnect()
    eventually(lambda: not channel.queue_declare(queue, passive=True).method.consumer_count, "idle")
    second.send(topic, b"while away")
    second.subscribe(topic, headers=durable)
    assert second.next().body == b"while away"
    second.request("UNSUBSCRIBE", durable)
    with pytest.raises(ChannelClosedByBroker, match="NOT_FOUND"):
        channel.queue_declare(queue, passive=True)


def test_a_subscriber_is_told_when_its_queue_is_deleted(stomp, channel, scratch):
    client = stomp()
    subscription = client.subscribe(f"/queue/{scratch}")
    channel.queue_delete(scratch)
    headers = client.read().headers
    assert headers["message"] == "Server cancelled subscription"
    assert headers["subscription"] == subscription
    client.disconnect()


@pytest.mark.warren_only
def test_a_send_declares_its_queue_again_after_a_delete(stomp, channel, scratch):
    client = stomp()
    client.send(f"/queue/{scratch}", b"deleted")
    channel.queue_delete(scratch)
    client.send(f"/queue/{scratch}", b"kept")
    assert drain(channel, scratch) == [b"kept"]


@pytest.mark.warren_only
def test_an_error_and_a_disconnect_follow_the_receipts_of_earlier_frames(stomp, scratch):
    client, headers = stomp(), {"destination": f"/queue/{scratch}", "persistent": "true"}
    frames = [("SEND", headers), ("SEND", {}), ("SEND", headers), ("DISCONNECT", {})]
    client.transport.send(
        b"".join(encode(command, it | {"receipt": n}) for n, (command, it) in enumerate(frames))
    )
    replies = [(frame.command, frame.headers["receipt-id"]) for frame in iter(client.read, None)]
    assert replies == [("RECEIPT", "0"), ("ERROR", "1"), ("RECEIPT", "2"), ("RECEIPT", "3")]


def test_a_message_id_names_its_subscription_and_can_be_acked_whatever_that_holds(stomp, scratch):
    client = stomp()
    client.subscribe(f"/queue/{scratch}", ack="client", headers={"id": r"a\cb-1@2"})
    client.send(f"/queue/{scratch}", b"")
    message_id = client.next().headers["ack"]
    assert message_id.startswith(r"T_a\cb-1@2@@session-")
    client.request("ACK", {"id": message_id})
