"""The `mqtt.*` settings, vhosts and permissions."""

from contextlib import closing

import pytest

from support import amqp
from support.mqtt import MqttClient
from support.raw_mqtt import (
    PINGREQ,
    PINGRESP,
    PUBACK,
    SUBACK,
    RawMqtt,
    connect_packet,
    publish_packet,
    subscribe_packet,
)
from support.sockets import read_until_closed

ACCEPTED, BAD_LOGIN, NOT_AUTHORISED = 0, 4, 5


@pytest.mark.parametrize(
    "setting, user", [("mqtt.vhost = a:b", "guest"), ("", "a:b:guest")], ids=["setting", "login"]
)
def test_the_setting_or_the_login_names_the_vhost(warren, setting, user):
    warren.configure(setting).start().ctl("add_vhost", "a:b")
    with RawMqtt(warren.addresses) as device:
        assert device.connect(login=(user, "guest")) == NOT_AUTHORISED
    warren.ctl("set_permissions", "-p", "a:b", "guest", ".*", ".*", ".*")
    with amqp.connect(warren.addresses, vhost="a:b") as connection:
        channel = connection.channel()
        queue = amqp.bound_queue(channel, "amq.topic", "#")
        with closing(MqttClient(warren.addresses, login=(user, "guest"))) as device:
            device.publish("t", b"here")
        assert amqp.drain(channel, queue) == [b"here"]


def test_topics_map_onto_the_configured_exchange(warren):
    broker = warren.configure("mqtt.exchange = devices").start().addresses
    with amqp.connect(broker) as connection, closing(MqttClient(broker)) as device:
        channel = connection.channel()
        channel.exchange_declare("devices", "topic")
        queue = amqp.bound_queue(channel, "devices", "up")
        device.subscribe("down")
        device.publish("up", b"reading")
        channel.basic_publish("devices", "down", b"command")
        assert (amqp.drain(channel, queue), device.next().payload) == ([b"reading"], b"command")


@pytest.mark.parametrize("prefetch, in_flight", [(3, 3), (0, 20)])
def test_prefetch_limits_the_unacknowledged_messages(warren, prefetch, in_flight):
    warren.configure(f"mqtt.prefetch = {prefetch}").start()
    with (
        amqp.connect(warren.addresses) as connection,
        closing(MqttClient(warren.addresses, "d", clean=False, manual_ack=True)) as device,
    ):
        device.subscribe("t")
        for _ in range(20):
            device.publish("t")
        assert amqp.depth(connection.channel(), "mqtt-subscription-dqos1") == 20 - in_flight
        for _ in range(20):
            device.ack(device.next())


@pytest.mark.parametrize("setting", ["mqtt.allow_anonymous = false", "anonymous_login_user = none"])
def test_anonymous_login_can_be_switched_off(warren, setting):
    with RawMqtt(warren.configure(setting).start().addresses) as device:
        assert device.connect(login=None) == BAD_LOGIN


def test_each_packet_size_limit_holds_on_its_side_of_the_login(warren):
    limits = "mqtt.max_packet_size_unauthenticated = 100\nmqtt.max_packet_size_authenticated = 200"
    warren.configure(limits).start()
    with RawMqtt(warren.addresses) as device:
        device.sock.sendall(connect_packet("x" * 100))
        assert read_until_closed(device.sock) == b""
    with RawMqtt(warren.addresses) as device:
        assert device.connect() == ACCEPTED
        assert device.call(publish_packet("t", bytes(197)) + PINGREQ) == PINGRESP
        device.sock.sendall(publish_packet("t", bytes(198)))
        assert read_until_closed(device.sock) == b""


def test_a_payload_past_max_message_size_is_refused_before_it_is_sent(warren):
    with RawMqtt(warren.configure("max_message_size = 1000").start().addresses) as device:
        device.connect()
        device.sock.sendall(publish_packet("t", bytes(1001))[:20])
        assert read_until_closed(device.sock) == b""


def test_the_right_to_write_is_enough_to_publish_and_not_to_subscribe(warren):
    warren.start().ctl("set_permissions", "guest", "^$", r"^amq\.topic$", "^$")
    with RawMqtt(warren.addresses) as device:
        assert device.connect() == ACCEPTED
        assert device.call(publish_packet("t", b"", 1))[0] == PUBACK
        assert device.call(subscribe_packet(("a", 0), ("b", 1))) == (SUBACK, b"\x00\x01\x80\x80")
        assert read_until_closed(device.sock) == b""


def test_a_qos_0_subscription_of_a_persistent_session_survives_a_restart(warren):
    with closing(MqttClient(warren.start().addresses, "device", clean=False)) as device:
        device.subscribe("t", qos=0)
    with closing(MqttClient(warren.restart().addresses, "device", clean=False)) as device:
        device.publish("t", b"still subscribed")
        assert (device.session_present, device.next().payload) == (True, b"still subscribed")
