"""Clean and persistent sessions, and takeover."""

import pytest


def leave_session(mqtt, client_id, clean=False, qos=1):
    client = mqtt(client_id, clean)
    assert not client.session_present
    client.subscribe(f"{client_id}/#", qos)
    client.close()


def assert_starts_afresh(client, client_id):
    assert not client.session_present
    client.publish(f"{client_id}/old")
    client.subscribe(f"end/{client_id}")
    client.publish(f"end/{client_id}")
    assert client.topics_before(f"end/{client_id}") == []


def test_a_persistent_session_collects_messages_while_its_client_is_away(mqtt, name):
    leave_session(mqtt, name)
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
