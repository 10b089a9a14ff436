"""The PROXY protocol. The test itself is the proxy, on loopback."""

import socket
import struct

import pytest
import websocket

from support.sockets import dial, read_until_closed
from support.stomp import decode, encode
from support.waiting import eventually

PROXIED = "\n".join(
    f"{prefix}proxy_protocol = true"
    for prefix in ("", "mqtt.", "stomp.", "web_mqtt.", "web_stomp.")
)
CONNECT = encode("CONNECT", {"login": "guest", "passcode": "guest"})


def version_1(client):
    return f"PROXY TCP4 {client} 127.0.0.1 4321 61613\r\n".encode()


def version_2(client):
    padding = b"\x04\x02\x00" + bytes(512)
    body = socket.inet_aton(client) + bytes(4) + struct.pack(">HH", 4321, 61613) + padding
    return b"\r\n\r\n\0\r\nQUIT\n\x21\x11" + struct.pack(">H", len(body)) + body


@pytest.fixture
def proxied(warren, certificates):
    return warren.configure(certificates.settings(PROXIED)).start()


def answer_to_guest(warren, certificates, listener, header):
    sock = dial(warren.listeners[listener])
    # With nothing between, the first frame shares a packet with the header.
    sock.sendall(header + CONNECT if listener == "stomp" else header)
    if listener in ("stomp/ssl", "https/web-stomp"):
        sock = certificates.context().wrap_socket(sock, server_hostname="localhost")
    with sock:
        if "web" in listener:
            client = websocket.create_connection("ws://localhost/ws", socket=sock)
            client.send_binary(CONNECT)
            return decode(client.recv_data()[1])[0].command
        if listener != "stomp":
            sock.sendall(CONNECT)
        return decode(sock.recv(4096))[0].command


@pytest.mark.parametrize("header", [version_1, version_2])
def test_the_claimed_address_decides_who_is_local(proxied, certificates, header):
    for listener in ("stomp", "stomp/ssl", "http/web-stomp", "https/web-stomp"):
        assert answer_to_guest(proxied, certificates, listener, header("127.0.0.1")) == "CONNECTED"
        assert answer_to_guest(proxied, certificates, listener, header("192.0.2.1")) == "ERROR"
    assert "peer=192.0.2.1:4321" in proxied.log()


def test_a_header_that_claims_no_address_is_not_local(proxied, certificates):
    assert answer_to_guest(proxied, certificates, "stomp", b"PROXY UNKNOWN\r\n") == "ERROR"


def test_every_listener_closes_a_connection_without_a_header(proxied):
    for name in ("amqp", "amqp/ssl", "mqtt", "stomp", "http/web-mqtt", "https/web-stomp"):
        with dial(proxied.listeners[name]) as sock:
            sock.sendall(b"AMQP\0\0\x09\x01")
            assert read_until_closed(sock) == b""
    eventually(lambda: "bad PROXY header" in proxied.log(), "the reason")
