"""A real client for each protocol, all with the same calls.

A message is a dict of `body`, `reply_to` and those of `METADATA` that the client `expresses`.
Addresses are in the client's own spelling. A place is the name of a queue or stream, and also the
key that binds it to `amq.topic`.
"""

import asyncio
import queue
from unittest import mock

import paho.mqtt.client as paho
import pika
import rstream
import stomp
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from proton import symbol

from support import amqp, amqp10
from support.tunnel import tunnel
from support.waiting import PATIENCE_SECONDS

METADATA = {
    "durable": True,
    "priority": 5,
    "ttl_ms": 3_600_000,
    "message_id": "message",
    "correlation_id": "correlation",
    "content_type": "image/png",
    "content_encoding": "identity",
    "timestamp": 1_700_000_000,
    "user_id": "guest",
    "app_id": "interop",
    "type": "reading",
    "colour": "é☃",
    "x-trace": "abc",
}
HEADERS = ("colour", "x-trace")
REPLY_TOPIC = "x-reply-to-topic"


def pick(source, names):
    """The entries of `source` that `names` lists, under the new names if it is a dict."""
    names = names if isinstance(names, dict) else {name: name for name in names}
    return {new: source[old] for old, new in names.items() if (source or {}).get(old) is not None}


def inverse(names):
    return {new: old for old, new in names.items()}


def text(value):
    return bytes(value).decode() if isinstance(value, bytes | memoryview) else value


class Client:
    """`stack` closes it. To ask for a reply, add `ask_at_queue` or `ask_at_topic` to a message."""

    expresses = METADATA.keys()

    def ask_at_queue(self, place):
        return {"reply-to": place}

    def ask_at_topic(self, place):
        return {REPLY_TOPIC: place}


class Amqp091(Client):
    SAME = ("priority", "message_id", "correlation_id", "content_type", "content_encoding")
    SAME += ("timestamp", "user_id", "app_id", "type")

    def __init__(self, broker, stack):
        self.channel = amqp.confirming_channel(stack.enter_context(amqp.connect(broker)))

    def address(self, place):
        return "amq.topic", place

    def listen(self, place):
        self.channel.basic_qos(prefetch_count=1)
        self.consumer = amqp.Consumer(self.channel, place)

    def send(self, address, message):
        properties = pika.BasicProperties(
            delivery_mode=2 if message["durable"] else 1,
            expiration=str(message["ttl_ms"]),
            reply_to=message.get("reply-to"),
            headers=pick(message, (*HEADERS, REPLY_TOPIC)),
            **pick(message, self.SAME),
        )
        self.channel.basic_publish(*address, message["body"], properties)

    def receive(self):
        delivery = self.consumer.next()
        properties, topic = delivery.properties, delivery.headers.get(REPLY_TOPIC)
        return {
            "body": delivery.body,
            "reply_to": self.address(topic) if topic else ("", properties.reply_to),
            "durable": properties.delivery_mode == 2,
            "ttl_ms": int(properties.expiration or 0),
            **pick(vars(properties), self.SAME),
            **pick(delivery.headers, HEADERS),
        }


class Amqp10Format(Client):
    """What AMQP 1.0 and the stream protocol share."""

    ANNOTATIONS = {"type": "x-basic-type", "x-trace": "x-trace"}
    PROPERTIES = {"app_id": "group_id", "reply-to": "reply_to"} | {
        name: name for name in ("correlation_id", "content_type", "content_encoding")
    }

    def ask_at_queue(self, place):
        return {"reply-to": f"/queues/{place}"}

    def ask_at_topic(self, place):
        return {"reply-to": f"/exchanges/amq.topic/{place}"}


