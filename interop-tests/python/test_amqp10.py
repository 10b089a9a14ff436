"""AMQP 1.0 with Qpid Proton and with RabbitMQ's own client."""

import uuid

import pytest
import rabbitmq_amqp_python_client as rabbitmq
from proton import Delivery, Described, Message, symbol, ulong
from proton.handlers import MessagingHandler, TransactionHandler
from proton.reactor import AtMostOnce, Container, Filter
from proton.utils import LinkDetached
from rabbitmq_amqp_python_client.qpid.proton.utils import SendException

from support import amqp, amqp10
from support.amqp10 import data, modify, take


@pytest.fixture
def proton(broker):
    with amqp10.connect(broker) as connection:
        yield connection


def test_messages_of_any_size_arrive_in_order_with_their_properties(broker, new_queue):
    address = f"/queues/{new_queue()}"
    bodies = [b"", b"small", bytes(range(256)) * 2000]
    fields = {"id": uuid.uuid4(), "subject": "s", "properties": {"n": 1}, "durable": True}
    with amqp10.connect(broker, max_frame_size=512) as proton:
        sender, receiver = proton.create_sender(address), proton.create_receiver(address)
        for body in bodies:
            sender.send(data(body, **fields))
        for body in bodies:
            message = take(receiver)
            assert (bytes(message.body), message.first_acquirer) == (body, True)
            assert {name: getattr(message, name) for name in fields} == fields


def test_a_publisher_is_given_credit_for_as_long_as_it_sends(proton, channel, new):
    queue = new.queue()
    sender = proton.create_sender(f"/queues/{queue}", options=AtMostOnce())
    for _ in range(5000):
        sender.send(data(b"m"))
    proton.wait(lambda: sender.link.queued == 0)
    sender.close()
    amqp.await_depth(channel, queue, 5000)


def test_a_publish_is_released_without_a_route_and_rejected_by_a_full_queue(proton, new):
    full = new.queue(max_length=0, overflow="reject-publish")
    for address, outcome in [
        (f"/exchanges/{new.exchange()}/key", Delivery.RELEASED),
        (f"/queues/{full}", Delivery.REJECTED),
    ]:
        sent = proton.create_sender(address).send(data(b"m"), error_states=[])
        assert sent.remote_state == outcome


def test_the_relay_rejects_a_bad_address_and_goes_on(proton, channel, new):
    relay, queue = proton.create_sender(None), new.queue()
    refused = relay.send(data(b"lost", address="/exchanges/missing"), error_states=[])
    assert refused.remote.condition.name == "amqp:not-found"
    relay.send(data(b"kept", address=f"/queues/{queue}"))
    assert amqp.get(channel, queue).body == b"kept"


def test_modified_adds_annotations_that_stay_through_a_dead_letter(proton, new):
    letters = new.queue()
    queue = new.queue(queue_type="quorum", dead_letter_exchange="", dead_letter_routing_key=letters)
    proton.create_sender(f"/queues/{queue}").send(data(b"m", durable=True))
    receiver = proton.create_receiver(f"/queues/{queue}")
    receiver.receive()
    modify(receiver, failed=True, annotations={"x-opt-why": "busy"})
    again = receiver.receive()
    assert (again.delivery_count, again.first_acquirer) == (1, False)
    assert again.annotations["x-opt-why"] == "busy"
    modify(receiver, undeliverable=True, annotations={"x-opt-verdict": "never"})
    annotations = take(proton.create_receiver(f"/queues/{letters}")).annotations
    assert (annotations["x-opt-why"], annotations["x-opt-verdict"]) == ("busy", "never")
    assert annotations["x-opt-deaths"].elements[0]["reason"] == "rejected"


def test_annotations_of_a_requeued_message_survive_a_restart(warren, restart):
    with amqp.channel_to(warren) as channel:
        channel.queue_declare("q", durable=True)
    with amqp10.connect(warren.addresses) as proton:
        sender, receiver = proton.create_sender("/queues/q"), proton.create_receiver("/queues/q")
        sender.send(data(b"m", durable=True))
        receiver.receive()
        modify(receiver, annotations={"x-opt-why": "busy"})
        receiver.close()
        # Its confirm follows all that was logged before it.
        sender.send(data(b"later", durable=True))
    restart()
    with amqp10.connect(warren.addresses) as proton:
        assert take(proton.create_receiver("/queues/q")).annotations["x-opt-why"] == "busy"


