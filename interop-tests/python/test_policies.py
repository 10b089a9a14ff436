"""Policies and operator policies."""

import json

import pytest
from pika.exceptions import NackError

from support.amqp import (
    await_depth,
    await_get,
    bound_queue,
    channel_to,
    drain,
    fill,
    get,
    private_queue,
    reject_next,
)
from support.definitions import full_permissions, load_at_boot, user
from support.topology import HOUR_MS, dead_letters_to, declare
from support.waiting import eventually

UNAVAILABLE = 69


class Policies:
    """Policies that match the names that the fixture `new` gives."""

    def __init__(self, ctl, prefix):
        self._ctl, self._prefix, self._set = ctl, prefix, set()

    def set(self, definition, *options, kind="policy", label=""):
        name = self._prefix + label
        self._ctl(f"set_{kind}", *options, name, f"^{self._prefix}", json.dumps(definition))
        self._set.add((kind, name))

    def clear(self):
        while self._set:
            kind, name = self._set.pop()
            self._ctl(f"clear_{kind}", name)


@pytest.fixture
def policies(ctl, name):
    policies = Policies(ctl, name)
    yield policies
    policies.clear()


def capacity(channel, queue):
    """How many of five messages the queue keeps."""
    fill(channel, queue, *[b"x"] * 5)
    return len(drain(channel, queue))


def await_capacity(channel, queue, count):
    eventually(lambda: capacity(channel, queue) == count, f"{queue} to keep {count} messages")


def test_a_policy_trims_a_live_queue_and_lets_go_when_cleared(channel, queue, new_queue, policies):
    matching = new_queue()
    fill(channel, matching, b"1", b"2", b"3")
    policies.set({"max-length": 2})
    await_depth(channel, matching, 2)
    assert drain(channel, matching) == [b"2", b"3"]
    assert (capacity(channel, new_queue()), capacity(channel, queue)) == (2, 5)
    policies.clear()
    await_capacity(channel, matching, 5)


def test_the_lowest_of_argument_policy_and_operator_policy_holds(channel, new_queue, policies):
    policies.set({"max-length": 4, "max-length-bytes": 9})
    queues = [new_queue(max_length=limit) for limit in (1, 9)]
    assert [capacity(channel, queue) for queue in queues] == [1, 4]
    policies.set({"max-length": 9, "max-length-bytes": 3}, kind="operator_policy")
    await_capacity(channel, queues[1], 3)
    assert capacity(channel, queues[0]) == 1


def test_only_the_policy_of_highest_priority_applies(channel, new, policies):
    policies.set({"message-ttl": HOUR_MS}, "--priority", "2", label="high")
    policies.set({"max-length": 1}, "--priority", "1", label="low")
    assert capacity(channel, new.queue()) == 5


@pytest.mark.parametrize(
    "apply_to, kept",
    [
        ("queues", [1, 1]),
        ("classic_queues", [1, 5]),
        ("quorum_queues", [5, 1]),
        ("exchanges", [5, 5]),
    ],
)
def test_apply_to_picks_the_kind_of_object(channel, new, policies, apply_to, kept):
    policies.set({"max-length": 1}, "--apply-to", apply_to)
    assert [capacity(channel, new.queue(queue_type=it)) for it in ("classic", "quorum")] == kept


def test_a_policy_with_a_key_that_the_type_lacks_is_passed_over(channel, new, policies):
    policies.set({"max-length": 1, "delivery-limit": 5}, "--priority", "2", label="quorum")
    policies.set({"max-length": 2, "queue-mode": "lazy"}, "--priority", "1", label="classic")
    assert [capacity(channel, new.queue(queue_type=it)) for it in ("quorum", "classic")] == [1, 2]


def test_an_argument_beats_a_policy_on_where_dead_letters_go(channel, queue, new_queue, policies):
    by_argument = private_queue(channel)
    policies.set({"message-ttl": 0, "dead-letter-exchange": "", "dead-letter-routing-key": queue})
    fill(channel, new_queue(), b"policy")
    fill(channel, new_queue(**dead_letters_to(by_argument)), b"argument")
    assert [await_get(channel, it).body for it in (queue, by_argument)] == [b"policy", b"argument"]


def test_on_overflow_a_classic_queue_obeys_its_argument_and_a_quorum_queue_its_policy(
    channel, new, policies
):
    policies.set({"overflow": "drop-head"})
    arguments = {"max_length": 1, "overflow": "reject-publish"}
    assert capacity(channel, new.queue(queue_type="quorum", **arguments)) == 1
    with pytest.raises(NackError):
        capacity(channel, new.queue(**arguments))


