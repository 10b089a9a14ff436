"""QoS 2, retained messages, wills and sessions, through stops and kills."""

import time

import pytest

from support import definitions, tls
from support.mqtt5 import (
    LASTING,
    NO_RETAINED,
    PUBCOMP,
    PUBREC,
    PUBREL,
    RETAIN_AS_PUBLISHED,
    RETAINED_IF_NEW,
    Device,
    ack,
    publish_packet,
    will,
)
from support.raw_mqtt import RawMqtt
from support.waiting import eventually


@pytest.fixture
def broker(warren):
    """Follows `warren` to its new ports."""

    class Current:
        mqtt = property(lambda _: warren.addresses.mqtt)

    return Current()


def crash(warren):
    warren.kill()
    warren.start()


@pytest.mark.parametrize("queue_type", ["classic", "quorum"])
def test_qos_2_is_exactly_once_through_a_kill_at_each_step(warren, device, queue_type):
    warren.configure(f"mqtt.durable_queue_type = {queue_type}").start()
    subscriber = device("sub", **LASTING)
    assert subscriber.subscribe("t", 2) == 2
    subscriber.disconnect()
    listed = warren.ctl("list_queues", "--silent", "name", "type").stdout
    assert listed == f"mqtt-subscription-subqos1\t{queue_type}\n"

    publish = publish_packet("t", b"once", qos=2, id=9)
    device("pub", **LASTING).sock.sendall(publish)
    for _ in range(2):
        crash(warren)
        publisher = device("pub", **LASTING)
        assert [publisher.call(publish) for _ in range(2)] == [(PUBREC, b"\0\x09")] * 2
    for completion in (b"\0\x09", b"\0\x09\x92"):
        crash(warren)
        publisher = device("pub", **LASTING)
        assert publisher.call(ack(PUBREL, 9)) == (PUBCOMP, completion)
    assert warren.depths() == {"mqtt-subscription-subqos1": 1}

    first = device("sub", **LASTING).next()
    assert (first.payload, first.qos, first.dup) == (b"once", 2, False)
    crash(warren)
    subscriber, release = device("sub", **LASTING), (PUBREL, first.id.to_bytes(2, "big"))
    assert subscriber.next() == first._replace(dup=True)
    assert subscriber.call(ack(PUBREC, first.id)) == release
    crash(warren)
    subscriber = device("sub", **LASTING)
    assert subscriber.read_packet() == release
    subscriber.sock.sendall(ack(PUBCOMP, first.id))
    assert device("pub", **LASTING).call(publish_packet("t", b"next", qos=2, id=9))[0] == PUBREC
    assert subscriber.next().payload == b"next"
    subscriber.assert_quiet()


def test_the_last_retained_message_of_each_topic_survives(restart, device):
    publisher = device()
    for topic, payload in [("a", b"old"), ("a", b"new"), ("b", b"cleared"), ("b", b"")]:
        publisher.publish(f"home/{topic}/x/config", payload, retain=True)
    publisher.publish("home/c/x/config", b"expired", retain=True, MessageExpiryInterval=0)
    restart()
    subscriber = device()
    subscriber.subscribe("home/+/+/config")
    assert subscriber.next()[:4] == ("home/a/x/config", b"new", 1, True)
    subscriber.assert_quiet()


def test_subscription_options_decide_about_retained_messages(warren, device):
    warren.start()
    subscriber, publisher = device(), device()
    publisher.publish("t", b"1", retain=True)
    subscriber.subscribe("t", RETAINED_IF_NEW)
    assert subscriber.next().retain
    for options, flag in [(RETAINED_IF_NEW, False), (NO_RETAINED | RETAIN_AS_PUBLISHED, True)]:
        subscriber.subscribe("t", options)
        publisher.publish("t", b"live", retain=True)
        assert subscriber.next()[1:4] == (b"live", 0, flag)


def test_a_subscriber_gets_far_more_retained_data_than_the_broker_holds(warren, device):
    warren.start()
    publisher, topics = device(), [f"r/{n}" for n in range(4000)]
    for topic in topics:
        publisher.sock.sendall(publish_packet(topic, bytes(32_000), qos=0, retain=True))
    publisher.publish("sync", retain=True)
    subscriber = device()
    subscriber.subscribe("r/#", 0)
    assert sorted(subscriber.next().topic for _ in topics) == sorted(topics)
    assert warren.peak_memory_mib() < 110


