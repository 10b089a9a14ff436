"""Queues and exchanges that last for one test."""

from support import amqp

HOUR_MS = 3_600_000


def x(**arguments):
    """Spells `max_length=1` as `{"x-max-length": 1}`."""
    return {"x-" + name.replace("_", "-"): value for name, value in arguments.items()}


def dead_letters_to(queue):
    return {"dead_letter_exchange": "", "dead_letter_routing_key": queue}


def declare(channel, queue, **arguments):
    return channel.queue_declare(queue, durable=True, arguments=x(**arguments)).method


class Topology:
    def __init__(self, connection, prefix):
        self._connection = connection
        self._prefix = prefix
        self._names = []

    def name(self, chosen=None):
        self._names.append(chosen or f"{self._prefix}.{len(self._names)}")
        return self._names[-1]

    def queue(self, name=None, **arguments):
        with self._connection.channel() as channel:
            return declare(channel, name or self.name(), **arguments).queue

    def exchange(self, kind="direct", arguments=None, **flags):
        name = self.name()
        with self._connection.channel() as channel:
            channel.exchange_declare(name, kind, durable=True, arguments=arguments, **flags)
        return name

    def delete(self):
        channel = self._connection.channel()
        for name in self._names:
            channel.queue_delete(name)
            channel.exchange_delete(name)


def url(broker):
    host, port = broker.amqp
    return f"amqp://guest:guest@{f'[{host}]' if ':' in host else host}:{port}/%2F"


def delete(broker, names):
    """Deletes the queue and the exchange of each name."""
    with amqp.connect(broker) as connection:
        channel = connection.channel()
        for name in names:
            channel.queue_delete(name)
            channel.exchange_delete(name)
