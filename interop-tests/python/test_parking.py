"""What RabbitMQ would lose by accident is parked, and what is dropped on purpose is counted."""

import pytest
from pika.exceptions import ChannelClosedByBroker

from support.amqp import PERSISTENT, Consumer, channel_to, fill, get, reject_next
from support.topology import declare
from support.waiting import eventually

pytestmark = pytest.mark.warren_only

PARKED = "warren.parked"


def await_parked(warren, count):
    eventually(lambda: warren.depths().get(PARKED) == count, f"{count} parked messages")


def await_drops(warren, **counts):
    eventually(lambda: warren.drops() == counts, f"the drops {counts}")


def lose_to_a_missing_exchange(channel, queue_type="classic"):
    declare(channel, "jobs", queue_type=queue_type, dead_letter_exchange="missing")
    fill(channel, "jobs", b"", properties=PERSISTENT)
    reject_next(channel, "jobs")


def exhaust(channel, deliveries, **arguments):
    declare(channel, "poisoned", queue_type="quorum", **arguments)
    fill(channel, "poisoned", b"")
    for _ in range(deliveries):
        reject_next(channel, "poisoned", requeue=True)


def test_a_dead_letter_for_a_missing_exchange_is_parked_for_good(warren, restart, queue_type):
    assert PARKED not in warren.depths()
    with channel_to(warren) as channel:
        lose_to_a_missing_exchange(channel, queue_type)
        await_parked(warren, 1)
        # Its confirm follows a sync of all that came before.
        fill(channel, "jobs", b"", properties=PERSISTENT)
    assert warren.drops() == {}
    restart()
    assert warren.depths() == {"jobs": 1, PARKED: 1}


def test_a_message_past_the_implicit_delivery_limit_is_parked(warren):
    with channel_to(warren.start()) as channel:
        exhaust(channel, 21)
    await_parked(warren, 1)


def test_a_message_past_a_chosen_delivery_limit_is_dropped(warren):
    with channel_to(warren.start()) as channel:
        exhaust(channel, 3, delivery_limit=2)
    await_drops(warren, delivery_limit=1)
    assert PARKED not in warren.depths()


def test_parking_can_be_turned_off(warren):
    with channel_to(warren.configure("warren.parking = false").start()) as channel:
        lose_to_a_missing_exchange(channel)
        exhaust(channel, 21)
    eventually(lambda: sum(warren.drops().values()) == 2, "two drops")
    assert warren.depths() == {"jobs": 0, "poisoned": 0}


def test_parked_messages_are_out_of_reach_of_clients_and_policies(warren):
    warren.start().ctl("set_policy", "everything", "parked", '{"max-length":0}')
    with channel_to(warren) as channel:
        lose_to_a_missing_exchange(channel)
        await_parked(warren, 1)
        fill(channel, PARKED, b"forged")
        for attempt in [
            get,
            Consumer,
            declare,
            lambda it, queue: it.queue_purge(queue),
            lambda it, queue: it.queue_delete(queue),
            lambda it, queue: it.queue_bind(queue, "amq.fanout"),
        ]:
            with pytest.raises(ChannelClosedByBroker, match="ACCESS_REFUSED"):
                attempt(channel.connection.channel(), PARKED)
    assert warren.depths()[PARKED] == 1


def test_a_dead_letter_that_its_exchange_routes_nowhere_is_parked(warren, queue_type):
    with channel_to(warren.start()) as channel:
        arguments = {"message_ttl": 0, "dead_letter_exchange": "amq.direct"}
        declare(channel, "jobs", queue_type=queue_type, **arguments)
        fill(channel, "jobs", b"")
    eventually(lambda: warren.depths().get(PARKED) == 1, "the parked message")
    assert warren.drops() == {}


@pytest.mark.parametrize(
    "reason, arguments",
    [
        ("expired", {"message_ttl": 0}),
        ("maxlen", {"max_length": 0}),
        ("rejected", {}),
        ("dead_letter_cycle", {"message_ttl": 0, "dead_letter_exchange": ""}),
    ],
)
def test_a_drop_is_counted_under_its_reason(warren, queue_type, reason, arguments):
    with channel_to(warren.start()) as channel:
        declare(channel, "jobs", queue_type=queue_type, **arguments)
        fill(channel, "jobs", b"")
        if reason == "rejected":
            reject_next(channel, "jobs")
    await_drops(warren, **{reason: 1})
