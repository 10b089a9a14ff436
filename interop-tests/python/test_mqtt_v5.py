"""What MQTT 5 adds, and version 3.1."""

import base64
import hashlib
import hmac

import pytest

from support import amqp, mqtt5
from support.mqtt5 import AUTH, LASTING, NO_LOCAL, Device, ack, pack, publish_packet, unpack
from support.process import run
from support.raw_mqtt import PUBACK, packet
from support.waiting import eventually

pytestmark = pytest.mark.warren_only

FORWARDED = {
    "PayloadFormatIndicator": 1,
    "ContentType": "text/plain",
    "ResponseTopic": "r/x",
    "CorrelationData": b"\xff\0",
    "UserProperty": [("b", "1"), ("a", "2"), ("b", "3")],
}


def test_properties_arrive_unchanged_with_the_ids_of_all_matching_subscriptions(device, name):
    subscriber = device()
    subscriber.subscribe(f"{name}/a", SubscriptionIdentifier=7)
    subscriber.subscribe(f"{name}/#", SubscriptionIdentifier=268_435_455)
    assert device().publish(f"{name}/a", MessageExpiryInterval=600, **FORWARDED) == 0
    seen = subscriber.next().properties
    assert sorted(seen.pop("SubscriptionIdentifier")) == [7, 268_435_455]
    assert 500 < seen.pop("MessageExpiryInterval") <= 600
    assert seen == FORWARDED


def test_reason_codes_tell_what_was_missing(device, name):
    client = device("")
    assert client.granted["AssignedClientIdentifier"]
    assert (client.publish(f"${name}"), client.unsubscribe(name)) == (0x10, 0x11)
    assert (client.subscribe("a#"), client.subscribe(name), client.unsubscribe(name)) == (
        0x8F,
        1,
        0,
    )


def test_no_local_leaves_out_only_the_clients_own_messages(device, name):
    client = device()
    client.subscribe(name, 1 | NO_LOCAL)
    client.publish(name, b"own")
    device().publish(name, b"other")
    assert client.next().payload == b"other"


def test_topic_aliases_work_both_ways(device, name):
    subscriber, publisher = device(TopicAliasMaximum=1), device()
    subscriber.subscribe(f"{name}/#")
    for topic, alias in [(f"{name}/a", 2), ("", 2), (f"{name}/b", 2), ("", 2)]:
        publisher.publish(topic, TopicAlias=alias)
    seen = [(it.topic, it.properties.get("TopicAlias")) for it in map(subscriber.next, [1] * 4)]
    assert seen == [(f"{name}/a", 1), ("", 1), (f"{name}/b", None), (f"{name}/b", None)]


def test_the_clients_limits_hold_across_its_queues(device, name):
    subscriber, publisher = device(ReceiveMaximum=1, MaximumPacketSize=100), device()
    subscriber.subscribe(f"{name}/a")
    subscriber.subscribe(f"$share/g/{name}/b")
    for topic, payload in [("a", bytes(100)), ("a", b"1"), ("b", b"2")]:
        publisher.publish(f"{name}/{topic}", payload)
    first = subscriber.next(acknowledge=False)
    subscriber.assert_quiet()
    subscriber.sock.sendall(ack(PUBACK, first.id))
    assert {first.payload, subscriber.next().payload} == {b"1", b"2"}


@pytest.mark.parametrize(
    "data, reason",
    [
        (packet(0x30, b"\0\1t\2\x7f\0"), 0x81),
        (publish_packet("", TopicAlias=1), 0x82),
        (mqtt5.connect_packet("again"), 0x82),
        (publish_packet("a/#"), 0x90),
        (publish_packet("t", TopicAlias=17), 0x94),
        (b"\x30\xff\xff\xff\x7f", 0x95),
    ],
    ids=["property", "unset alias", "second connect", "wildcard", "alias", "size"],
)
def test_a_fault_gets_its_reason_code_and_a_close(device, data, reason):
    client = device()
    client.sock.sendall(data)
    assert client.farewell() == reason


def test_a_client_is_told_that_it_was_taken_over(device, name):
    first, _second = device(name), device(name)
    assert first.farewell() == 0x8E


def test_a_group_shares_its_messages_and_lasts_while_a_members_session_does(
    device, connection, name
):
    shared = f"$share/g/{name}/+"
    members, publisher = [device(name, **LASTING), device()], device()
    assert [member.subscribe(shared) for member in members] == [1, 1]
    for payload in (b"1", b"2"):
        publisher.publish(f"{name}/a", payload)
    assert {member.next().payload for member in members} == {b"1", b"2"}
    for member in members:
        member.disconnect()
    publisher.publish(f"{name}/a", b"kept")
    returned = device(name, **LASTING)
    assert returned.next().payload == b"kept"
    returned.disconnect(SessionExpiryInterval=0)
    eventually(lambda: not amqp.exists(connection, f"mqtt-subscription-{shared}-all"), "its end")


