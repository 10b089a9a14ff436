"""Clients over TLS, the server's files, and their renewal."""

import queue
import shutil
import ssl
import subprocess
from pathlib import Path

import paho.mqtt.client as paho
import pika
import pytest
import stomp
import websocket

from support import amqp
from support.process import run
from support.sockets import dial, read_until_closed
from support.stomp import decode, encode
from support.tls import AUTHORITY, connect_amqp, dial_tls
from support.waiting import PATIENCE_SECONDS, eventually

GUEST = pika.PlainCredentials("guest", "guest")
SERVER = "subjectAltName=DNS:localhost"


@pytest.fixture
def secure(warren, certificates):
    return warren.configure(certificates.settings()).start()


def handshake(warren, context):
    with dial_tls(warren.listeners["amqp/ssl"], context) as sock:
        return sock.version(), sock.cipher()[0], sock.getpeercert()["serialNumber"]


@pytest.mark.parametrize("newest", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_pika_gets_back_bodies_of_every_size(secure, certificates, newest):
    bodies = [bytes([size % 251]) * size for size in (0, 1, 16384, 16385, 300_000, 5_000_000)]
    with connect_amqp(secure, certificates.context(newest=newest), GUEST) as connection:
        channel = amqp.confirming_channel(connection)
        name = amqp.private_queue(channel)
        for body in bodies:
            channel.basic_publish("", name, body)
        assert [channel.basic_get(name, auto_ack=True)[2] or b"" for _ in bodies] == bodies


@pytest.mark.parametrize("listener", ["mqtt/ssl", "https/web-mqtt"])
def test_paho_reaches_stomp_py(secure, certificates, listener):
    class Listener(stomp.ConnectionListener):
        def on_receipt(self, frame):
            frames.put(frame)

        on_message = on_receipt

    frames, address = queue.Queue(), ("localhost", secure.listeners["stomp/ssl"][1])
    subscriber = stomp.Connection12([address], vhost="/")
    subscriber.set_ssl([address], ca_certs=certificates["ca.pem"])
    subscriber.set_listener("", Listener())
    subscriber.connect("guest", "guest", wait=True)
    subscriber.subscribe("/topic/t", "1", receipt="subscribed")
    frames.get(timeout=PATIENCE_SECONDS)

    client = paho.Client(
        paho.CallbackAPIVersion.VERSION2,
        transport="tcp" if listener == "mqtt/ssl" else "websockets",
    )
    client.ws_set_options("/ws")
    client.tls_set(certificates["ca.pem"])
    client.connect(*secure.listeners[listener])
    client.loop_start()
    client.publish("t", "x" * 100_000, qos=1)
    assert frames.get(timeout=PATIENCE_SECONDS).body == "x" * 100_000
    client.disconnect()
    client.loop_stop()
    subscriber.disconnect()


def test_mosquitto_pub_reaches_mosquitto_sub(secure, certificates):
    host, port = secure.listeners["mqtt/ssl"]
    options = [
        "-h",
        host,
        "-p",
        str(port),
        "--cafile",
        certificates["ca.pem"],
        "-t",
        "t",
        "-q",
        "1",
    ]
    options += [
        "--cert",
        certificates["client-guest.pem"],
        "--key",
        certificates["client-guest.key"],
    ]
    subscribe = ["mosquitto_sub", *options, "-i", "lasting", "-c"]
    run([*subscribe, "-E"])
    run(["mosquitto_pub", *options, "-m", "hello"])
    assert run([*subscribe, "-C", "1"]).stdout == "hello\n"


def test_a_websocket_that_reads_late_gets_its_last_bytes(secure, certificates):
    sock = dial_tls(secure.listeners["https/web-stomp"], certificates.context())
    client = websocket.create_connection("ws://localhost/ws", socket=sock)
    client.send_binary(encode("CONNECT", {"login": "guest", "passcode": "guest"}))
    client.send_binary(encode("SUBSCRIBE", {"destination": "/queue/q", "id": "1", "receipt": "1"}))
    assert [client.recv().split()[0] for _ in range(2)] == ["CONNECTED", "RECEIPT"]
    # More than the sockets hold, so that writes end short.
    bodies = [bytes([128 + number]) * 250_000 for number in range(48)]
    with amqp.channel_to(secure) as channel:
        for body in bodies:
            channel.basic_publish("", "q", body)
    assert [decode(client.recv())[0].body for _ in bodies] == bodies
    client.close()


def test_the_event_of_a_connection_says_that_it_has_tls(warren, certificates):
    plugins = warren.config_file.with_name("enabled_plugins")
    plugins.write_text("[rabbitmq_event_exchange, rabbitmq_auth_mechanism_ssl].")
    warren.environment["RABBITMQ_ENABLED_PLUGINS_FILE"] = plugins
    with amqp.channel_to(warren.configure(certificates.settings()).start()) as channel:
        events = amqp.private_queue(channel)
        channel.queue_bind(events, "amq.rabbitmq.event", "connection.created")
        connect_amqp(warren, certificates.context(), GUEST).close()
        _, event, _ = next(channel.consume(events))
        assert event.headers["ssl"] is True
    assert "does not have it" not in warren.log()


def test_only_the_listed_versions_and_suites_are_spoken(warren, certificates):
    lines = """
        ssl_options.versions.1 = tlsv1.2
        ssl_options.honor_cipher_order = true
        ssl_options.ciphers.1 = ECDHE-ECDSA-AES256-SHA384
        ssl_options.ciphers.2 = ECDHE-ECDSA-CHACHA20-POLY1305
        ssl_options.ciphers.3 = ECDHE-ECDSA-AES256-GCM-SHA384"""
    warren.configure(certificates.settings(lines)).start()
    context = certificates.context()
    assert handshake(warren, context)[:2] == ("TLSv1.2", "ECDHE-ECDSA-CHACHA20-POLY1305")
    assert "ssl_options.ciphers.1: ignored" in warren.log()
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    with pytest.raises(ssl.SSLError, match="ALERT"):
        handshake(warren, context)


@pytest.mark.parametrize(
    "form",
    ["-aes256", "-des3", "-traditional -aes128", "-traditional -aes256", "-traditional -des3"],
)
def test_an_encrypted_key_needs_its_password(warren, certificates, form):
    files = ["-in", certificates["server.key"], "-out", certificates["locked.key"]]
    run(["openssl", "pkey", *files, *form.split(), "-passout", "pass:sesame"])
    settings = certificates.settings(f"ssl_options.keyfile = {certificates['locked.key']}\n")
    assert "no password is set" in warren.configure(settings).refused_boot()
    log = warren.configure(settings + "ssl_options.password = wrong").refused_boot()
    assert "locked.key cannot be decrypted" in log
    warren.configure(settings + "ssl_options.password = sesame").start()
    assert handshake(warren, certificates.context())[0] == "TLSv1.3"


@pytest.mark.parametrize(
    ("option", "file", "problem"),
    [
        ("keyfile", "client-guest.key", "is not the key of the certificate"),
        ("keyfile", "server.pem", "holds no PEM private key"),
        ("certfile", "server.key", "holds no PEM certificate"),
        ("cacertfile", "missing.pem", "cannot be read"),
    ],
)
def test_a_wrong_file_stops_the_boot_and_is_named(warren, certificates, option, file, problem):
    warren.configure(certificates.settings(f"ssl_options.{option} = {certificates[file]}"))
    assert f"ssl_options.{option}: {certificates[file]} {problem}" in warren.refused_boot()


def test_a_tls_listener_without_a_certificate_stops_the_boot(warren):
    log = warren.configure("mqtt.listeners.ssl.1 = 127.0.0.1:0").refused_boot()
    assert "mqtt/ssl: ssl_options.certfile is not set" in log


def test_chains_are_completed_from_the_ca_file_and_held_to_the_depth(warren, certificates):
    middle = certificates.issue("middle", extensions=AUTHORITY)
    certificates.issue("server", extensions=SERVER, by=middle, key=["rsa:2048"])
    context = certificates.context(certificates.issue("guest", by=middle))
    bundle = Path(certificates["bundle.pem"])
    bundle.write_text("".join(Path(certificates[f]).read_text() for f in ("middle.pem", "ca.pem")))
    settings = certificates.settings(f"ssl_options.cacertfile = {bundle}\n")
    warren.configure(settings + "ssl_options.depth = 1").start()
    connect_amqp(warren, context).close()
    warren.configure(settings + "ssl_options.depth = 0").restart()
    with pytest.raises((ssl.SSLError, pika.exceptions.AMQPConnectionError)):
        connect_amqp(warren, context)
    assert "CN=guest: its chain is longer than depth" in warren.log()


def test_a_certificate_is_renewed_under_open_connections(secure, certificates):
    context = certificates.context()
    first = handshake(secure, context)
    with connect_amqp(secure, context, GUEST) as connection:
        certificates.issue("next", extensions=SERVER)
        shutil.copy(certificates["next.pem"], certificates["server.pem"])
        eventually(
            lambda: handshake(secure, context) and "earlier TLS files stay" in secure.log(),
            "the complaint about half a renewal",
        )
        assert handshake(secure, context) == first
        shutil.copy(certificates["next.key"], certificates["server.key"])
        eventually(lambda: handshake(secure, context) != first, "the new certificate")
        assert amqp.private_queue(connection.channel())


def test_a_client_without_tls_is_turned_away_and_logged(secure):
    with dial(secure.listeners["amqp/ssl"]) as sock:
        sock.sendall(b"AMQP\0\0\x09\x01")
        assert read_until_closed(sock)[:1] == b"\x15"
    eventually(lambda: "TLS handshake failed" in secure.log(), "the reason")


def test_every_unfinished_handshake_is_closed_in_time(warren, certificates):
    lines = "handshake_timeout = 1500\nmqtt.proxy_protocol = true"
    at = warren.configure(certificates.settings(lines)).start().listeners
    stalled = [
        (dial_tls(at["amqp/ssl"], certificates.context()), b"AMQ"),
        (dial_tls(at["https/web-stomp"], certificates.context()), b"GET /ws HTTP/1.1\r\n"),
        (dial(at["http/web-mqtt"]), b"GET /ws HTTP/1.1\r\n"),
        (dial(at["stomp/ssl"]), b"\x16\x03\x01\x02\x00\x01"),
        (dial(at["mqtt/ssl"]), b"PROXY TCP4 "),
        (dial(at["amqp/ssl"]), b""),
    ]
    for sock, start in stalled:
        sock.sendall(start)
    for sock, _ in stalled:
        with sock:
            assert read_until_closed(sock) == b""


def test_tls_listens_on_ipv6(warren, certificates):
    if "::1" not in subprocess.getoutput("ip -6 address show lo"):
        pytest.skip("this machine has no IPv6")
    warren.configure(certificates.settings("listeners.ssl.1 = ::1:0")).start()
    assert warren.listeners["amqp/ssl"][0] == "::1"
    connect_amqp(warren, certificates.context(), GUEST).close()
