"""What RabbitMQ.Client 7 for .NET sends, and what it relies on in return, frame by frame."""

import struct

import pytest
from pika import spec

from support.amqp import Consumer
from support.raw_amqp import (
    METHOD,
    RawAmqp,
    encode_frame,
    encode_method,
    encode_properties,
    only_headers,
)

CAPABILITIES = [
    "publisher_confirms",
    "exchange_exchange_bindings",
    "basic.nack",
    "consumer_cancel_notify",
    "connection.blocked",
    "authentication_failure_close",
]


def sized(data):
    return struct.pack(">I", len(data)) + data


def field(name, value):
    return bytes([len(name)]) + name.encode() + value


class DotNet(RawAmqp):
    def open(self, connection_name=None):
        """Takes the server's limits as they come. A connection with no name sends a void one."""
        properties = {
            "product": "RabbitMQ",
            "platform": ".NET",
            "capabilities": dict.fromkeys(CAPABILITIES, True),
            "connection_name": connection_name,
        }
        self.send(spec.Connection.StartOk(properties, "PLAIN", "\0guest\0guest", "en_US"), 0)
        tune = self.expect(spec.Connection.Tune)
        self.frame_max = tune.frame_max
        self.send(spec.Connection.TuneOk(tune.channel_max, tune.frame_max, tune.heartbeat), 0)
        self.send(spec.Connection.Open("/"), 0)
        self.expect(spec.Connection.OpenOk)
        self.call(spec.Channel.Open(), spec.Channel.OpenOk)
        return self

    def declare(self, **arguments):
        declare = spec.Queue.Declare(exclusive=True, auto_delete=True, arguments=arguments)
        return self.call(declare, spec.Queue.DeclareOk).queue

    def consume(self, queue, **options):
        consume = spec.Basic.Consume(queue=queue, **options)
        return self.call(consume, spec.Basic.ConsumeOk).consumer_tag

    def delivery(self):
        method = self.expect(spec.Basic.Deliver)
        properties, pieces = self.read_content()
        return method, properties, b"".join(pieces)

    def assert_nothing_more_was_sent(self):
        self.call(spec.Basic.Qos(), spec.Basic.QosOk)


@pytest.fixture
def client(broker):
    with DotNet(broker) as client:
        yield client.open()


@pytest.mark.parametrize("capability", CAPABILITIES)
def test_the_server_has_each_capability_that_the_client_claims(client, capability):
    assert client.start.server_properties["capabilities"][capability] is True


def test_the_longest_connection_name_is_accepted(broker):
    with DotNet(broker) as client:
        assert client.open(connection_name="n" * 3000).declare()


def test_the_highest_channel_number_can_be_opened(client):
    client.send(spec.Channel.Open(), 2047)
    client.expect(spec.Channel.OpenOk)


def test_a_passive_exchange_declare_needs_no_type(client):
    declare = spec.Exchange.Declare(exchange="amq.topic", type="", passive=True)
    client.call(declare, spec.Exchange.DeclareOk)


def test_a_passive_queue_declare_need_not_repeat_flags_or_arguments(client):
    queue = client.declare(**{"x-max-length": 1})
    declared = client.call(spec.Queue.Declare(queue=queue, passive=True), spec.Queue.DeclareOk)
    assert declared.queue == queue


def test_every_type_that_the_client_writes_comes_back_as_written(client):
    values = [
        b"V",
        b"t\x01",
        b"b\xff",
        b"B\xff",
        b"s\xff\xfe",
        b"u\xff\xfe",
        b"I\xff\xff\xff\xfd",
        b"i\xff\xff\xff\xfd",
        b"l" + struct.pack(">q", -4),
        b"f" + struct.pack(">f", 1.5),
        b"d" + struct.pack(">d", 0.1),
        # A negative decimal has a sign bit, and a byte array goes as a string.
        b"D\x02\x80\x00\x01\x3a",
        b"S" + sized(b"\xff\x00\xfe"),
        b"x" + sized(b"\xff\x00\xfe"),
        b"T" + struct.pack(">Q", 1_700_000_000),
        b"A" + sized(b"Vt\x00"),
        b"F" + sized(field("inner", b"A" + sized(b""))),
    ]
    sent = only_headers(b"".join(field(f"h{at:02}", value) for at, value in enumerate(values)))
    queue = client.declare()
    client.consume(queue, no_ack=True)
    client.publish("", queue, b"body", sent)
    assert client.delivery()[1] == sent


@pytest.mark.parametrize("number", [b"l" + struct.pack(">q", 1), b"S" + sized(b"1")], ids="lS")
def test_a_return_keeps_the_sequence_header_and_comes_before_the_ack(client, name, number):
    # The client fails the publish that this header names. An earlier ack would report success.
    sent = only_headers(field("x-dotnet-pub-seq-no", number))
    client.select_confirms().publish("amq.direct", name, b"lost", sent, mandatory=True)
    returned = client.expect(spec.Basic.Return)
    assert (returned.reply_code, returned.reply_text) == (312, "NO_ROUTE")
    assert (returned.exchange, returned.routing_key) == ("amq.direct", name)
    assert client.read_content() == (sent, [b"lost"])
    assert client.expect(spec.Basic.Ack).delivery_tag == 1