def test_a_delayed_will_outlasts_a_restart_and_is_retained(restart, device):
    last_words = will("gone", "bye", retain=True, WillDelayInterval=2)
    device("d", will=last_words, **LASTING).disconnect(reason=4)
    device().publish("sync", retain=True, payload=b"1")
    restart()
    watcher = device()
    watcher.subscribe("gone")
    assert watcher.next().payload == b"bye"
    watcher.subscribe("gone")
    assert watcher.next()[1:4] == (b"bye", 1, True)


@pytest.mark.parametrize("clean", [False, True], ids=["resumed", "discarded"])
def test_a_waiting_will_is_cancelled_by_a_resume_and_hastened_by_a_clean_start(
    warren, device, clean
):
    warren.start()
    watcher = device()
    watcher.subscribe("gone")
    device("d", will=will("gone", "bye", WillDelayInterval=600), **LASTING)
    device("d", clean=clean).disconnect()
    device().publish("gone", b"end")
    assert watcher.next().payload == (b"bye" if clean else b"end")


def test_each_session_expires_in_its_own_time_across_a_restart(warren, restart, device):
    for client_id, seconds in [("brief", 1), ("long", 2**32 - 1)]:
        device(client_id, SessionExpiryInterval=seconds).subscribe("t", SubscriptionIdentifier=5)
    device().subscribe("$share/g/t")
    restart()
    eventually(lambda: list(warren.depths()) == ["mqtt-subscription-longqos1"], "the expiry")
    assert not device("brief", clean=False).session_present
    returned = device("long", clean=False)
    device().publish("t")
    assert returned.next().properties == {"SubscriptionIdentifier": [5]}


def test_the_configured_limit_ends_a_session_of_any_version(warren, device):
    warren.configure("mqtt.max_session_expiry_interval_seconds = 1").start()
    assert device(**LASTING).granted["SessionExpiryInterval"] == 1
    with RawMqtt(warren.addresses) as old:
        old.connect(clean=False)
        old.subscribe("t", 1)
        left_at = time.monotonic()
    eventually(lambda: not warren.depths(), "the expiry")
    assert time.monotonic() - left_at >= 0.99


def test_topic_permissions_know_the_client_id(warren, device):
    warren.configure("mqtt.disconnect_on_unauthorized = false").start()
    warren.ctl("set_topic_permissions", "guest", "amq.topic", *[r"^{client_id}\."] * 2)
    client = device("a.")
    assert [client.publish(topic) for topic in ("a./x", "ab/x")] == [0x10, 0x87]
    assert [client.subscribe(it) for it in ("a./#", "#", "$share/g/#")] == [1, 0x87, 0x87]


def test_a_certificate_or_a_port_decides_the_vhost(warren, certificates):
    with Device(warren.start().addresses):
        port = warren.addresses.mqtt[1]
    warren.stop()
    certificates.issue("guest")
    mappings = {"mqtt_port_to_vhost_mapping": {port: "p"}, "mqtt_default_vhosts": {"guest": "c"}}
    content = {
        "vhosts": [{"name": name} for name in "pc"],
        "users": [definitions.user("guest", "guest")],
        "permissions": [definitions.full_permissions("guest", name) for name in "pc"],
        "global_parameters": [{"name": name, "value": it} for name, it in mappings.items()],
    }
    path = definitions.load_at_boot(warren, content).config_file.with_name("definitions.json")
    lines = f"load_definitions = {path}\nmqtt.listeners.tcp.1 = 127.0.0.1:{port}\n"
    lines += "ssl_options.verify = verify_peer\nssl_cert_login_from = common_name"
    warren.configure(certificates.settings(lines)).start()
    with Device(warren.addresses) as plain, Device(warren.addresses) as secure:
        secure.sock.close()
        secure.sock = tls.dial_tls(warren.listeners["mqtt/ssl"], certificates.context("guest"))
        for client, vhost in [(plain, "p"), (secure, "c")]:
            assert (client.connect(vhost), client.subscribe("t")) == (0, 1)
            listed = warren.ctl("list_queues", "-p", vhost, "--silent", "name").stdout
            assert listed == f"mqtt-subscription-{vhost}qos1\n"
