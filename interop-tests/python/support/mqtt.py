"""MQTT 3.1.1 through paho, one blocking call at a time."""

import queue
import threading
import uuid

import paho.mqtt.client as paho

from support.waiting import PATIENCE_SECONDS


class MqttClient:
    def __init__(self, broker, client_id=None, clean=True, manual_ack=False, login=None):
        self._replies = queue.Queue()
        self._messages = queue.Queue()
        self._closed = threading.Event()
        self._paho = client = paho.Client(
            paho.CallbackAPIVersion.VERSION2,
            client_id=uuid.uuid4().hex if client_id is None else client_id,
            clean_session=clean,
            protocol=paho.MQTTv311,
            reconnect_on_failure=False,
            manual_ack=manual_ack,
        )
        client.on_connect = lambda _c, _u, flags, code, _p: self._replies.put((flags, code))
        client.on_subscribe = lambda _c, _u, _id, codes, _p: self._replies.put(codes)
        client.on_unsubscribe = client.on_subscribe
        client.on_message = lambda _c, _u, message: self._messages.put(message)
        client.on_disconnect = lambda *_: self._closed.set()
        client.username_pw_set(*(login or ("guest", "guest")))
        client.connect(*broker.mqtt)
        client.loop_start()
        flags, code = self._reply()
        assert not code.is_failure, code
        self.session_present = flags.session_present

    def subscribe(self, topic_filter, qos=1):
        """Returns the granted QoS."""
        self._paho.subscribe(topic_filter, qos)
        return self._reply()[0].value

    def unsubscribe(self, topic_filter):
        self._paho.unsubscribe(topic_filter)
        self._reply()

    def publish(self, topic, payload=b"", qos=1):
        info = self._paho.publish(topic, payload, qos)
        info.wait_for_publish(PATIENCE_SECONDS)
        assert info.is_published(), f"no PUBACK for {topic}"

    def publish_without_waiting(self, topic):
        self._paho.publish(topic, qos=1)

    def next(self):
        return self._messages.get(timeout=PATIENCE_SECONDS)

    def payloads(self, count):
        return [self.next().payload for _ in range(count)]

    def topics_before(self, sentinel):
        return list(iter(lambda: self.next().topic, sentinel))

    def ack(self, message):
        self._paho.ack(message.mid, message.qos)

    def await_close(self):
        assert self._closed.wait(PATIENCE_SECONDS), "the connection stayed open"

    def close(self):
        self._paho.disconnect()
        self._paho.loop_stop()

    def _reply(self):
        return self._replies.get(timeout=PATIENCE_SECONDS)