def test_a_multiple_confirm_never_covers_a_publish_with_the_other_outcome(client, scratch):
    # The client settles every lower tag that it still awaits, by the first confirm to cover it.
    client.call(spec.Queue.Declare(queue=scratch, durable=True), spec.Queue.DeclareOk)
    full = client.declare(**{"x-max-length": 0, "x-overflow": "reject-publish"})
    persistent = encode_properties(spec.BasicProperties(delivery_mode=2))
    queues = [scratch, scratch, full, full] * 25
    client.select_confirms()
    client.sock.sendall(b"".join(client.encode_publish("", to, b"m", persistent) for to in queues))
    pending = dict(enumerate(queues, 1))
    while pending:
        confirm = client.expect((spec.Basic.Ack, spec.Basic.Nack))
        last = confirm.delivery_tag
        covered = [tag for tag in pending if tag <= last] if confirm.multiple else [last]
        outcome = scratch if isinstance(confirm, spec.Basic.Ack) else full
        assert {pending.pop(tag) for tag in covered} == {outcome}


def test_consume_ok_names_the_consumer_before_its_first_delivery(client):
    queue = client.declare()
    client.select_confirms().publish("", queue, b"waiting")
    client.expect(spec.Basic.Ack)
    tag = client.consume(queue)
    assert tag.startswith("amq.ctag-")
    assert client.delivery()[0].consumer_tag == tag


def test_cancel_ok_echoes_the_tag_even_of_an_unknown_consumer(client):
    for tag in (client.consume(client.declare()), "unknown"):
        assert client.call(spec.Basic.Cancel(tag), spec.Basic.CancelOk).consumer_tag == tag


def test_a_consumer_is_told_that_its_queue_was_deleted(client, channel, scratch):
    channel.queue_declare(scratch, durable=True)
    tag = client.consume(scratch)
    channel.queue_delete(scratch)
    cancel = client.expect(spec.Basic.Cancel)
    assert (cancel.consumer_tag, cancel.nowait) == (tag, True)


def test_an_empty_body_has_no_body_frame(client):
    queue = client.declare()
    client.consume(queue, no_ack=True)
    client.publish("", queue, b"")
    assert client.delivery()[1:] == (b"\x00\x00", b"")
    client.assert_nothing_more_was_sent()


def test_no_wait_methods_get_no_reply(client, scratch):
    # Replies are matched to calls by their order alone.
    for method in [
        spec.Exchange.Declare(exchange=scratch, type="fanout", nowait=True),
        spec.Exchange.Bind(destination=scratch, source="amq.direct", nowait=True),
        spec.Queue.Declare(queue=scratch, durable=True, nowait=True),
        spec.Queue.Bind(queue=scratch, exchange=scratch, nowait=True),
        spec.Exchange.Unbind(destination=scratch, source="amq.direct", nowait=True),
        spec.Basic.Cancel(client.consume(client.declare()), nowait=True),
        spec.Queue.Delete(queue=scratch, nowait=True),
        spec.Exchange.Delete(exchange=scratch, nowait=True),
    ]:
        client.send(method)
    client.assert_nothing_more_was_sent()


def test_nothing_follows_close_ok_on_a_busy_channel(client):
    # A frame for a channel that the client has forgotten ends its whole connection.
    queue = client.declare()
    client.select_confirms().consume(queue, no_ack=True)
    close = encode_method(spec.Channel.Close(200, "Goodbye", 0, 0))
    client.sock.sendall(client.encode_publish("", queue, b"m") * 200 + close)
    close_ok = (METHOD, struct.pack(">I", spec.Channel.CloseOk.INDEX))
    while client.read_frame() != close_ok:
        pass
    client.call(spec.Channel.Open(), spec.Channel.OpenOk)
    client.assert_nothing_more_was_sent()


def test_closes_that_cross_are_both_answered(client, name):
    close = client.call(spec.Queue.Declare(queue=name, passive=True), spec.Channel.Close)
    assert (close.reply_code, close.class_id, close.method_id) == (404, 50, 10)
    client.send(spec.Channel.Close(200, "Goodbye", 0, 0))
    client.send(spec.Channel.CloseOk())
    client.expect(spec.Channel.CloseOk)
    client.call(spec.Channel.Open(), spec.Channel.OpenOk)


def test_a_secret_can_be_updated(client):
    update_secret = struct.pack(">HH", 10, 70) + sized(b"guest") + b"\x07refresh"
    client.sock.sendall(encode_frame(METHOD, 0, update_secret))
    assert client.read_frame() == (METHOD, struct.pack(">HH", 10, 71))


def test_recovery_resumes_a_consumer_under_its_server_made_tag(broker, channel, scratch):
    channel.queue_declare(scratch, durable=True)
    channel.basic_publish("", scratch, b"unfinished")
    with DotNet(broker) as lost:
        tag = lost.open().consume(scratch)
        lost.delivery()
    with DotNet(broker) as recovered:
        recovered.open()
        for whole_channel in (False, True):
            qos = spec.Basic.Qos(prefetch_count=5, global_qos=whole_channel)
            recovered.call(qos, spec.Basic.QosOk)
        assert recovered.consume(scratch, consumer_tag=tag) == tag
        method, _, body = recovered.delivery()
        # The client adds the old channel's last tag to the new ones, which must start again at 1.
        assert (method.delivery_tag, method.redelivered, body) == (1, True, b"unfinished")


def test_a_direct_reply_reaches_the_channel_that_asked(client, channel, queue):
    client.consume("amq.rabbitmq.reply-to", no_ack=True)
    asking = encode_properties(spec.BasicProperties(reply_to="amq.rabbitmq.reply-to"))
    client.publish("", queue, b"question", asking)
    request = Consumer(channel, queue).next()
    channel.basic_publish("", request.properties.reply_to, b"answer")
    assert client.delivery()[2] == b"answer"
