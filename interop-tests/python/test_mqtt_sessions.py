"""Clean and persistent sessions, and takeover."""

import pytest

from support import amqp
from support.waiting import eventually


def leave_session(mqtt, client_id, clean=False, qos=1):
    client = mqtt(client_id, clean)
    assert not client.session_present
    client.subscribe(f"{client_id}/#", qos)
    client.close()


def await_no_consumer(channel, queue):
    """Until the broker has seen the client go, it may still send it a message at QoS 0."""
    eventually(
        lambda: channel.queue_declare(queue, passive=True).method.consumer_count == 0,
        f"the consumer of {queue} to leave",
    )


def assert_starts_afresh(client, client_id):
    assert not client.session_present
    client.publish(f"{client_id}/old")
    client.subscribe(f"end/{client_id}")
    client.publish(f"end/{client_id}")
    assert client.topics_before(f"end/{client_id}") == []


@pytest.mark.parametrize("qos", [0, 1])
def test_a_persistent_session_collects_messages_while_its_client_is_away(mqtt, channel, name, qos):
    leave_session(mqtt, name, qos=qos)
    await_no_consumer(channel, f"mqtt-subscription-{name}qos{qos}")
    publisher = mqtt()
    for payload in (b"1", b"2", b"3"):
        publisher.publish(f"{name}/a", payload)
    returned = mqtt(name, clean=False)
    assert returned.session_present
    publisher.publish(f"{name}/a", b"live")
    assert returned.payloads(4) == [b"1", b"2", b"3", b"live"]


# At QoS 1, RabbitMQ can fail a client that returns this quickly.
@pytest.mark.parametrize("qos", [0, pytest.param(1, marks=pytest.mark.warren_only)])
def test_a_clean_session_leaves_nothing_behind(mqtt, name, qos):
    leave_session(mqtt, name, clean=True, qos=qos)
    assert_starts_afresh(mqtt(name), name)


def test_a_clean_connect_discards_a_persistent_session(mqtt, name):
    leave_session(mqtt, name)
    mqtt().publish(f"{name}/stored")
    assert_starts_afresh(mqtt(name, clean=True), name)


def test_only_unacknowledged_messages_are_sent_again_and_as_duplicates(mqtt, name):
    client = mqtt(name, clean=False, manual_ack=True)
    client.subscribe(name)
    client.publish(name, b"acked")
    client.ack(client.next())
    client.publish(name, b"unacked")
    assert not client.next().dup
    client.close()
    again = mqtt(name, clean=False).next()
    assert (again.payload, again.dup) == (b"unacked", True)


def test_a_resumed_session_can_unsubscribe(mqtt, name):
    leave_session(mqtt, name)
    returned = mqtt(name, clean=False)
    returned.unsubscribe(f"{name}/#")
    returned.subscribe(f"end/{name}")
    returned.publish(f"{name}/a")
    returned.publish(f"end/{name}")
    assert returned.topics_before(f"end/{name}") == []


def test_a_second_connection_with_the_same_id_closes_the_first(mqtt, name):
    first = mqtt(name)
    second = mqtt(name)
    first.await_close()
    second.subscribe(name)
    second.publish(name, b"mine")
    assert second.next().payload == b"mine"


def test_a_takeover_inherits_the_persistent_session(mqtt, name):
    first = mqtt(name, clean=False)
    first.subscribe(name)
    second = mqtt(name, clean=False)
    first.await_close()
    mqtt().publish(name, b"inherited")
    assert second.session_present
    assert second.next().payload == b"inherited"


@pytest.mark.parametrize("suffix", ["x" * 300, "\n"], ids=["long", "line break"])
def test_an_id_that_no_queue_name_could_hold_has_a_session_of_its_own(mqtt, name, suffix):
    client = mqtt(name + suffix, clean=False)
    client.subscribe(name)
    client.close()
    assert not mqtt(name, clean=False).session_present
    mqtt().publish(name, b"kept")
    assert mqtt(name + suffix, clean=False).next().payload == b"kept"


@pytest.mark.parametrize("qos", [0, 1])
def test_a_session_waits_in_a_queue_with_rabbitmqs_name(mqtt, channel, name, qos):
    queue = f"mqtt-subscription-{name}qos{qos}"
    leave_session(mqtt, name, qos=qos)
    await_no_consumer(channel, queue)
    mqtt().publish(f"{name}/a", b"waiting")
    assert amqp.get(channel, queue).body == b"waiting"


def test_deleting_its_queue_disconnects_the_client(mqtt, channel, name):
    client = mqtt(name, clean=False)
    client.subscribe(name)
    channel.queue_delete(f"mqtt-subscription-{name}qos1")
    client.await_close()


def test_a_binding_made_without_mqtt_is_a_subscription_that_can_be_ended(mqtt, channel, name):
    leave_session(mqtt, name)
    channel.queue_bind(f"mqtt-subscription-{name}qos1", "amq.topic", f"imported.{name}.*")
    returned = mqtt(name, clean=False)
    returned.publish(f"imported/{name}/before")
    returned.unsubscribe(f"imported/{name}/+")
    returned.publish(f"imported/{name}/after")
    returned.publish(f"{name}/end")
    assert returned.topics_before(f"{name}/end") == [f"imported/{name}/before"]
