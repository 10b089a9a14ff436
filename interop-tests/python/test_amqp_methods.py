"""The rarer methods and flags, field types, and negotiated limits."""

import struct

import pytest
from pika import spec

from support.amqp import channel_to, fails_precondition, fill, get, send
from support.raw_amqp import RawAmqp, only_headers
from support.topology import dead_letters_to


def test_no_wait_methods_act_and_say_nothing(raw_amqp, new):
    name = new.name()
    raw_amqp.open()
    for method in [
        spec.Exchange.Declare(exchange=name, type="fanout"),
        spec.Exchange.Bind(destination=name, source="amq.direct", routing_key=name),
        spec.Queue.Declare(queue=name, durable=True),
        spec.Queue.Bind(queue=name, exchange=name),
        spec.Queue.Purge(queue=name),
        spec.Basic.Consume(queue=name, consumer_tag="tag", no_ack=True),
    ]:
        method.nowait = True
        raw_amqp.send(method)
    raw_amqp.publish("amq.direct", name, b"x")
    assert raw_amqp.expect(spec.Basic.Deliver).consumer_tag == "tag"
    raw_amqp.read_content()
    for method in [
        spec.Confirm.Select(),
        spec.Basic.Cancel("tag"),
        spec.Exchange.Unbind(destination=name, source="amq.direct", routing_key=name),
        spec.Exchange.Delete(exchange=name),
        spec.Queue.Delete(queue=name),
    ]:
        method.nowait = True
        raw_amqp.send(method)
    assert raw_amqp.call(spec.Basic.Get(queue=name), spec.Channel.Close).reply_code == 404


def test_flow_can_only_be_turned_on(raw_amqp):
    assert raw_amqp.open().call(spec.Channel.Flow(True), spec.Channel.FlowOk).active
    close = raw_amqp.call(spec.Channel.Flow(False), spec.Connection.Close)
    assert close.reply_text == "NOT_IMPLEMENTED - active=false"


def test_an_access_request_is_granted(raw_amqp):
    assert raw_amqp.open().call(spec.Access.Request(), spec.Access.RequestOk).ticket == 1


def test_a_secret_can_be_updated(connection, channel, queue):
    connection.update_secret("guest", "renewed")
    fill(channel, queue, b"x")
    assert get(channel, queue).body == b"x"


def test_a_user_id_must_be_the_users_own(channel, queue):
    with fails_precondition("user_id property set to 'other' but authenticated user was 'guest'"):
        send(channel, queue, user_id="other")


def test_an_impersonator_may_give_any_user_id(ctl, connect, tenant):
    ctl("set_user_tags", tenant, "impersonator")
    channel = connect(user=tenant, password=tenant, vhost=tenant).channel()
    channel.queue_declare("jobs", durable=True)
    send(channel, "jobs", user_id="other")
    assert get(channel, "jobs").properties.user_id == "other"


def sized(data):
    return struct.pack(">I", len(data)) + data


FIELDS = [
    b"t\x01",
    b"b\xff",
    b"B\xff",
    b"s\xff\xfe",
    b"u\xff\xfe",
    b"I\xff\xff\xff\xfe",
    b"i\xff\xff\xff\xfe",
    b"l" + struct.pack(">q", -2),
    b"f" + struct.pack(">f", 0.1),
    b"d" + struct.pack(">d", 0.1),
    b"D\x02\x00\x00\x01\x3a",
    b"S" + sized(b"not \xff UTF-8"),
    b"x" + sized(b"\x00\xff"),
    b"T" + struct.pack(">Q", 1_700_000_000),
    b"V",
]


@pytest.mark.parametrize("dead_lettered", [False, True], ids=["direct", "dead-lettered"])
def test_every_field_type_passes_through_byte_for_byte(raw_amqp, new, new_queue, dead_lettered):
    flat = b"".join(b"\x01" + bytes([ord("a") + at]) + field for at, field in enumerate(FIELDS))
    table = flat + b"\x01uA" + sized(b"".join(FIELDS)) + b"\x01vF" + sized(flat)
    target = entry = new_queue()
    if dead_lettered:
        entry = new.queue(message_ttl=0, **dead_letters_to(target))
    raw_amqp.open().call(spec.Basic.Consume(queue=target, no_ack=True), spec.Basic.ConsumeOk)
    raw_amqp.publish("", entry, b"", only_headers(table))
    raw_amqp.expect(spec.Basic.Deliver)
    assert table in raw_amqp.read_content()[0]


def test_no_more_channels_open_than_were_negotiated(raw_amqp):
    raw_amqp.log_in()
    raw_amqp.expect(spec.Connection.Tune)
    raw_amqp.send(spec.Connection.TuneOk(2, 131072, 0), 0)
    raw_amqp.send(spec.Connection.Open("/"), 0)
    raw_amqp.expect(spec.Connection.OpenOk)
    for number in (1, 2):
        raw_amqp.send(spec.Channel.Open(), number)
        raw_amqp.expect(spec.Channel.OpenOk)
    raw_amqp.send(spec.Channel.Open(), 3)
    assert raw_amqp.expect(spec.Connection.Close).reply_text == (
        "NOT_ALLOWED - number of channels opened (2) has reached the negotiated channel_max (2)"
    )


def test_the_configured_limits_are_proposed_and_enforced(warren):
    warren.configure("channel_max = 9\nframe_max = 16384\nheartbeat = 7\nmax_message_size = 100")
    with RawAmqp(warren.start().addresses) as client:
        tune = client.open(frame_max=16384).tune
        assert (tune.channel_max, tune.frame_max, tune.heartbeat) == (9, 16384, 7)
    with channel_to(warren) as channel:
        fill(channel, "nowhere", bytes(100))
        with fails_precondition("message size 101 is larger than configured max size 100"):
            fill(channel, "nowhere", bytes(101))
