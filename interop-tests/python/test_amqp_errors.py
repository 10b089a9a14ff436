"""RabbitMQ's reply codes and texts, which applications match on."""

import pytest
from pika import spec

from support.amqp import Consumer, bound_queue, closes_channel, closes_connection, depth, fill, get

ON_A_MISSING_QUEUE = {
    "passive declare": lambda channel, name: channel.queue_declare(name, passive=True),
    "bind": lambda channel, name: channel.queue_bind(name, "amq.direct"),
    "consume": Consumer,
    "get": get,
    "purge": lambda channel, name: channel.queue_purge(name),
}
ON_A_MISSING_EXCHANGE = {
    "passive declare": lambda channel, name: channel.exchange_declare(name, passive=True),
    "bind": bound_queue,
    "publish": lambda channel, name: channel.basic_publish(name, "", b""),
}
ON_THE_DEFAULT_EXCHANGE = {
    "declare": lambda channel: channel.exchange_declare(""),
    "delete": lambda channel: channel.exchange_delete(""),
    "bind": lambda channel: bound_queue(channel, "", "key"),
}


@pytest.mark.parametrize("operation", ON_A_MISSING_QUEUE)
def test_a_missing_queue_is_404(channel, name, operation):
    with closes_channel(404, f"NOT_FOUND - no queue '{name}' in vhost '/'"):
        ON_A_MISSING_QUEUE[operation](channel, name)


@pytest.mark.parametrize("operation", ON_A_MISSING_EXCHANGE)
def test_a_missing_exchange_is_404(channel, name, operation):
    with closes_channel(404, f"NOT_FOUND - no exchange '{name}' in vhost '/'"):
        ON_A_MISSING_EXCHANGE[operation](channel, name)


@pytest.mark.parametrize("operation", ON_THE_DEFAULT_EXCHANGE)
def test_the_default_exchange_cannot_be_changed(channel, operation):
    with closes_channel(403, "ACCESS_REFUSED - operation not permitted on the default exchange"):
        ON_THE_DEFAULT_EXCHANGE[operation](channel)


@pytest.mark.parametrize("kind", ["queue", "exchange"])
def test_the_amq_prefix_is_reserved(channel, kind):
    text = f"ACCESS_REFUSED - {kind} name 'amq.mine' contains reserved prefix 'amq.*'"
    with closes_channel(403, text):
        getattr(channel, f"{kind}_declare")("amq.mine")


def test_a_standard_exchange_cannot_be_deleted(channel):
    text = "ACCESS_REFUSED - deletion of system exchange 'amq.direct' in vhost '/' not allowed"
    with closes_channel(403, text):
        channel.exchange_delete("amq.direct")


@pytest.mark.parametrize("flag", ["durable", "auto_delete"])
@pytest.mark.parametrize("kind", ["queue", "exchange"])
def test_a_redeclare_with_another_flag_is_406(channel, scratch, kind, flag):
    declare = getattr(channel, f"{kind}_declare")
    declare(scratch)
    with closes_channel(
        406,
        f"PRECONDITION_FAILED - inequivalent arg '{flag}' for {kind} '{scratch}' in vhost '/': "
        "received 'true' but current is 'false'",
    ):
        declare(scratch, **{flag: True})


def test_a_redeclare_with_another_exchange_type_is_406(channel, scratch):
    channel.exchange_declare(scratch, "direct")
    with closes_channel(
        406,
        f"PRECONDITION_FAILED - inequivalent arg 'type' for exchange '{scratch}' in vhost '/': "
        "received 'topic' but current is 'direct'",
    ):
        channel.exchange_declare(scratch, "topic")


def test_an_unknown_exchange_type_is_406(channel, name):
    with closes_channel(406, "PRECONDITION_FAILED - unknown exchange type 'sideways'"):
        channel.exchange_declare(name, "sideways")


def test_delete_if_empty_spares_a_queue_with_messages(connection, channel, queue):
    fill(channel, queue, b"x")
    with closes_channel(406, f"PRECONDITION_FAILED - queue '{queue}' in vhost '/' not empty"):
        channel.queue_delete(queue, if_empty=True)
    assert depth(connection.channel(), queue) == 1


def test_delete_if_unused_spares_a_queue_with_consumers(channel, queue):
    Consumer(channel, queue)
    with closes_channel(406, f"PRECONDITION_FAILED - queue '{queue}' in vhost '/' in use"):
        channel.queue_delete(queue, if_unused=True)


def test_delete_if_unused_spares_an_exchange_with_bindings(channel, scratch):
    channel.exchange_declare(scratch)
    bound_queue(channel, scratch)
    with closes_channel(406, f"PRECONDITION_FAILED - exchange '{scratch}' in vhost '/' in use"):
        channel.exchange_delete(scratch, if_unused=True)


def test_a_second_ack_of_one_delivery_is_406(channel, queue):
    fill(channel, queue, b"x")
    channel.basic_ack(get(channel, queue, auto_ack=False).tag)
    with closes_channel(406, "PRECONDITION_FAILED - unknown delivery tag 1"):
        channel.basic_ack(1)
        depth(channel, queue)


def test_prefetch_by_size_is_not_implemented(channel):
    with closes_connection(540, "NOT_IMPLEMENTED - prefetch_size!=0 (1)"):
        channel.basic_qos(prefetch_size=1)


def test_a_reused_consumer_tag_closes_the_connection(raw_amqp):
    raw_amqp.open().call(spec.Queue.Declare(exclusive=True), spec.Queue.DeclareOk)
    raw_amqp.call(spec.Basic.Consume(consumer_tag="twice"), spec.Basic.ConsumeOk)
    close = raw_amqp.call(spec.Basic.Consume(consumer_tag="twice"), spec.Connection.Close)
    assert close.reply_code == 530
    assert close.reply_text == "NOT_ALLOWED - attempt to reuse consumer tag 'twice'"


def test_an_error_names_the_method_that_caused_it(raw_amqp, name):
    close = raw_amqp.open().call(spec.Basic.Get(queue=name), spec.Channel.Close)
    assert (close.class_id, close.method_id) == (60, 70)


def test_a_reply_text_is_cut_to_fit_its_field(raw_amqp):
    close = raw_amqp.open().call(spec.Basic.Get(queue="q" * 255), spec.Channel.Close)
    assert close.reply_text.startswith("NOT_FOUND - no queue 'qqq")


def test_a_failed_channel_discards_everything_until_close_ok(raw_amqp, name):
    raw_amqp.open().publish(name, "", b"to a missing exchange")
    raw_amqp.publish(name, "", b"already on its way")
    raw_amqp.call(spec.Basic.Qos(), spec.Channel.Close)
    raw_amqp.send(spec.Channel.CloseOk())
    raw_amqp.call(spec.Channel.Open(), spec.Channel.OpenOk)
