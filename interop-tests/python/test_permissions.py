"""Permissions and vhosts, in every protocol."""

import pytest
from pika.exceptions import AMQPConnectionError

from support import amqp
from support.raw_mqtt import RawMqtt, publish_packet
from support.sockets import read_until_closed
from support.stomp import StompClient
from support.transports import Tcp

LOGIN = ("app", "secret")


@pytest.fixture
def grant(warren):
    """Starts a broker with the user `app`, and sets that user's permissions."""
    warren.start().ctl("add_user", *LOGIN)
    return lambda *patterns: warren.ctl("set_permissions", "app", *patterns)


def refused(right, kind, name):
    return amqp.closes_channel(
        403,
        f"ACCESS_REFUSED - {right} access to {kind} '{name}' in vhost '/' refused for user 'app'",
    )


def test_a_user_with_no_permissions_cannot_enter_the_vhost(warren, grant):
    text = "NOT_ALLOWED - access to vhost '/' refused for user 'app'"
    with pytest.raises(AMQPConnectionError, match=text):
        amqp.connect(warren.addresses, *LOGIN)
    with RawMqtt(warren.addresses) as device:
        assert device.connect(login=LOGIN) == 5
    with StompClient(Tcp(warren.addresses)) as page:
        assert page.try_connect(LOGIN).command == "ERROR"


def test_each_operation_needs_its_own_right(warren, grant):
    grant(r"^app\.(?!secret)", r"^(app\.out|amq\.direct)$", r"^app\.in$")
    with amqp.connect(warren.addresses, *LOGIN) as connection:

        def channel():
            return amqp.confirming_channel(connection)

        channel().queue_declare("app.in", durable=True)
        channel().queue_declare("app.out", durable=True)
        channel().basic_publish("amq.direct", "", b"")
        channel().basic_get("app.in")
        with refused("configure", "queue", "app.secret"):
            channel().queue_declare("app.secret", durable=True)
        with refused("configure", "exchange", "other"):
            channel().exchange_declare("other")
        with refused("write", "exchange", "amq.default"):
            channel().basic_publish("", "app.out", b"")
        with refused("read", "queue", "app.out"):
            amqp.Consumer(channel(), "app.out")
        with refused("read", "queue", "app.out"):
            channel().queue_purge("app.out")
        with refused("write", "queue", "app.in"):
            channel().queue_bind("app.in", "amq.direct")
        with refused("read", "exchange", "amq.direct"):
            channel().queue_bind("app.out", "amq.direct")


def test_a_revoked_right_is_gone_at_once(warren, grant):
    grant(".*", ".*", ".*")
    with amqp.connect(warren.addresses, *LOGIN) as connection:
        channel = amqp.confirming_channel(connection)
        channel.basic_publish("amq.direct", "", b"allowed")
        grant(".*", "", ".*")
        with refused("write", "exchange", "amq.direct"):
            channel.basic_publish("amq.direct", "", b"refused")


def test_mqtt_and_stomp_need_the_right_to_write_too(warren, grant):
    grant(".*", "^$", ".*")
    with RawMqtt(warren.addresses) as device:
        assert device.connect(login=LOGIN) == 0
        device.sock.sendall(publish_packet("a", b"", packet_id=1))
        assert read_until_closed(device.sock) == b""
    with StompClient(Tcp(warren.addresses)) as page:
        page.connect(login=LOGIN).write("SEND", {"destination": "/topic/a", "receipt": "r"})
        assert page.read().command == "ERROR"


def test_vhosts_share_nothing(warren):
    warren.start().ctl("add_vhost", "other")
    warren.ctl("set_permissions", "-p", "other", "guest", ".*", ".*", ".*")
    broker = warren.addresses
    with amqp.connect(broker) as first, amqp.connect(broker, vhost="other") as second:
        here, there = amqp.confirming_channel(first), amqp.confirming_channel(second)
        for channel in (here, there):
            channel.queue_declare("same", durable=True)
            channel.queue_bind("same", "amq.fanout")
        here.basic_publish("amq.fanout", "", b"here")
        assert (amqp.drain(here, "same"), amqp.drain(there, "same")) == ([b"here"], [])


def test_a_consumer_that_loses_its_right_is_cancelled_and_gets_nothing_more(warren, grant):
    grant(".*", ".*", ".*")
    with amqp.connect(warren.addresses, *LOGIN) as connection:
        channel = amqp.confirming_channel(connection)
        channel.queue_declare("jobs", durable=True)
        channel.basic_consume("jobs", lambda *_: pytest.fail("a delivery"), auto_ack=True)
        grant(".*", ".*", "^$")
        amqp.fill(channel, "jobs", b"secret")
        # It returns once the channel has no consumer.
        channel.start_consuming()
    assert warren.depths()["jobs"] == 1
