"""rstream, the Python client of the stream protocol, unchanged."""

import asyncio
from functools import wraps

import pytest
from rstream import (
    AMQPMessage,
    CompressionType,
    Consumer,
    ConsumerOffsetSpecification,
    FilterConfiguration,
    OffsetSpecification,
    OffsetType,
    Producer,
    Properties,
    RawMessage,
    SuperStreamConsumer,
    SuperStreamCreationOption,
    SuperStreamProducer,
    amqp_decoder,
)

from support import amqp
from support.topology import x
from support.waiting import PATIENCE_SECONDS


def run_async(test):
    @wraps(test)
    def run(**fixtures):
        asyncio.run(asyncio.wait_for(test(**fixtures), PATIENCE_SECONDS))

    return run


@pytest.fixture
def login(broker):
    host, port = broker.stream
    return {"host": host, "port": port, "username": "guest", "password": "guest"}


@pytest.fixture
def stream(new):
    return new.queue(queue_type="stream")


class Inbox(asyncio.Queue):
    def __call__(self, message, _context):
        self.put_nowait(message)

    async def take(self, count):
        return [await self.get() for _ in range(count)]


async def read(login, stream, count, **options):
    async with Consumer(**login) as consumer:
        await consumer.subscribe(stream, inbox := Inbox(), **options)
        return await inbox.take(count)


@run_async
async def test_batches_arrive_in_order_from_the_start_or_an_offset(login, stream):
    sent = [b"%d" % number for number in range(3000)]
    async with Producer(**login) as producer:
        await producer.send_batch(stream, sent[:-1])
        await producer.send_wait(stream, sent[-1])
    assert await read(login, stream, len(sent)) == sent
    start = ConsumerOffsetSpecification(OffsetType.OFFSET, 1500)
    assert await read(login, stream, 2, offset_specification=start) == sent[1500:1502]


@run_async
async def test_a_named_publishers_duplicates_are_confirmed_and_dropped(login, stream):
    for ids in ([1, 2], [2, 1, 3]):
        async with Producer(**login) as producer:
            for number in ids:
                await producer.send_wait(stream, RawMessage(b"%d" % number, number), "name")
    assert await read(login, stream, 3) == [b"1", b"2", b"3"]


@run_async
async def test_an_offset_is_stored(login, stream):
    async with Consumer(**login) as consumer:
        await consumer.subscribe(stream, Inbox())
        await consumer.store_offset(stream, "name", 42)
        assert await consumer.query_offset(stream, "name") == 42


@run_async
async def test_messages_cross_to_and_from_amqp(login, channel, stream):
    amqp.send(channel, stream, b"from pika", message_id="1", headers={"n": 1})
    async with Producer(**login) as producer:
        properties = {"properties": Properties(message_id="2"), "application_properties": {"n": 2}}
        await producer.send_wait(stream, AMQPMessage(body=b"from rstream", **properties))
    (first,) = await read(login, stream, 1, decoder=amqp_decoder)
    assert (bytes(first.body), first.properties.message_id) == (b"from pika", b"1")
    assert first.application_properties == {b"n": 1}
    channel.basic_qos(prefetch_count=1)
    second = amqp.Consumer(channel, stream, arguments=x(stream_offset=1)).next()
    assert (second.method.exchange, second.method.routing_key) == ("", stream)
    assert (second.body, second.properties.message_id) == (b"from rstream", "2")
    assert second.headers["n"] == 2


@pytest.mark.parametrize(
    "compression",
    [CompressionType.No, pytest.param(CompressionType.Gzip, marks=pytest.mark.warren_only)],
)
@run_async
async def test_a_sub_entry_batch_is_unpacked_for_every_reader(login, channel, stream, compression):
    sent = [b"a", b"b", b"c"]
    async with Producer(**login) as producer:
        await producer.send_sub_entry(stream, [AMQPMessage(body=it) for it in sent], compression)
        messages = await read(login, stream, 3, decoder=amqp_decoder)
    assert [bytes(it.body) for it in messages] == sent
    channel.basic_qos(prefetch_count=9)
    deliveries = amqp.Consumer(channel, stream, arguments=x(stream_offset=1)).take(2)
    assert [(it.headers["x-stream-offset"], it.body) for it in deliveries] == [(1, b"b"), (2, b"c")]


@run_async
async def test_the_broker_skips_chunks_with_other_filter_values(login, stream):
    async def colour(message):
        return message.body.decode()

    async with Producer(**login, filter_value_extractor=colour) as producer:
        for body in (b"blue", b"red"):
            await producer.send_wait(stream, AMQPMessage(body=body))
    only_red = FilterConfiguration(["red"], predicate=lambda _: True)
    (message,) = await read(login, stream, 1, decoder=amqp_decoder, filter_input=only_red)
    assert bytes(message.body) == b"red"


@run_async
async def test_the_next_single_active_consumer_takes_over_where_it_chooses(login, stream):
    async def join(consumer, offset):
        async def start(_is_active, _context):
            return OffsetSpecification(OffsetType.OFFSET, offset)

        group = {"single-active-consumer": "true", "name": "group"}
        inbox = Inbox()
        await consumer.subscribe(stream, inbox, properties=group, consumer_update_listener=start)
        return inbox

    async with Producer(**login) as producer, Consumer(**login) as second:
        async with Consumer(**login) as first:
            active, waiting = await join(first, 0), await join(second, 1)
            for body in (b"a", b"b"):
                await producer.send_wait(stream, body)
            assert await active.take(2) == [b"a", b"b"]
            assert waiting.empty()
        assert await waiting.take(1) == [b"b"]


@run_async
async def test_a_super_stream_spreads_messages_and_is_read_as_one(login, new):
    name = new.name()
    partitions = {new.name(f"{name}-{number}") for number in range(3)}

    async def key(message):
        return message.body.decode()

    three = SuperStreamCreationOption(n_partitions=3)
    producer = SuperStreamProducer(
        **login, super_stream=name, super_stream_creation_option=three, routing_extractor=key
    )
    async with producer, SuperStreamConsumer(**login, super_stream=name) as consumer:
        arrived = Inbox()
        await consumer.subscribe(lambda _, context: arrived.put_nowait(context.stream))
        for number in range(30):
            await producer.send(AMQPMessage(body=b"%d" % number))
        assert set(await arrived.take(30)) == partitions


@run_async
async def test_a_client_with_tls_is_sent_on_to_the_tls_listener(warren, certificates):
    warren.configure(certificates.settings("stream.listeners.ssl.1 = 127.0.0.1:0")).start()
    login = {"host": "localhost", "port": warren.listeners["stream/ssl"][1]}
    login |= {"username": "guest", "password": "guest", "ssl_context": certificates.context()}
    async with Producer(**login) as producer:
        await producer.create_stream("s")
        await producer.send_wait("s", b"secret")
    assert await read(login, "s", 1) == [b"secret"]
