"""What is on its way to a consumer is safe from its queue's limits."""

import pytest

from support.amqp import Consumer, fill


@pytest.mark.parametrize("arguments", [{"message_ttl": 0}, {"max_length": 2}])
def test_large_messages_reach_a_consumer_that_has_credit(connect, channel, new_queue, arguments):
    queue, reader = new_queue(**arguments), connect().channel()
    reader.basic_qos(prefetch_count=100)
    consumer = Consumer(reader, queue)
    fill(channel, queue, *[bytes([number]) * 1_000_000 for number in range(30)])
    assert [it.body[0] for it in consumer.take(30)] == list(range(30))


def test_a_commit_passes_a_short_queue_whose_consumer_waits(connect, new_queue):
    queue, publisher = new_queue(max_length=2, overflow="reject-publish"), connect().channel()
    consumer = Consumer(connect().channel(), queue)
    publisher.tx_select()
    fill(publisher, queue, *[b"x"] * 5)
    publisher.tx_commit()
    assert len(consumer.take(5)) == 5
