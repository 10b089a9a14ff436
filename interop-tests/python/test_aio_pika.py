"""aio-pika, which matches confirms and returns to publishes that run at the same time."""

import asyncio
import functools

import aio_pika
import pytest
from aio_pika import Message
from aio_pika.exceptions import ChannelPreconditionFailed, DeliveryError, PublishError
from aio_pika.patterns import RPC

from support import topology
from support.waiting import PATIENCE_SECONDS


def in_event_loop(test):
    @functools.wraps(test)
    def run(**fixtures):
        asyncio.run(asyncio.wait_for(test(**fixtures), PATIENCE_SECONDS))

    return run


@pytest.fixture
def url(broker):
    return topology.url(broker)


async def take(queue, count):
    """Consumes and acknowledges this many messages."""
    bodies = []
    async with queue.iterator() as messages:
        async for message in messages:
            await message.ack()
            bodies.append(message.body)
            if len(bodies) == count:
                return bodies


@in_event_loop
async def test_concurrent_publishes_are_all_confirmed_and_consumed(url, scratch):
    async with await aio_pika.connect_robust(url) as connection:
        channel = await connection.channel()
        await channel.set_qos(prefetch_count=10)
        exchange = await channel.declare_exchange(scratch, "topic")
        queue = await channel.declare_queue(scratch, durable=True)
        await queue.bind(exchange, "job.*")
        bodies = [b"%03d" % number for number in range(200)]
        await asyncio.gather(
            *(exchange.publish(Message(body, delivery_mode=2), "job.new") for body in bodies)
        )
        assert sorted(await take(queue, len(bodies))) == bodies


@in_event_loop
async def test_a_return_and_a_refusal_each_fail_only_their_own_publish(url, name):
    async with await aio_pika.connect(url) as connection:
        channel = await connection.channel(on_return_raises=True)
        room_for_one = {"x-max-length": 1, "x-overflow": "reject-publish"}
        queue = await channel.declare_queue(exclusive=True, arguments=room_for_one)
        taken, returned, refused = await asyncio.gather(
            *(
                channel.default_exchange.publish(Message(b"body"), key)
                for key in (queue.name, name, queue.name)
            ),
            return_exceptions=True,
        )
        assert taken.name == "Basic.Ack"
        assert (type(returned), returned.frame.reply_text) == (PublishError, "NO_ROUTE")
        assert (type(refused), refused.frame.name) == (DeliveryError, "Basic.Nack")


@in_event_loop
async def test_a_transaction_that_raises_publishes_nothing(url):
    async with await aio_pika.connect(url) as connection:
        channel = await connection.channel(publisher_confirms=False)
        queue = await channel.declare_queue(exclusive=True)
        with pytest.raises(LookupError):
            async with channel.transaction():
                await channel.default_exchange.publish(Message(b"undone"), queue.name)
                raise LookupError
        async with channel.transaction():
            await channel.default_exchange.publish(Message(b"done"), queue.name)
        assert (await queue.get(no_ack=True)).body == b"done"


@in_event_loop
async def test_a_robust_channel_consumes_again_after_the_broker_closes_it(url, scratch):
    async with await aio_pika.connect_robust(url) as connection:
        channel = await connection.channel()
        queue = await channel.declare_queue(scratch, durable=True)
        arrived = asyncio.Queue()
        await queue.consume(arrived.put, no_ack=True)
        reopened = asyncio.Event()
        channel.reopen_callbacks.add(lambda _: reopened.set())
        with pytest.raises(ChannelPreconditionFailed):
            await channel.declare_queue(scratch, durable=False, robust=False)
        await reopened.wait()
        publisher = await connection.channel()
        await publisher.default_exchange.publish(Message(b"after"), scratch)
        assert (await arrived.get()).body == b"after"


@in_event_loop
async def test_the_rpc_pattern_answers_and_expires_a_call_that_nobody_takes(url, scratch):
    class OwnRpc(RPC):
        DLX_NAME = scratch

    async def double(*, number):
        return 2 * number

    async with await aio_pika.connect(url) as connection:
        channel = await connection.channel()
        rpc = await OwnRpc.create(channel)
        await rpc.register(scratch, double)
        assert await rpc.call(scratch, {"number": 21}) == 42

        await rpc.unregister(double)
        with pytest.raises(asyncio.TimeoutError, match="timed-out"):
            await rpc.call(scratch, {"number": 1}, expiration=0.05)
