"""Permissions on the routing keys of a topic exchange."""

import pytest

from support.amqp import bound_queue, closes_channel, confirming_channel, drain, send


@pytest.fixture
def open_channel(connect, tenant):
    """Opens channels as the tenant."""
    connection = connect(user=tenant, password=tenant, vhost=tenant)
    return lambda: confirming_channel(connection)


def refused(right, key, tenant):
    return closes_channel(
        403,
        f"ACCESS_REFUSED - {right} access to topic '{key}' in exchange 'amq.topic' "
        f"in vhost '{tenant}' refused for user '{tenant}'",
    )


def test_publishing_needs_write_on_every_key_and_binding_needs_read(ctl, open_channel, tenant):
    ctl("set_topic_permissions", "-p", tenant, tenant, "amq.topic", r"^{username}\.", "^{vhost}")
    own = f"{tenant}.a"
    queue = bound_queue(open_channel(), "amq.topic", f"{tenant}.#")
    send(open_channel(), own, b"allowed", "amq.topic")
    with refused("write", "other", tenant):
        send(open_channel(), "other", exchange="amq.topic")
    with refused("write", "hidden", tenant):
        send(open_channel(), own, exchange="amq.topic", headers={"BCC": ["hidden"]})
    with refused("read", "#", tenant):
        open_channel().queue_bind(queue, "amq.topic", "#")
    with refused("read", "#", tenant):
        open_channel().exchange_bind("amq.fanout", "amq.topic", "#")
    assert drain(open_channel(), queue) == [b"allowed"]


def test_they_cover_only_their_own_topic_exchange_and_only_until_cleared(ctl, open_channel, tenant):
    for exchange in ("amq.topic", "amq.direct"):
        ctl("set_topic_permissions", "-p", tenant, tenant, exchange, "", "a")
    open_channel().exchange_declare("other", "topic")
    for exchange in ("amq.direct", "other"):
        send(open_channel(), "key", exchange=exchange)
    with refused("write", "key", tenant):
        send(open_channel(), "key", exchange="amq.topic")
    ctl("clear_topic_permissions", "-p", tenant, tenant, "amq.topic")
    send(open_channel(), "key", exchange="amq.topic")
    assert ctl("list_topic_permissions", "-q", "-p", tenant).stdout == (
        f"user\texchange\twrite\tread\n{tenant}\tamq.direct\t\ta\n"
    )


@pytest.mark.warren_only
def test_a_new_topic_permission_binds_an_open_channel_at_once(ctl, open_channel, tenant):
    publisher = open_channel()
    send(publisher, "key", exchange="amq.topic")
    ctl("set_topic_permissions", "-p", tenant, tenant, "amq.topic", "", "")
    with refused("write", "key", tenant):
        send(publisher, "key", exchange="amq.topic")


def test_they_survive_a_restart(warren, restart):
    warren.ctl("set_topic_permissions", "guest", "amq.topic", "^a", "^b")
    restart()
    listed = warren.ctl("list_user_topic_permissions", "--silent", "guest")
    assert listed.stdout == "/\tamq.topic\t^a\t^b\n"
