"""Bad input closes that connection, with the protocol's own error, and touches no other."""

import random
import struct

import pytest
from pika import spec

from support.addresses import Addresses
from support.amqp import Consumer, bound_queue
from support.raw_amqp import BODY, METHOD, encode_frame, encode_header, encode_method
from support.raw_mqtt import RawMqtt, connect_packet, packet, publish_packet, string
from support.sockets import dial, read_until_closed
from support.stomp import StompClient
from support.transports import Tcp, WebSocket

warren_only = pytest.mark.warren_only
PUBLISH = encode_method(spec.Basic.Publish(routing_key="nowhere"))


@pytest.fixture(autouse=True)
def bystanders(broker, channel, mqtt, name):
    """Clients of every protocol that connect before the test, and must still work after it."""
    service = Consumer(channel, bound_queue(channel, "amq.topic", name))
    device = mqtt()
    with StompClient(WebSocket(broker)) as browser:
        browser.connect().subscribe(f"/topic/{name}")
        yield
        device.publish(name, b"unharmed")
        assert service.next().body == browser.next().body == b"unharmed"


@pytest.mark.parametrize("listener", Addresses._fields)
def test_noise_in_place_of_a_handshake_is_hung_up_on(broker, listener):
    if not getattr(broker, listener):
        pytest.skip("the broker has no such listener")
    with dial(getattr(broker, listener)) as sock:
        sock.sendall(b"\x00\x01" + random.Random(1).randbytes(200) + b"\r\n\r\n\x00")
        read_until_closed(sock)


@pytest.mark.parametrize(
    "data, code",
    [
        pytest.param(PUBLISH[:-1] + b"\x00", 501, id="wrong frame end"),
        pytest.param(encode_frame(9, 1, b""), 501, id="unknown frame type"),
        pytest.param(struct.pack(">BHI", BODY, 1, 2**31) + bytes(8), 501, id="frame too large"),
        pytest.param(encode_frame(METHOD, 1, b"\x00\x32\x00\x0a\x00"), 501, id="truncated method"),
        pytest.param(encode_method(spec.Basic.Qos(), channel=9), 504, id="channel not open"),
        pytest.param(encode_method(spec.Channel.Open()), 504, id="channel opened twice"),
        pytest.param(encode_frame(BODY, 1, b"x"), 505, id="body with no publish"),
        pytest.param(PUBLISH + PUBLISH, 505, id="method in place of content"),
    ],
)
def test_a_bad_amqp_frame_closes_the_connection_with_its_code(raw_amqp, data, code):
    raw_amqp.open().sock.sendall(data)
    assert raw_amqp.expect(spec.Connection.Close).reply_code == code


@warren_only
def test_a_body_declared_too_large_is_refused_before_it_is_sent(raw_amqp):
    raw_amqp.open().sock.sendall(PUBLISH + encode_header(2**40))
    assert raw_amqp.expect(spec.Channel.Close).reply_code == 406


def test_half_a_message_is_never_delivered(raw_amqp, name):
    # The bystanders listen on this key, and expect another body first.
    raw_amqp.open().sock.sendall(raw_amqp.encode_publish("amq.topic", name, bytes(1000))[:-500])
    raw_amqp.sock.close()


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(b"\x00\x00", id="reserved packet type"),
        pytest.param(b"\x30\xff\xff\xff\xff\x7f", id="length of five bytes"),
        pytest.param(b"\x30\xff\xff\xff\x7f", id="packet too large"),
        pytest.param(packet(0x30, b"\x00\x09a"), id="topic longer than its packet"),
        pytest.param(packet(0x36, string("a") + b"\x00\x01"), id="QoS 3"),
        pytest.param(packet(0x80, b"\x00\x01" + string("a") + b"\x00"), id="reserved flags"),
        pytest.param(connect_packet(), id="second CONNECT"),
        pytest.param(publish_packet("a/#", b""), id="wildcard in a topic", marks=warren_only),
        pytest.param(publish_packet("a\0b", b""), id="NUL in a topic", marks=warren_only),
        pytest.param(publish_packet(b"\xff", b""), id="topic not UTF-8", marks=warren_only),
        pytest.param(publish_packet("a", b"", 0), id="packet id zero", marks=warren_only),
    ],
)
def test_a_bad_mqtt_packet_closes_the_connection(broker, data):
    with RawMqtt(broker) as client:
        client.connect()
        client.sock.sendall(data)
        assert read_until_closed(client.sock) == b""


def test_an_mqtt_publish_before_connect_goes_nowhere(broker, name):
    with RawMqtt(broker) as client:
        client.sock.sendall(publish_packet(name, b"not logged in"))
        assert read_until_closed(client.sock) == b""


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(b"SEND\ndestination:/topic/a\nnote:\\x\n\n\0", id="unknown escape"),
        pytest.param(b"SEND\ndestination:/topic/a\nno colon\n\n\0", id="header with no colon"),
        pytest.param(b"SEND\ndestination:/topic/a\ncontent-length:1\n\nabc\0", id="wrong length"),
    ],
)
def test_a_bad_stomp_frame_closes_the_connection(broker, transport, data):
    with StompClient(transport(broker)) as client:
        client.connect().transport.send(data)
        assert {frame.command for frame in iter(client.read, None)} <= {"ERROR"}


def test_an_unknown_stomp_command_gets_an_error(stomp):
    client = stomp()
    client.write("DANCE", {})
    assert client.read().command == "ERROR"


def assert_is_cut_off(sock, opening):
    """Sends far more than any limit, and expects the broker to hang up first."""
    with pytest.raises(ConnectionError):
        sock.sendall(opening)
        for _ in range(256):
            sock.sendall(b"a" * 2**20)


@warren_only
def test_a_stomp_header_that_never_ends_is_cut_off(broker):
    with Tcp(broker).sock as sock:
        assert_is_cut_off(sock, b"CONNECT\nlogin:")


@warren_only
def test_a_websocket_frame_that_never_ends_is_cut_off(broker):
    with WebSocket(broker).sock as sock:
        assert_is_cut_off(sock, b"\x82\xff" + struct.pack(">QI", 2**40, 0))


@warren_only
def test_an_http_header_that_never_ends_is_cut_off(broker):
    with dial(broker.web_stomp) as sock:
        assert_is_cut_off(sock, b"GET /ws HTTP/1.1\r\nHost: ")
