"""The 0-9-1 handshake, logins, heartbeats and channels."""

import time

import pytest
from pika import spec

from support import amqp
from support.raw_amqp import HEARTBEAT, PROTOCOL_HEADER, encode_frame
from support.sockets import dial, read_until_closed


def test_the_server_calls_itself_rabbitmq_4(raw_amqp):
    start = raw_amqp.start
    assert (start.version_major, start.version_minor) == (0, 9)
    assert start.server_properties["product"] == "RabbitMQ"
    assert start.server_properties["version"].startswith("4.2.")
    assert b"PLAIN" in start.mechanisms.split()


@pytest.mark.warren_only
def test_the_server_gives_its_own_name_beside_rabbitmqs(raw_amqp):
    assert "warren" in str(raw_amqp.start.server_properties)


@pytest.mark.parametrize(
    "capability",
    [
        "authentication_failure_close",
        "basic.nack",
        "connection.blocked",
        "consumer_cancel_notify",
        "consumer_priorities",
        "direct_reply_to",
        "exchange_exchange_bindings",
        "per_consumer_qos",
        "publisher_confirms",
    ],
)
def test_the_server_advertises(raw_amqp, capability):
    assert raw_amqp.start.server_properties["capabilities"][capability] is True


def test_the_server_proposes_rabbitmqs_limits(raw_amqp):
    tune = raw_amqp.open().tune
    assert (tune.channel_max, tune.frame_max, tune.heartbeat) == (2047, 131072, 60)


def test_an_unknown_protocol_version_is_answered_with_a_supported_one(broker):
    with dial(broker.amqp) as sock:
        sock.sendall(b"AMQP\x00\x00\x09\x07")
        assert read_until_closed(sock) in (PROTOCOL_HEADER, b"AMQP\x03\x01\x00\x00")


def test_a_wrong_password_is_refused_with_403(raw_amqp):
    raw_amqp.log_in(password="wrong")
    close = raw_amqp.expect(spec.Connection.Close)
    assert (close.reply_code, close.reply_text) == (
        403,
        "ACCESS_REFUSED - Login was refused using authentication mechanism PLAIN. "
        "For details see the broker logfile.",
    )


def test_an_unknown_user_is_refused_like_a_wrong_password(connect, name):
    with pytest.raises(Exception, match="403.*ACCESS_REFUSED - Login was refused"):
        connect(user=name)


def test_an_unknown_vhost_is_refused_with_530(connect, name):
    with pytest.raises(Exception, match=f"530.*NOT_ALLOWED - vhost {name} not found"):
        connect(vhost=name)


def test_a_close_is_answered(raw_amqp):
    raw_amqp.open().send(spec.Connection.Close(200, "bye", 0, 0), 0)
    raw_amqp.expect(spec.Connection.CloseOk)


def test_heartbeats_keep_an_idle_connection_open(raw_amqp):
    raw_amqp.open(heartbeat=1)
    past_the_deadline = time.monotonic() + 3.5
    while time.monotonic() < past_the_deadline:
        raw_amqp.sock.sendall(encode_frame(HEARTBEAT, 0, b""))
        assert raw_amqp.read_frame() == (HEARTBEAT, b"")
    raw_amqp.call(spec.Basic.Qos(), spec.Basic.QosOk)


def test_a_client_that_misses_heartbeats_is_disconnected(raw_amqp):
    raw_amqp.open(heartbeat=1)
    read_until_closed(raw_amqp.sock)


def test_a_channel_error_leaves_other_channels_working(connection, channel, queue, name):
    assert not amqp.exists(connection, name)
    amqp.fill(channel, queue, b"still here")
    assert amqp.drain(channel, queue) == [b"still here"]


def test_a_channel_number_can_be_used_again_after_a_close(connection):
    for _ in range(3):
        connection.channel(7).close()


def test_bodies_are_split_to_fit_the_negotiated_frame_max(raw_amqp):
    client = raw_amqp.open(frame_max=8192).select_confirms()
    queue = client.call(spec.Queue.Declare(exclusive=True), spec.Queue.DeclareOk).queue
    body = bytes(range(256)) * 100
    client.publish("", queue, body)
    client.expect(spec.Basic.Ack)
    client.call(spec.Basic.Get(queue=queue, no_ack=True), spec.Basic.GetOk)
    _, pieces = client.read_content()
    assert b"".join(pieces) == body
    assert max(map(len, pieces)) <= 8192 - 8