def test_a_new_ttl_spares_the_messages_that_are_already_there(channel, new_queue, policies):
    queue = new_queue()
    fill(channel, queue, b"old")
    policies.set({"message-ttl": 0})
    assert get(channel, queue).body == b"old"


def test_a_delivery_limit_of_minus_one_lifts_the_default_but_not_an_argument(
    channel, queue, new, policies
):
    policies.set({"delivery-limit": -1})
    unlimited = new.queue(queue_type="quorum")
    limited = new.queue(queue_type="quorum", delivery_limit=1, **dead_letters_to(queue))
    for source, returns in [(unlimited, 25), (limited, 2)]:
        fill(channel, source, b"")
        for _ in range(returns):
            reject_next(channel, source, requeue=True)
    assert await_get(channel, unlimited).headers["x-delivery-count"] == 25
    assert await_get(channel, queue).deaths == [(limited, "delivery_limit", 1)]


def test_a_policy_gives_a_live_exchange_an_alternate_unless_it_has_one(channel, new, policies):
    by_policy, by_argument = new.exchange("fanout"), new.exchange("fanout")
    queues = [bound_queue(channel, it) for it in (by_policy, by_argument)]
    plain, own = new.exchange(), new.exchange(arguments={"alternate-exchange": by_argument})
    policies.set({"alternate-exchange": by_policy})
    channel.basic_publish(plain, "", b"plain")
    channel.basic_publish(own, "", b"own")
    assert [drain(channel, it) for it in queues] == [[b"plain"], [b"own"]]


@pytest.mark.parametrize(
    "verb, pattern, definition, complaint",
    [
        ("set_policy", "a", '{"ha-mode":"all"}', "are not recognised policy settings"),
        ("set_policy", "a", '{"max-length":-1}', "-1 is not a valid maximum length"),
        ("set_policy", "a", '{"expires":0}', "0 is not a valid queue expiry"),
        ("set_policy", "a", '{"message-ttl":"1"}', "is not a valid message TTL"),
        ("set_policy", "a", '{"overflow":"spill"}', "is not a valid overflow value"),
        ("set_policy", "a", "{}", "no policy provided"),
        ("set_policy", "a", "{", "Could not parse JSON"),
        ("set_policy", "(", '{"max-length":1}', "should be regular expression"),
        ("set_operator_policy", "a", '{"dead-letter-exchange":"a"}', "are not recognised"),
    ],
)
def test_a_wrong_policy_is_refused(ctl, name, verb, pattern, definition, complaint):
    assert complaint in ctl(verb, name, pattern, definition, status=UNAVAILABLE).stderr


@pytest.mark.parametrize(
    "kind, plural", [("policy", "policies"), ("operator_policy", "operator_policies")]
)
def test_a_policy_is_listed_and_shows_on_its_queues(ctl, connect, tenant, kind, plural):
    declare(connect(user=tenant, password=tenant, vhost=tenant).channel(), "jobs")
    options = ["-p", tenant, "--priority", "3", "--apply-to", "queues"]
    ctl(f"set_{kind}", *options, "short", "ob", '{"max-length": 1}')
    assert ctl(f"list_{plural}", "-q", "-p", tenant).stdout == (
        "vhost\tname\tpattern\tapply-to\tdefinition\tpriority\n"
        f'{tenant}\tshort\tob\tqueues\t{{"max-length":1}}\t3\n'
    )
    assert ctl("list_queues", "--silent", "-p", tenant, "name", kind).stdout == "jobs\tshort\n"


def test_policies_survive_a_restart(warren, restart):
    warren.ctl("set_policy", "user", "^a$", '{"max-length":1}')
    warren.ctl("set_operator_policy", "operator", "^b$", '{"max-length":2}')
    with channel_to(warren) as channel:
        declare(channel, "a")
        declare(channel, "b")
    restart()
    with channel_to(warren) as channel:
        assert (capacity(channel, "a"), capacity(channel, "b")) == (1, 2)


def test_policies_come_from_definitions(warren):
    policy = {
        "pattern": "^a$",
        "apply-to": "queues",
        "priority": 0,
        "definition": {"max-length": 1},
    }
    definitions = {
        "vhosts": [{"name": "/"}],
        "users": [user("app", "secret")],
        "permissions": [full_permissions("app", "/")],
        "policies": [{"vhost": "/", "name": "short", **policy}],
    }
    with channel_to(load_at_boot(warren, definitions).start(), "app", "secret") as channel:
        declare(channel, "a")
        assert capacity(channel, "a") == 1