def test_version_1_addresses_bind_and_route_by_subject(proton, name):
    receiver = proton.create_receiver(f"/topic/{name}.*")
    proton.create_sender("/exchange/amq.topic").send(data(b"m", subject=f"{name}.a"))
    assert take(receiver).annotations["x-routing-key"] == f"{name}.a"


@pytest.mark.warren_only
def test_a_dynamic_queue_lasts_as_long_as_its_link(proton):
    receiver = proton.create_receiver(None, dynamic=True)
    address = receiver.link.remote_source.address
    proton.create_sender(address).send(data(b"m"))
    assert take(receiver).body == b"m"
    receiver.close()
    with pytest.raises(LinkDetached, match="amqp:not-found"):
        proton.create_sender(address, name="late")


def test_an_attach_without_permission_is_refused_at_once(broker, ctl, tenant):
    ctl("set_permissions", "-p", tenant, tenant, ".*", "^$", ".*")
    with (
        amqp10.connect(broker, tenant, tenant, virtual_host=f"vhost:{tenant}") as proton,
        pytest.raises(LinkDetached, match=f"amqp:unauthorized-access.*{tenant}"),
    ):
        proton.create_sender("/exchanges/amq.topic/k")


def test_a_receiver_is_detached_when_its_queue_is_deleted(proton, channel, new):
    queue = new.queue()
    receiver = proton.create_receiver(f"/queues/{queue}")
    channel.queue_delete(queue)
    with pytest.raises(LinkDetached, match="amqp:resource-deleted"):
        receiver.receive()


@pytest.mark.parametrize(
    ("label", "expression"),
    [
        ("sql-filter", Described(ulong(0x120), "n > 1")),
        ("properties", Described(ulong(0x174), {"n": 2})),
    ],
)
def test_a_stream_is_read_from_an_offset_through_a_filter(proton, new, label, expression):
    address = f"/queues/{new.queue(queue_type='stream')}"
    sender = proton.create_sender(address)
    for n in range(3):
        sender.send(data(b"m", properties={"n": n}))
    first = Described(symbol("rabbitmq:stream-offset-spec"), "first")
    filters = Filter({symbol("from"): first, symbol(label): expression})
    message = take(proton.create_receiver(address, options=filters))
    assert (message.properties, message.annotations["x-stream-offset"]) == ({"n": 2}, 2)


class Forwarder(MessagingHandler, TransactionHandler):
    """Moves one message in a transaction that it aborts, and then in one that it commits."""

    def __init__(self, broker, source, target):
        super().__init__(prefetch=0, auto_accept=False)
        self.url, self.source, self.target = "{}:{}".format(*broker.amqp), source, target
        self.attempts = 0

    def on_start(self, event):
        self.container = event.container
        self.connection = self.container.connect(self.url, reconnect=False)
        self.sender = self.container.create_sender(self.connection, self.target)
        self.receiver = self.container.create_receiver(self.connection, self.source)
        self.container.declare_transaction(self.connection, handler=self)

    def on_transaction_declared(self, event):
        self.transaction = event.transaction
        self.receiver.flow(1)

    def on_message(self, event):
        self.attempts += 1
        self.transaction.send(self.sender, data(b"attempt %d" % self.attempts))
        self.transaction.accept(event.delivery)
        self.transaction.abort() if self.attempts == 1 else self.transaction.commit()

    def on_transaction_aborted(self, _):
        self.container.declare_transaction(self.connection, handler=self)

    def on_transaction_committed(self, _):
        self.connection.close()


@pytest.mark.warren_only
def test_proton_moves_a_message_in_a_transaction(broker, channel, new_queue):
    source, target = new_queue(), new_queue()
    amqp.fill(channel, source, b"m")
    Container(Forwarder(broker, f"/queues/{source}", f"/queues/{target}")).run()
    assert amqp.drain(channel, target) == [b"attempt 2"]
    assert amqp.depth(channel, source) == 0


