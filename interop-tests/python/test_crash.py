"""`kill -9` under confirmed load loses, corrupts and reorders nothing that was confirmed.

CRASH_ROUNDS sets the number of kills, and CRASH_SEED the load.
"""

import itertools
import os
import random
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from pika import spec

from support import amqp
from support.ledger import Ledger, make_body
from support.raw_amqp import Confirms, RawAmqp, encode_properties

ROUNDS = int(os.environ.get("CRASH_ROUNDS", "10"))
SEED = int(os.environ.get("CRASH_SEED", "1"))
WINDOW = 100
PERSISTENT = encode_properties(amqp.PERSISTENT)

# Each queue, and the routing key that feeds it.
QUEUES = {
    "live": "live",  # a consumer keeps up with it, and is acking when the broker dies
    "backlog": "backlog",  # grows until the last round
    "emptied": "shared",  # emptied after each crash
    "halved": "shared",  # shares bodies with `emptied`, and is read from old segments
}
# The largest bodies do not fit in one log file.
SIZE_LIMITS, SIZE_WEIGHTS = zip(
    (200, 700), (8_000, 260), (140_000, 38), (1_500_000, 2), strict=True
)


class Load:
    def __init__(self):
        self.random = random.Random(SEED)
        self.ledgers = {queue: Ledger(queue, key) for queue, key in QUEUES.items()}
        self._numbers = defaultdict(itertools.count)

    def publish(self, client, confirms):
        key = self.random.choice(["live", "backlog", "shared"])
        number = next(self._numbers[key])
        size = self.random.randrange(self.random.choices(SIZE_LIMITS, SIZE_WEIGHTS)[0])
        body = make_body(key, number, self.random.randbytes(size))
        client.publish("amq.direct", key, body, PERSISTENT)
        confirms.expect((key, number))

    def read_confirms(self, confirms):
        for key, number in confirms.read():
            for ledger in self.ledgers.values():
                if ledger.stream == key:
                    ledger.confirmed.add(number)


def consume(client, ledger, count=None):
    """Takes and acks `count` messages, or goes on until the connection breaks."""
    ledger.begin_consumer()
    client.call(spec.Basic.Qos(prefetch_count=50), spec.Basic.QosOk)
    client.call(spec.Basic.Consume(queue=ledger.queue), spec.Basic.ConsumeOk)
    for _ in itertools.islice(itertools.count(), count):
        deliver = client.expect(spec.Basic.Deliver)
        ledger.record(b"".join(client.read_content()[1]), deliver.redelivered)
        client.send(spec.Basic.Ack(deliver.delivery_tag))


def load_until_killed(warren, load):
    with (
        ThreadPoolExecutor() as pool,
        RawAmqp(warren.addresses) as publisher,
        RawAmqp(warren.addresses) as consumer,
    ):
        consuming = pool.submit(consume, consumer.open(), load.ledgers["live"])
        confirms = Confirms(publisher.open().select_confirms())
        try:
            for _ in range(load.random.randrange(2 * WINDOW, 20 * WINDOW)):
                if len(confirms.pending) == WINDOW:
                    load.read_confirms(confirms)
                load.publish(publisher, confirms)
            assert not consuming.done(), consuming.exception()
        finally:
            warren.kill()
        # The last confirms that the broker wrote are the ones most likely to be false.
        with suppress(ConnectionError):
            while confirms.pending:
                load.read_confirms(confirms)
        with suppress(ConnectionError):
            consuming.result()


def check(warren, ledger, share):
    """Consumes that share of the queue, which must hold all that it still owes."""
    with RawAmqp(warren.addresses) as client:
        declare = spec.Queue.Declare(queue=ledger.queue, passive=True)
        depth = client.open().call(declare, spec.Queue.DeclareOk).message_count
        assert depth >= len(ledger.owed()), f"{ledger.queue} is too short for what was confirmed"
        if count := int(depth * share):
            consume(client, ledger, count)
    if share == 1:
        assert ledger.owed() == [], f"{ledger.queue} lost confirmed messages"


@pytest.mark.timeout(120 + 30 * ROUNDS)
def test_nothing_confirmed_is_lost_corrupted_or_reordered(warren):
    warren.configure("warren.log_file_size = 1MiB").start()
    with amqp.connect(warren.addresses) as connection:
        channel = connection.channel()
        for queue, key in QUEUES.items():
            channel.queue_declare(queue, durable=True)
            channel.queue_bind(queue, "amq.direct", key)

    load = Load()
    for round_number in range(1, ROUNDS + 1):
        print(f"round {round_number} with CRASH_SEED={SEED}")
        load_until_killed(warren, load)
        warren.start()
        for queue, share in [("backlog", 0), ("emptied", 1), ("halved", 0.5)]:
            check(warren, load.ledgers[queue], share)

    # Besides testing a clean stop, this returns all that the last consumer had not acked.
    warren.restart()
    for ledger in load.ledgers.values():
        check(warren, ledger, share=1)
        assert ledger.confirmed
        print(f"{ledger.queue}: {len(ledger.confirmed)} confirmed, and all delivered")
