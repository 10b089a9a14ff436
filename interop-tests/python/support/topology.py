"""For clients that take a URL, and tests that name many queues on the shared broker."""

from support import amqp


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