class Arrived(Exception):
    """The client's way to leave a consumer's loop is an exception."""


class FirstMessage(rabbitmq.AMQPMessagingHandler):
    def on_amqp_message(self, event):
        raise Arrived(event.message)


def first_message(consumer):
    with pytest.raises(Arrived) as arrived:
        consumer.run()
    return arrived.value.args[0]


def test_rabbitmqs_client_manages_topology_and_gets_a_direct_reply(broker, scratch):
    environment = rabbitmq.Environment("amqp://guest:guest@{}:{}/".format(*broker.amqp))
    connection = environment.connection()
    connection.dial()
    management = connection.management()
    management.declare_exchange(rabbitmq.ExchangeSpecification(scratch))
    management.declare_queue(rabbitmq.QuorumQueueSpecification(scratch))
    with pytest.raises(rabbitmq.ValidationCodeException):
        management.declare_queue(rabbitmq.ClassicQueueSpecification(scratch))
    binding = management.bind(rabbitmq.ExchangeToQueueBindingSpecification(scratch, scratch, "k"))

    direct = rabbitmq.ConsumerOptions(rabbitmq.ConsumerSettleStrategy.DirectReplyTo)
    replies = connection.consumer(message_handler=FirstMessage(), consumer_options=direct)
    publisher = connection.publisher(f"/exchanges/{scratch}/k")
    publisher.publish(rabbitmq.Message(body=b"ping", reply_to=replies.address))
    assert management.queue_info(scratch).message_count == 1
    service = environment.connection()
    service.dial()
    request = first_message(service.consumer(f"/queues/{scratch}", FirstMessage()))
    service.publisher(request.reply_to).publish(rabbitmq.Message(body=b"pong"))
    assert bytes(first_message(replies).body) == b"pong"

    management.unbind(binding)
    with pytest.raises(SendException) as unrouted:
        publisher.publish(rabbitmq.Message(body=b"m"))
    assert unrouted.value.state == Delivery.RELEASED
    environment.close()


def test_amqp091_and_amqp10_see_each_others_properties(proton, channel, new):
    queue = new.queue()
    headers = {"x-a": "1", "b": 2}
    amqp.send(channel, queue, b"m", headers=headers, type="t", app_id="app", reply_to="rq")
    receiver = proton.create_receiver(f"/queues/{queue}")
    message = take(receiver)
    receiver.close()
    assert (message.annotations["x-a"], message.annotations["x-basic-type"]) == ("1", "t")
    assert message.properties == {"b": 2}
    assert (message.group_id, message.reply_to) == ("app", "/queues/rq")

    proton.create_sender(f"/queues/{queue}").send(message)
    back = amqp.get(channel, queue)
    assert (back.body, back.headers) == (b"m", headers)
    properties = back.properties
    assert (properties.type, properties.app_id, properties.reply_to) == ("t", "app", "rq")


def test_a_value_body_passes_through_amqp091_still_encoded(proton, channel, new):
    queue = new.queue()
    proton.create_sender(f"/queues/{queue}").send(Message(body={"k": [1, 2]}))
    encoded = amqp.get(channel, queue)
    assert encoded.properties.type == "amqp-1.0"
    amqp.send(channel, queue, encoded.body, type="amqp-1.0")
    assert take(proton.create_receiver(f"/queues/{queue}")).body == {"k": [1, 2]}


@pytest.mark.warren_only
def test_a_string_body_reaches_mqtt_as_text_and_mqtt_reaches_amqp10(proton, mqtt, name):
    device = mqtt()
    device.subscribe(f"{name}/down")
    proton.create_sender(f"/exchanges/amq.topic/{name}.down").send(Message(body="héllo"))
    assert device.next().payload == "héllo".encode()
    receiver = proton.create_receiver(f"/topic/{name}.up")
    device.publish(f"{name}/up", b"21.5")
    assert take(receiver).body == b"21.5"
