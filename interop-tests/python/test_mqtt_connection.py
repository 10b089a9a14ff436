"""MQTT 3.1.1 logins, keep-alive and wills."""

import time

import pytest

from support.raw_mqtt import (
    CONNACK,
    PINGREQ,
    PINGRESP,
    PUBACK,
    SUBACK,
    RawMqtt,
    connect_packet,
    publish_packet,
    string,
    subscribe_packet,
)
from support.sockets import read_until_closed

ACCEPTED, BAD_VERSION, BAD_CLIENT_ID, BAD_LOGIN = 0, 1, 2, 4


@pytest.fixture
def client(broker):
    with RawMqtt(broker) as client:
        yield client


def test_a_local_client_needs_no_credentials(client):
    assert client.connect(login=None) == ACCEPTED


@pytest.mark.parametrize(
    "options, code",
    [
        ({"login": ("guest", "wrong")}, BAD_LOGIN),
        ({"login": ("nobody", "guest")}, BAD_LOGIN),
        ({"login": ("guest", "")}, BAD_LOGIN),
        ({"client_id": "", "clean": False}, BAD_CLIENT_ID),
        pytest.param({"level": 9}, BAD_VERSION, marks=pytest.mark.warren_only),
    ],
    ids=["wrong password", "unknown user", "no password", "persistent with no id", "version"],
)
def test_a_refused_connect_gets_its_code_and_a_close(client, options, code):
    assert client.connect(**options) == code
    assert read_until_closed(client.sock) == b""


def test_clients_with_no_id_do_not_displace_each_other(broker, client):
    assert client.connect(client_id="") == ACCEPTED
    with RawMqtt(broker) as second:
        assert second.connect(client_id="") == ACCEPTED
        assert client.call(PINGREQ) == PINGRESP


def test_pings_keep_an_idle_connection_open(client):
    client.connect(keep_alive=2)
    past_the_deadline = time.monotonic() + 4
    while time.monotonic() < past_the_deadline:
        assert client.call(PINGREQ) == PINGRESP
        time.sleep(0.1)


def test_a_client_that_is_silent_past_its_keep_alive_is_disconnected(client):
    connecting_at = time.monotonic()
    client.connect(keep_alive=1)
    assert read_until_closed(client.sock) == b""
    assert time.monotonic() - connecting_at >= 1


def test_disconnect_closes_the_socket(client):
    client.connect()
    client.sock.sendall(b"\xe0\x00")
    assert read_until_closed(client.sock) == b""


def test_packets_may_follow_connect_without_waiting_and_arrive_byte_by_byte(client, name):
    packets = connect_packet() + subscribe_packet((name, 0)) + publish_packet(name, b"payload", 7)
    for byte in packets:
        client.sock.sendall(bytes([byte]))
    assert [client.read_packet()[0] for _ in range(2)] == [CONNACK, SUBACK]
    rest = {client.read_packet(), client.read_packet()}
    assert rest == {(PUBACK, b"\x00\x07"), (0x30, string(name) + b"payload")}


@pytest.mark.parametrize("ending", ["hang up", "bad packet", "silence", "takeover"])
def test_a_will_is_published_when_a_connection_ends_without_disconnect(client, mqtt, name, ending):
    watcher = mqtt()
    watcher.subscribe(name)
    client.connect(client_id=name, will=(name, b"gone"), keep_alive=int(ending == "silence"))
    if ending == "hang up":
        client.sock.close()
    elif ending == "bad packet":
        client.sock.sendall(b"\x00\x00")
    elif ending == "takeover":
        mqtt(name)
    will = watcher.next()
    assert (will.topic, will.payload, will.qos) == (name, b"gone", 1)


def test_disconnect_discards_the_will(client, mqtt, name):
    watcher = mqtt()
    watcher.subscribe(f"{name}/#")
    client.connect(will=(f"{name}/will", b""))
    client.sock.sendall(b"\xe0\x00")
    read_until_closed(client.sock)
    watcher.publish(f"{name}/end")
    assert watcher.topics_before(f"{name}/end") == []