class Amqp10(Amqp10Format):
    FIELDS = {"durable": "durable", "priority": "priority", "message_id": "id"}
    FIELDS |= {"timestamp": "creation_time"} | Amqp10Format.PROPERTIES

    def __init__(self, broker, stack):
        self.connection = stack.enter_context(amqp10.connect(broker))

    def address(self, place):
        return f"/exchanges/amq.topic/{place}"

    def listen(self, place):
        self.receiver = self.connection.create_receiver(f"/queues/{place}")

    def send(self, address, message):
        sent = amqp10.data(
            message["body"],
            ttl=message["ttl_ms"] / 1000,
            user_id=message["user_id"].encode(),
            annotations={symbol(k): v for k, v in pick(message, self.ANNOTATIONS).items()},
            properties=pick(message, ["colour"]),
            **pick(message, self.FIELDS),
        )
        self.connection.create_sender(address).send(sent)

    def receive(self):
        got = amqp10.take(self.receiver)
        return {
            "body": bytes(got.body),
            "reply_to": got.reply_to,
            "ttl_ms": got.ttl * 1000,
            "user_id": text(got.user_id),
            **{ours: text(getattr(got, theirs)) for ours, theirs in self.FIELDS.items()},
            **pick(got.annotations, inverse(self.ANNOTATIONS)),
            **pick(got.properties, ["colour"]),
        }


class WebAmqp(Amqp10):
    """Proton has no WebSocket of its own."""

    def __init__(self, broker, stack):
        near = stack.enter_context(tunnel(broker.web_amqp, "amqp"))
        super().__init__(broker._replace(amqp=near), stack)


class Stream(Amqp10Format):
    HEADER = {"durable": "durable", "priority": "priority", "ttl_ms": "ttl"}
    FIELDS = {"message_id": "message_id"} | Amqp10Format.PROPERTIES

    def __init__(self, broker, stack):
        self.loop, self.inbox = asyncio.new_event_loop(), asyncio.Queue()
        login = {"username": "guest", "password": "guest"}
        self.producer = rstream.Producer(*broker.stream, **login)
        self.consumer = rstream.Consumer(*broker.stream, **login)
        stack.callback(self.loop.close)
        stack.callback(lambda: self.run(self.close()))

    def run(self, call):
        return self.loop.run_until_complete(asyncio.wait_for(call, PATIENCE_SECONDS))

    async def close(self):
        # rstream sleeps after each connection has closed, which would be half of the matrix's time.
        with mock.patch("asyncio.sleep", lambda _, sleep=asyncio.sleep: sleep(0)):
            await self.producer.close()
            await self.consumer.close()

    def address(self, place):
        return f"/queues/{place}"

    def listen(self, place):
        def keep(message, _context):
            self.inbox.put_nowait(message)

        self.run(self.consumer.subscribe(place, keep, decoder=rstream.amqp_decoder))

    def send(self, address, message):
        sent = rstream.AMQPMessage(
            body=message["body"],
            header=rstream.Header(**pick(message, self.HEADER)),
            message_annotations=pick(message, self.ANNOTATIONS),
            properties=rstream.Properties(
                user_id=message["user_id"].encode(),
                creation_time=message["timestamp"] * 1000,
                **pick(message, self.FIELDS),
            ),
            application_properties=pick(message, ["colour"]),
        )
        self.run(self.producer.send_wait(address.removeprefix("/queues/"), sent))

    def receive(self):
        got = self.run(self.inbox.get())
        properties = got.properties or rstream.Properties()
        sections = (got.message_annotations or {}) | (got.application_properties or {})
        fields = {text(name): value for name, value in sections.items()} | properties._asdict()
        fields |= (got.header or rstream.Header())._asdict()
        names = inverse(self.HEADER | self.FIELDS | self.ANNOTATIONS)
        found = pick(fields, names) | pick(fields, ["colour", "user_id", "reply_to"])
        return {
            "body": bytes(got.body),
            "timestamp": (properties.creation_time or 0) / 1000,
            **{name: text(value) for name, value in found.items()},
        }


