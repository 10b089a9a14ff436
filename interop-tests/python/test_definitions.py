"""A definitions file loaded at boot."""

import pytest
from pika.exceptions import AMQPConnectionError

from support import amqp
from support.definitions import full_permissions, load_at_boot, user

ALGORITHMS = ["sha256", "sha512", "md5"]
DURABLE = {"vhost": "shop", "durable": True, "auto_delete": False, "arguments": {}}
SHOP = {
    "vhosts": [{"name": "shop"}],
    "users": [user(name, "secret", algorithm=name) for name in ALGORITHMS],
    "permissions": [full_permissions(name, "shop") for name in ALGORITHMS],
    "exchanges": [{"name": "events", "type": "topic", "internal": False, **DURABLE}],
    "queues": [{"name": "orders", **DURABLE}],
    "bindings": [
        {
            "vhost": "shop",
            "source": "events",
            "destination": "orders",
            "destination_type": "queue",
            "routing_key": "order.*",
            "arguments": {},
        }
    ],
}


def connect_to_shop(warren, name="sha256", password="secret"):
    return amqp.connect(warren.addresses, name, password, "shop")


def test_the_topology_is_there_at_boot_and_loading_it_again_keeps_messages(warren):
    load_at_boot(warren, SHOP).start()
    with connect_to_shop(warren) as connection:
        channel = amqp.confirming_channel(connection)
        channel.basic_publish("events", "order.new", b"one", amqp.PERSISTENT)
    with connect_to_shop(warren.restart()) as connection:
        assert amqp.drain(connection.channel(), "orders") == [b"one"]


def test_each_of_rabbitmqs_password_hashes_is_checked(warren):
    load_at_boot(warren, SHOP).start()
    for name in ALGORITHMS:
        connect_to_shop(warren, name).close()
        with pytest.raises(AMQPConnectionError, match="ACCESS_REFUSED"):
            connect_to_shop(warren, name, "wrong")


def test_no_guest_is_made_when_definitions_are_loaded(warren):
    load_at_boot(warren, SHOP).start()
    with pytest.raises(AMQPConnectionError, match="ACCESS_REFUSED"):
        amqp.connect(warren.addresses)


def test_a_bad_password_hash_is_named_and_nothing_is_imported(warren):
    bad_user = {"name": "carol", "password_hash": "placeholder", "tags": []}
    said = load_at_boot(warren, SHOP | {"users": [*SHOP["users"], bad_user]}).refused_boot()
    assert "carol" in said
    assert "password_hash" in said
    with pytest.raises(AMQPConnectionError, match="ACCESS_REFUSED"):
        connect_to_shop(warren.configure("").start())
