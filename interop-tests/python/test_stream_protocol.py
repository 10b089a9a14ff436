"""The stream protocol's rules, frame by frame."""

import itertools
import random
from contextlib import ExitStack

import pytest

from support.amqp import Consumer
from support.raw_stream import FIRST, RESPONSE, Code, Key, RawStream, encode, sized, u16, u64
from support.sockets import read_until_closed
from support.topology import x


@pytest.fixture
def client(broker):
    with ExitStack() as stack:
        yield lambda *login: stack.enter_context(RawStream(broker)).open(*login)


@pytest.fixture
def stream(new):
    return new.queue(queue_type="stream")


def test_each_mistake_has_its_code(client, new, stream, name):
    it = client()
    it.ask(Key.DECLARE_PUBLISHER, 0, "p", stream)
    it.ask(Key.SUBSCRIBE, 0, stream, FIRST, u16(1), {})
    nameless = {"single-active-consumer": "true"}
    for code, *request in [
        (Code.STREAM_EXISTS, Key.CREATE, stream, {}),
        (Code.PRECONDITION, Key.CREATE, "amq.s", {}),
        (Code.PRECONDITION, Key.CREATE, name, {"initial-cluster-size": "0"}),
        (Code.NO_STREAM, Key.DELETE, new.queue()),
        (Code.NO_STREAM, Key.DECLARE_PUBLISHER, 1, "", name),
        (Code.PRECONDITION, Key.DECLARE_PUBLISHER, 0, "", stream),
        (Code.PRECONDITION, Key.DECLARE_PUBLISHER, 1, "p", stream),
        (Code.PRECONDITION, Key.DECLARE_PUBLISHER, 1, "p" * 256, stream),
        (Code.NO_PUBLISHER, Key.DELETE_PUBLISHER, 1),
        (Code.SUBSCRIPTION_EXISTS, Key.SUBSCRIBE, 0, stream, FIRST, u16(1), {}),
        (Code.PRECONDITION, Key.SUBSCRIBE, 1, stream, FIRST, u16(1), nameless),
        (Code.NO_SUBSCRIPTION, Key.UNSUBSCRIBE, 1),
        (Code.NO_OFFSET, Key.QUERY_OFFSET, "c", stream),
        (Code.NO_STREAM, Key.PARTITIONS, name),
        (Code.NO_STREAM, Key.DELETE_SUPER_STREAM, name),
        (Code.PRECONDITION, Key.CREATE_SUPER_STREAM, name, ["a", "a"], ["1", "2"], {}),
        (Code.STREAM_EXISTS, Key.CREATE_SUPER_STREAM, name, [stream], ["1"], {}),
    ]:
        assert it.code(*request) == code, request
    it.write(Key.CREDIT, 9, u16(1))
    assert it.expect(Key.CREDIT | RESPONSE) == encode((u16(Code.NO_SUBSCRIPTION), 9))
    it.write(Key.PUBLISH, 9, [(u64(5), sized(b""))])
    assert it.expect(Key.PUBLISH_ERROR) == encode((9, [(u64(5), u16(Code.NO_PUBLISHER))]))


def test_a_chunk_costs_one_credit_and_statistics_count_chunks(client, stream):
    it = client()
    assert encode(("first_chunk_id", b"\xff" * 8)) in it.ask(Key.STATS, stream)
    it.ask(Key.DECLARE_PUBLISHER, 0, "", stream)
    for record in (b"a", b"b"):
        it.send([record])
        it.confirmed()
    it.ask(Key.SUBSCRIBE, 0, stream, FIRST, u16(1), {})
    assert it.next_chunk() == [b"a"]
    it.send([b"c"], 7)
    assert it.confirmed() == [7]
    it.write(Key.CREDIT, 0, u16(1))
    assert it.next_chunk() == [b"b"]
    assert encode(("last_chunk_id", u64(2))) in it.ask(Key.STATS, stream)


def test_publishers_and_subscribers_learn_that_their_stream_is_deleted(client, stream):
    publisher, subscriber = client(), client()
    publisher.ask(Key.DECLARE_PUBLISHER, 0, "", stream)
    subscriber.ask(Key.SUBSCRIBE, 0, stream, FIRST, u16(0), {})
    client().ask(Key.DELETE, stream)
    for it in (publisher, subscriber):
        assert it.expect(Key.METADATA_UPDATE) == encode((u16(Code.NOT_AVAILABLE), stream))
    assert subscriber.code(Key.UNSUBSCRIBE, 0) == Code.NO_SUBSCRIPTION


def test_a_partition_moves_to_a_new_member_only_after_the_old_one_has_answered(client, name):
    old, new, partitions = client(), client(), [f"{name}-0", f"{name}-1"]
    old.ask(Key.CREATE_SUPER_STREAM, name, partitions, ["0", "1"], {})
    assert old.ask(Key.PARTITIONS, name) == encode(partitions)
    assert old.ask(Key.ROUTE, "1", name) == encode(partitions[1:])
    group = {"single-active-consumer": "true", "name": "g", "super-stream": name}

    def answer(member, is_active, update=None):
        update = update or member.expect(Key.CONSUMER_UPDATE)
        assert update[4:] == bytes([0, is_active])
        member.write(Key.CONSUMER_UPDATE | RESPONSE, update[:4], u16(Code.OK), FIRST)

    old.ask(Key.SUBSCRIBE, 0, partitions[1], FIRST, u16(1), group)
    answer(old, True)
    new.ask(Key.SUBSCRIBE, 0, partitions[1], FIRST, u16(1), group)
    stepping_down = old.expect(Key.CONSUMER_UPDATE)
    new.ask(Key.DECLARE_PUBLISHER, 0, "", partitions[1])
    new.send([b"a"])
    assert new.confirmed() == [0]
    answer(old, False, stepping_down)
    answer(new, True)
    assert new.next_chunk() == [b"a"]
    new.sock.close()
    answer(old, True)
    old.ask(Key.DELETE_SUPER_STREAM, name)