def scram(client, password, start):
    """Begins with the packet that `start` makes. Returns the last reply, and the proof it needs."""
    first, method = "n=guest,r=abc", {"AuthenticationMethod": "SCRAM-SHA-256"}
    kind, body = client.call(start(**method, AuthenticationData=f"n,,{first}".encode()))
    challenge = unpack(kind, body[1:])[0]["AuthenticationData"].decode()
    nonce, salt, rounds = (field[2:] for field in challenge.split(","))
    salted = hashlib.pbkdf2_hmac("sha256", password, base64.b64decode(salt), int(rounds))
    key, last = hmac.digest(salted, b"Client Key", "sha256"), f"c=biws,r={nonce}"
    signed = f"{first},{challenge},{last}".encode()
    signature = hmac.digest(hashlib.sha256(key).digest(), signed, "sha256")
    proof = base64.b64encode(bytes(a ^ b for a, b in zip(key, signature, strict=True)))
    data = pack(AUTH, method | {"AuthenticationData": f"{last},p=".encode() + proof})
    server_proof = hmac.digest(hmac.digest(salted, b"Server Key", "sha256"), signed, "sha256")
    return client.call(packet(AUTH, b"\x18" + data)), b"v=" + base64.b64encode(server_proof)


def test_scram_proves_both_sides_at_login_and_again_later(broker, name):
    def login(**auth):
        return mqtt5.connect_packet(name, **auth)

    with Device(broker) as client:
        assert client.read_connack(scram(client, b"wrong", login)[0]) == 0x87
    with Device(broker) as client:
        assert client.connect(AuthenticationMethod="GS2-KRB5") == 0x8C
    with Device(broker) as client:
        reply, proof = scram(client, b"guest", login)
        assert (client.read_connack(reply), client.granted["AuthenticationData"]) == (0, proof)
        reply, proof = scram(client, b"guest", lambda **it: packet(AUTH, b"\x19" + pack(AUTH, it)))
        assert (reply[0], reply[1][0], reply[1].endswith(proof)) == (AUTH, 0, True)


def test_a_service_can_echo_binary_correlation_data_and_expiry_goes_both_ways(
    device, channel, name
):
    queue, client = amqp.bound_queue(channel, "amq.topic", f"{name}.ask"), device()
    client.subscribe(f"{name}/reply")
    asked = {"ResponseTopic": f"{name}/reply", "CorrelationData": b"\xff\0"}
    client.publish(f"{name}/ask", MessageExpiryInterval=600, **asked)
    request = amqp.await_get(channel, queue).properties
    assert request.expiration == "600000"
    channel.basic_publish("amq.topic", request.headers["x-reply-to-topic"], b"", request)
    reply = client.next().properties
    assert 500 < reply.pop("MessageExpiryInterval") <= 600
    assert reply == asked


def test_a_stomp_reply_topic_is_the_response_topic(device, stomp, name):
    client = device()
    client.subscribe(name)
    stomp().send(f"/topic/{name}", b"", {"reply-to": "/topic/r.x"})
    assert client.next().properties["ResponseTopic"] == "r/x"


def test_a_full_queue_refuses_with_a_code_or_before_version_5_with_a_close(
    device, mqtt, channel, name
):
    arguments = {"x-max-length": 0, "x-overflow": "reject-publish"}
    channel.queue_declare(name, exclusive=True, arguments=arguments)
    channel.queue_bind(name, "amq.topic", name)
    assert device().publish(name) == 0x83
    old = mqtt()
    old.publish_without_waiting(name)
    old.await_close()


@pytest.mark.parametrize("version", ["mqttv31", "mqttv311", "mqttv5"])
@pytest.mark.parametrize("qos", "012")
def test_mosquittos_clients_retain_and_receive(broker, name, version, qos):
    host, port = broker.mqtt
    common = ["-h", host, "-p", str(port), "-V", version, "-q", qos, "-i", name[-12:]]
    run(
        [
            "mosquitto_pub",
            *common,
            "-t",
            f"{name}/a/b/config",
            "-r",
            "-m",
            "on",
            "-q",
            max(qos, "1"),
        ]
    )
    seen = run(["mosquitto_sub", *common, "-t", f"{name}/+/+/config", "-C", "1", "-F", "%r %q %p"])
    assert seen.stdout == f"1 {qos} on\n"
    run(["mosquitto_pub", *common, "-t", f"{name}/a/b/config", "-r", "-n"])
