"""Which topics a filter matches."""

import pytest

from support.raw_mqtt import PINGREQ, PINGRESP, SUBACK, RawMqtt, subscribe_packet

warren_only = pytest.mark.warren_only


@pytest.fixture(params=[0, 1], ids=["qos0", "qos1"])
def matching(request, mqtt, name):
    """Publishes the topics, and returns those that reach a subscriber of the filter."""

    def publish_and_collect(topic_filter, topics):
        client, sentinel = mqtt(), f"end/{name}"
        client.subscribe(sentinel, request.param)
        client.subscribe(topic_filter, request.param)
        for topic in [*topics, sentinel]:
            client.publish(topic)
        return client.topics_before(sentinel)

    return publish_and_collect


@pytest.mark.parametrize(
    "topic_filter, matches, others",
    [
        ("a/b", ["a/b"], ["a", "a/b/c", "A/b", "a/b/"]),
        ("a/+", ["a/b", "a/"], ["a", "a/b/c"]),
        ("+/b/+", ["a/b/c", "/b/"], ["a/b", "a/c/c"]),
        ("a/#", ["a", "a/b", "a/b/c"], ["b", "ab"]),
        ("é/+", ["é/☃"], ["e/☃"]),
        pytest.param("spBv1.0/+", ["spBv1.0/10.0.0.7"], ["spBv1/0/7"], marks=warren_only),
        pytest.param("v1/2", ["v1/2"], ["v1.2"], marks=warren_only),
        pytest.param("v1.2", ["v1.2"], ["v1/2"], marks=warren_only),
        pytest.param("a/*", ["a/*"], ["a/b"], marks=warren_only),
    ],
)
def test_a_filter_matches_level_by_level(matching, name, topic_filter, matches, others):
    arrived = matching(f"{name}/{topic_filter}", [f"{name}/{topic}" for topic in others + matches])
    assert arrived == [f"{name}/{topic}" for topic in matches]


@warren_only
@pytest.mark.parametrize("topic_filter", ["#", "+/status"])
def test_a_leading_wildcard_leaves_out_dollar_topics(matching, topic_filter):
    assert matching(topic_filter, ["$app/status", "app/status"]) == ["app/status"]


def test_a_dollar_topic_reaches_a_filter_that_names_it(matching, name):
    assert matching(f"${name}/#", [f"${name}/status"]) == [f"${name}/status"]


@warren_only
def test_filters_that_differ_only_in_dots_are_separate_subscriptions(mqtt, name):
    client = mqtt()
    for topic_filter in (f"{name}/a.b", f"{name}/a/b", f"{name}/end"):
        client.subscribe(topic_filter)
    client.unsubscribe(f"{name}/a/b")
    for topic in (f"{name}/a/b", f"{name}/a.b", f"{name}/end"):
        client.publish(topic)
    assert client.topics_before(f"{name}/end") == [f"{name}/a.b"]


@warren_only
@pytest.mark.parametrize("topic_filter", ["", "a/#/b", "a+", "$share/group"])
def test_a_filter_that_cannot_be_served_fails_alone(broker, name, topic_filter):
    with RawMqtt(broker) as client:
        client.connect()
        reply = client.call(subscribe_packet((topic_filter, 0), (name, 1)))
        assert reply == (SUBACK, b"\x00\x01\x80\x01")
        assert client.call(PINGREQ) == PINGRESP


@warren_only
@pytest.mark.parametrize("key, topic", [(b"", "?"), (b"a.\x00.\xff", "a/?/?")])
def test_a_routing_key_that_is_no_topic_is_repaired(mqtt, channel, key, topic):
    client = mqtt()
    client.subscribe("#")
    channel.basic_publish("amq.topic", key, b"")
    assert client.next().topic == topic
