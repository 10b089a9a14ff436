"""What survives a restart, whether the broker was stopped or killed."""

from contextlib import closing

import pytest
from pika import spec
from pika.exceptions import ChannelClosedByBroker

from support import amqp
from support.amqp import PERSISTENT, channel_to
from support.mqtt import MqttClient
from support.raw_amqp import RawAmqp
from support.samples import EVERY_PROPERTY


def test_durable_topology_survives_and_the_rest_does_not(warren, restart):
    with channel_to(warren) as channel:
        for name, durable in [("kept", True), ("transient", False), ("deleted", True)]:
            channel.exchange_declare(name, "topic", durable=durable)
            channel.queue_declare(name, durable=durable)
        channel.queue_bind("kept", "kept", "bound.*")
        channel.queue_bind("kept", "kept", "unbound.*")
        channel.queue_unbind("kept", "kept", "unbound.*")
        channel.queue_delete("deleted")
        channel.exchange_delete("deleted")
    with RawAmqp(warren.addresses) as owner:
        declare = spec.Queue.Declare(queue="exclusive", durable=True, exclusive=True)
        owner.open().call(declare, spec.Queue.DeclareOk)
        restart()

    assert warren.ctl("list_queues", "--silent", "name").stdout == "kept\n"
    with channel_to(warren) as channel:
        for key in ("unbound.a", "bound.a"):
            channel.basic_publish("kept", key, key)
        assert amqp.drain(channel, "kept") == [b"bound.a"]
        with pytest.raises(ChannelClosedByBroker, match="NOT_FOUND"):
            channel.exchange_declare("deleted", passive=True)


def test_persistent_messages_survive_whole_and_transient_ones_do_not(warren, restart):
    with channel_to(warren) as channel:
        channel.queue_declare("jobs", durable=True)
        channel.queue_bind("jobs", "amq.direct", "key")
        channel.basic_publish("amq.direct", "key", b"first", EVERY_PROPERTY)
        channel.basic_publish("amq.direct", "key", b"transient")
        channel.basic_publish("amq.direct", "key", b"second", PERSISTENT)
    restart()
    with channel_to(warren) as channel:
        method, properties, body = amqp.get(channel, "jobs")
        assert (method.exchange, method.routing_key, body) == ("amq.direct", "key", b"first")
        assert vars(properties) == vars(EVERY_PROPERTY)
        assert amqp.drain(channel, "jobs") == [b"second"]


def test_a_queue_declared_again_does_not_inherit_deleted_messages(warren, restart):
    with channel_to(warren) as channel:
        channel.queue_declare("jobs", durable=True)
        amqp.fill(channel, "jobs", b"old", properties=PERSISTENT)
        channel.queue_delete("jobs")
        channel.queue_declare("jobs", durable=True)
        amqp.fill(channel, "jobs", b"new", properties=PERSISTENT)
    restart()
    with channel_to(warren) as channel:
        assert amqp.drain(channel, "jobs") == [b"new"]


def test_a_clean_stop_remembers_acks_and_purges_and_redelivers_the_rest(warren):
    with channel_to(warren.start()) as channel:
        channel.queue_declare("jobs", durable=True)
        amqp.fill(channel, "jobs", b"purged", properties=PERSISTENT)
        channel.queue_purge("jobs")
        amqp.fill(channel, "jobs", b"unacked", b"acked", b"waiting", properties=PERSISTENT)
        amqp.get(channel, "jobs", auto_ack=False)
        channel.basic_ack(amqp.get(channel, "jobs", auto_ack=False).tag)
    with channel_to(warren.restart()) as channel:
        first = amqp.get(channel, "jobs")
        assert (first.body, first.method.redelivered) == (b"unacked", True)
        assert amqp.drain(channel, "jobs") == [b"waiting"]


def test_users_vhosts_and_permissions_survive(warren, restart):
    warren.ctl("add_vhost", "shop")
    warren.ctl("add_user", "app", "secret")
    warren.ctl("set_permissions", "-p", "shop", "app", "^orders$", "", "")
    restart()
    with channel_to(warren, "app", "secret", "shop") as channel:
        channel.queue_declare("orders", durable=True)
        with pytest.raises(ChannelClosedByBroker, match="ACCESS_REFUSED"):
            channel.queue_declare("other", durable=True)


def test_an_mqtt_session_survives_with_its_messages_and_levels(warren, restart):
    with closing(MqttClient(warren.addresses, "device", clean=False)) as device:
        device.subscribe("v1.0/+")
    with closing(MqttClient(warren.addresses)) as publisher:
        publisher.publish("v1.0/10.0.0.7", b"stored")
    restart()
    with closing(MqttClient(warren.addresses, "device", clean=False)) as device:
        assert device.session_present
        device.publish("v1/0/a", b"another topic")
        device.publish("v1.0/10.0.0.8", b"live")
        arrived = [(message.topic, message.payload) for message in (device.next(), device.next())]
    assert arrived == [("v1.0/10.0.0.7", b"stored"), ("v1.0/10.0.0.8", b"live")]
