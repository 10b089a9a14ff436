"""Which arguments a queue takes, and which a redeclare must repeat."""

import pytest

from support.amqp import closes_channel, exists, fails_precondition
from support.topology import declare, x

NOT_AN_INTEGER = '"expected integer, got longstr"'
TEN_YEARS_MS = 315_360_000_000


@pytest.mark.parametrize(
    "argument, value, reason",
    [
        ("message-ttl", "1", NOT_AN_INTEGER),
        ("message-ttl", -1, "{value_negative,-1}"),
        ("message-ttl", TEN_YEARS_MS + 1, "{value_too_large,315360000001}"),
        ("expires", 0, "{value_zero,0}"),
        ("max-length", -1, "{value_negative,-1}"),
        ("max-length-bytes", "1", NOT_AN_INTEGER),
        ("overflow", "spill", "invalid_overflow"),
        ("overflow", 1, "{unacceptable_type,signedint}"),
        ("dead-letter-routing-key", "key", "routing_key_but_no_dlx_defined"),
        ("single-active-consumer", "true", "{unacceptable_type,longstr}"),
        ("queue-leader-locator", "nearby", "invalid_queue_locator_arg"),
    ],
)
def test_a_wrong_value_is_refused_with_its_name_and_the_reason(
    connection, new_queue, scratch, argument, value, reason
):
    with fails_precondition(
        f"invalid arg 'x-{argument}' for queue '{scratch}' in vhost '/': {reason}"
    ):
        new_queue(scratch, **{argument: value})
    assert not exists(connection, scratch)


@pytest.mark.parametrize(
    "kind, argument, value, reason",
    [
        ("classic", "max-priority", 256, "{max_value_exceeded,256}"),
        ("classic", "queue-mode", "idle", "\"unsupported queue mode 'idle'\""),
        ("classic", "queue-version", 3, "\"unsupported queue version '3'\""),
        ("classic", "queue-type", "ring", "\"unsupported queue type 'ring'\""),
        ("quorum", "dead-letter-strategy", "twice", "invalid_dlx_strategy"),
        ("quorum", "quorum-initial-group-size", 0, "{value_zero,0}"),
        pytest.param(
            "quorum", "delivery-limit", "1", NOT_AN_INTEGER, marks=pytest.mark.warren_only
        ),
    ],
)
def test_a_wrong_value_of_one_types_own_argument_is_refused(
    channel, scratch, kind, argument, value, reason
):
    with fails_precondition(
        f"invalid arg 'x-{argument}' for queue '{scratch}' in vhost '/': {reason}"
    ):
        declare(channel, scratch, **{"queue-type": kind, argument: value})


def test_a_dead_letter_exchange_must_be_a_string(channel, scratch):
    with fails_precondition(
        "invalid type 'signedint' for arg 'x-dead-letter-exchange' "
        f"in queue '{scratch}' in vhost '/'"
    ):
        declare(channel, scratch, dead_letter_exchange=1)


@pytest.mark.parametrize(
    "owner, other, argument, value",
    [
        ("classic", "quorum", "max-priority", 255),
        ("classic", "quorum", "queue-mode", "lazy"),
        ("classic", "quorum", "queue-version", 2),
        ("classic", "quorum", "queue-master-locator", "min-masters"),
        ("quorum", "classic", "delivery-limit", 1),
        ("quorum", "classic", "dead-letter-strategy", "at-least-once"),
        ("quorum", "classic", "quorum-initial-group-size", 3),
        ("quorum", "classic", "max-in-memory-length", 0),
    ],
)
def test_an_argument_of_one_type_is_refused_on_the_other(
    new, scratch, owner, other, argument, value
):
    new.queue(queue_type=owner, **{argument: value})
    with fails_precondition(
        f"invalid arg 'x-{argument}' for queue '{scratch}' in vhost '/' "
        f"of queue type rabbit_{other}_queue"
    ):
        new.queue(scratch, queue_type=other, **{argument: value})


def inequivalent(argument, name, received, current, kind="queue"):
    return fails_precondition(
        f"inequivalent arg '{argument}' for {kind} '{name}' in vhost '/': "
        f"received {received} but current is {current}"
    )


@pytest.mark.parametrize(
    "argument, first, second, type_name",
    [
        ("message-ttl", 1, 2, "signedint"),
        ("expires", 2**32, 2**33, "long"),
        ("max-length", 1, 2, "signedint"),
        ("max-length-bytes", 1, 2, "signedint"),
        ("overflow", "drop-head", "reject-publish", "longstr"),
        ("dead-letter-exchange", "a", "b", "longstr"),
        ("single-active-consumer", False, True, "bool"),
    ],
)
def test_a_redeclare_must_repeat_an_argument(new_queue, argument, first, second, type_name):
    queue, bare = new_queue(**{argument: first}), new_queue()
    new_queue(queue, **{argument: first})
    old, changed = (f"'{str(value).lower()}'" for value in (first, second))
    typed = f"the value {old} of type '{type_name}'"
    with inequivalent(f"x-{argument}", queue, changed, old):
        new_queue(queue, **{argument: second})
    with inequivalent(f"x-{argument}", queue, "none", typed):
        new_queue(queue)
    with inequivalent(f"x-{argument}", bare, typed, "none"):
        new_queue(bare, **{argument: first})


def test_unknown_arguments_and_the_consumer_timeout_may_differ(new_queue):
    queue = new_queue(colour="red", consumer_timeout=60_000)
    assert new_queue(queue, colour="blue") == queue


def test_no_type_means_classic(new):
    classic, quorum = new.queue(), new.queue(queue_type="quorum")
    new.queue(classic, queue_type="classic")
    with inequivalent("x-queue-type", quorum, "'classic'", "'quorum'"):
        new.queue(quorum)


def test_a_passive_declare_compares_nothing(channel, new):
    queue, exchange = new.queue(max_length=1), new.exchange("topic")
    channel.exchange_declare(exchange, "nonsense", passive=True)
    reply = channel.queue_declare(queue, passive=True, auto_delete=True, arguments=x(expires=0))
    assert reply.method.queue == queue


def test_an_exchange_compares_its_alternate_and_no_other_argument(channel, new):
    exchange = new.exchange(arguments={"alternate-exchange": "a", "colour": "red"})
    channel.exchange_declare(exchange, durable=True, arguments={"alternate-exchange": "a"})
    with inequivalent("alternate-exchange", exchange, "'b'", "'a'", "exchange"):
        channel.exchange_declare(exchange, durable=True, arguments={"alternate-exchange": "b"})


def test_dead_lettering_and_alternates_need_the_right_to_write_to_the_target(ctl, connect, tenant):
    ctl("set_permissions", "-p", tenant, tenant, ".*", "^open$", ".*")
    channel = connect(user=tenant, password=tenant, vhost=tenant).channel
    declare(channel(), "first", dead_letter_exchange="open")
    refusal = (
        f"ACCESS_REFUSED - write access to exchange 'shut' in vhost '{tenant}' "
        f"refused for user '{tenant}'"
    )
    with closes_channel(403, refusal):
        declare(channel(), "second", dead_letter_exchange="shut")
    with closes_channel(403, refusal):
        channel().exchange_declare("third", arguments={"alternate-exchange": "shut"})