class Stomp(Client):
    NAMES = {name: name.replace("_", "-") for name in (*METADATA, "reply-to", REPLY_TOPIC)}
    NAMES |= {"durable": "persistent", "ttl_ms": "expiration", "message_id": "amqp-message-id"}

    def __init__(self, broker, stack):
        self.frames, self.connection = queue.Queue(), self.dial(broker)
        self.connection.set_listener("", self)
        self.connection.connect("guest", "guest", wait=True)
        stack.callback(self.connection.disconnect, receipt="goodbye")

    def dial(self, broker):
        return stomp.Connection12([broker.stomp], vhost="/", auto_decode=False)

    def on_message(self, frame):
        self.frames.put(frame)

    on_receipt = on_error = on_message

    def expect(self, command):
        frame = self.frames.get(timeout=PATIENCE_SECONDS)
        assert frame.cmd == command, frame
        return frame

    def address(self, place):
        return f"/topic/{place}"

    def listen(self, place):
        headers = {"prefetch-count": 1, "receipt": "subscribed"}
        self.connection.subscribe(f"/amq/queue/{place}", "1", "client", headers)
        self.expect("RECEIPT")

    def send(self, address, message):
        headers = pick(message, self.NAMES) | {"persistent": str(message["durable"]).lower()}
        self.connection.send(address, message["body"], headers=headers)

    def receive(self):
        frame = self.expect("MESSAGE")
        found = pick(frame.headers, inverse(self.NAMES))
        topic = found.get(REPLY_TOPIC)
        return found | {
            "body": frame.body,
            "reply_to": self.address(topic) if topic else found.get("reply-to"),
            "durable": found.get("durable") == "true",
            **{name: int(found.get(name, 0)) for name in ("priority", "ttl_ms", "timestamp")},
        }


class WebStomp(Stomp):
    def dial(self, broker):
        options = {"vhost": "/", "auto_decode": False, "ws_path": "/ws", "binary_mode": True}
        return stomp.WSStompConnection([broker.web_stomp], **options)


class Mqtt311(Client):
    expresses = {"durable"}
    VERSION, TRANSPORT = paho.MQTTv311, "tcp"

    def __init__(self, broker, stack):
        self.events = queue.Queue()
        self.paho = client = paho.Client(
            paho.CallbackAPIVersion.VERSION2, protocol=self.VERSION, transport=self.TRANSPORT
        )
        client.on_connect = client.on_subscribe = lambda *event: self.events.put(event[3])
        client.on_message = lambda *event: self.events.put(event[2])
        client.username_pw_set("guest", "guest")
        client.ws_set_options("/ws")
        client.connect(*(broker.mqtt if self.TRANSPORT == "tcp" else broker.web_mqtt))
        client.loop_start()
        stack.callback(client.loop_stop)
        stack.callback(client.disconnect)
        assert self.next_event() == "Success"

    def next_event(self):
        return self.events.get(timeout=PATIENCE_SECONDS)

    def address(self, place):
        return place.replace(".", "/")

    def listen(self, place):
        self.paho.subscribe(self.address(place), qos=1)
        assert self.next_event() == ["Granted QoS 1"]

    def send(self, address, message):
        qos, properties = int(message["durable"]), self.properties(message)
        sent = self.paho.publish(address, message["body"], qos, properties=properties)
        sent.wait_for_publish(PATIENCE_SECONDS)

    def receive(self):
        got = self.next_event()
        return {"body": got.payload, "durable": got.qos == 1} | self.metadata(got.properties)

    def properties(self, _message):
        return None

    def metadata(self, _properties):
        return {}


class Mqtt5(Mqtt311):
    expresses = {"durable", "ttl_ms", "correlation_id", "content_type", *HEADERS}
    VERSION = paho.MQTTv5

    def properties(self, message):
        properties = Properties(PacketTypes.PUBLISH)
        properties.MessageExpiryInterval = message["ttl_ms"] // 1000
        properties.CorrelationData = message["correlation_id"].encode()
        properties.ContentType = message["content_type"]
        properties.UserProperty = list(pick(message, HEADERS).items())
        if REPLY_TOPIC in message:
            properties.ResponseTopic = self.address(message[REPLY_TOPIC])
        return properties

    def metadata(self, properties):
        found = vars(properties)
        return {
            "ttl_ms": found.get("MessageExpiryInterval", 0) * 1000,
            "correlation_id": text(found.get("CorrelationData")),
            **pick(found, {"ContentType": "content_type", "ResponseTopic": "reply_to"}),
            **pick(dict(found.get("UserProperty", [])), HEADERS),
        }


class WebMqtt(Mqtt5):
    TRANSPORT = "websockets"