def test_rights_are_checked_and_a_secret_is_renewed_for_the_same_user_only(client, ctl, tenant):
    it = client(tenant, tenant, tenant)
    it.ask(Key.CREATE, "s", {})
    assert it.log_in(tenant, tenant) == Code.OK
    ctl("set_permissions", "-p", tenant, tenant, "^$", "^$", "^$")
    for request in [
        (Key.DELETE, "s"),
        (Key.DECLARE_PUBLISHER, 0, "", "s"),
        (Key.SUBSCRIBE, 0, "s", FIRST, u16(1), {}),
        (Key.QUERY_OFFSET, "c", "s"),
        (Key.CREATE_SUPER_STREAM, "t", ["t-0"], ["0"], {}),
    ]:
        assert it.code(*request) == Code.ACCESS_REFUSED
    assert it.log_in("guest", "guest") == Code.OTHER_USER


@pytest.mark.warren_only
def test_a_record_that_is_not_amqp_is_an_opaque_body(client, channel, stomp, stream):
    it = client()
    it.ask(Key.DECLARE_PUBLISHER, 0, "", stream)
    it.send([b"\xff raw"])
    channel.basic_qos(prefetch_count=1)
    delivery = Consumer(channel, stream, arguments=x(stream_offset="first")).next()
    assert (delivery.method.exchange, delivery.method.routing_key) == ("", stream)
    headers = {"x-stream-offset": "first", "prefetch-count": 1}
    (reader := stomp()).subscribe(f"/amq/queue/{stream}", "client", headers)
    assert delivery.body == reader.next().body == b"\xff raw"


def test_a_bad_max_age_is_refused_and_named_in_the_log(warren):
    with RawStream(warren.start().addresses) as it:
        assert it.open().code(Key.CREATE, "s", {"max-age": "soon"}) == Code.PRECONDITION
        it.ask(Key.CREATE, "s", {"max-age": "7D"})
    assert "invalid arg 'x-max-age'" in warren.log()


@pytest.mark.warren_only
@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize(
    "frame, code",
    [
        (b"\x7f\xff\xff\xff", Code.TOO_LARGE),
        (sized(u16(99) + u16(1) + bytes(4)), Code.UNKNOWN_FRAME),
        (sized(u16(Key.PUBLISH) + u16(1) + encode((0, [u64(1)]))), Code.UNKNOWN_FRAME),
    ],
    ids=["endless", "unknown", "cut"],
)
def test_a_bad_frame_closes_the_connection_at_once(broker, is_open, frame, code):
    with RawStream(broker) as it:
        (it.open() if is_open else it).sock.sendall(frame)
        assert it.expect(Key.CLOSE)[4:6] == u16(code)
        assert read_until_closed(it.sock) == b""


def test_the_advertised_address_is_the_configured_one(warren):
    warren.configure("stream.advertised_host = edge\nstream.advertised_port = 7").start()
    with RawStream(warren.addresses) as it:
        assert it.open().properties == encode({"advertised_host": "edge", "advertised_port": "7"})
        it.ask(Key.CREATE, "s", {})
        assert encode(("edge", b"\0\0\0\7")) in it.call(Key.METADATA, ["s"])


def test_nothing_confirmed_is_lost_or_repeated_through_kills(warren):
    def record(number):
        return b"%d." % number * (number % 400)

    dice, confirmed = random.Random(1), -1
    for turn in range(6):
        with RawStream(warren.start().addresses) as it:
            it.open().code(Key.CREATE, "s", {"stream-max-segment-size-bytes": "2000000"})
            it.ask(Key.DECLARE_PUBLISHER, 0, "p", "s")
            if turn > 0:
                last = int.from_bytes(it.ask(Key.QUERY_SEQUENCE, "p", "s"))
                assert last >= confirmed
                assert it.ask(Key.QUERY_OFFSET, "c", "s") == u64(turn - 1)
                it.ask(Key.SUBSCRIBE, 0, "s", FIRST, u16(65535), {})
                kept = itertools.chain.from_iterable(iter(it.next_chunk, None))
                assert all(record(number) == next(kept) for number in range(last + 1))
                it.ask(Key.UNSUBSCRIBE, 0)
            it.write(Key.STORE_OFFSET, "c", "s", u64(turn))
            # It sends again all that was not confirmed, as a real publisher would.
            for first in range(confirmed + 1, confirmed + 3000, 50):
                it.send(map(record, range(first, first + 50)), first)
            for _ in range(dice.randrange(1, 40)):
                confirmed = it.confirmed()[-1]
            warren.kill()
