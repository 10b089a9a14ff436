<?php

// Runs a scenario with php-amqplib. Arguments: HOST PORT NAME SCENARIO.

declare(strict_types=1);

require '/usr/share/php/PhpAmqpLib/autoload.php';

use PhpAmqpLib\Channel\AMQPChannel;
use PhpAmqpLib\Connection\AMQPStreamConnection;
use PhpAmqpLib\Exception\AMQPProtocolChannelException;
use PhpAmqpLib\Message\AMQPMessage;
use PhpAmqpLib\Wire\AMQPDecimal;
use PhpAmqpLib\Wire\AMQPTable;

final class Client
{
    private AMQPChannel $channel;

    public function __construct(private AMQPStreamConnection $connection, private string $name)
    {
        $this->channel = $connection->channel();
    }

    public function work(): void
    {
        $this->channel->exchange_declare($this->name, 'topic', durable: true, auto_delete: false);
        $this->declare();
        $this->channel->queue_bind($this->name, $this->name, 'job.*');
        $this->channel->confirm_select();
        $this->channel->set_nack_handler(fn () => throw new RuntimeException('refused'));
        foreach (['a', 'b'] as $body) {
            $job = new AMQPMessage($body, ['delivery_mode' => 2]);
            $this->channel->basic_publish($job, $this->name, 'job.new');
        }
        $this->channel->wait_for_pending_acks();
        $this->channel->basic_qos(0, 1, false);
        $next = $this->consume($this->name);
        foreach (range(0, 2) as $turn) {
            $job = $next();
            echo $job->body, $job->isRedelivered() ? " again\n" : " new\n";
            $turn === 0 ? $job->nack(requeue: true) : $job->ack();
        }
    }

    public function headers(): void
    {
        $sent = new AMQPTable([
            'void' => null,
            'boolean' => true,
            'int' => -3,
            'long' => 1 << 40,
            'decimal' => new AMQPDecimal(314, 2),
            'text' => 'é☃',
            'time' => new DateTime('@1700000000'),
            'array' => [1, [false]],
            'table' => ['inner' => ['deep' => 1]],
        ]);
        $sent->set('byte', -1, AMQPTable::T_INT_SHORTSHORT);
        $sent->set('short', -2, AMQPTable::T_INT_SHORT);
        $sent->set('bytes', "\x00\xff", AMQPTable::T_BYTES);
        $this->declare();
        $this->publish('', ['application_headers' => $sent]);
        $received = $this->consume($this->name)()->get('application_headers')->getNativeData();
        echo $received == $sent->getNativeData() ? "intact\n" : var_export($received, true);
    }

    public function transactions(): void
    {
        $this->declare();
        $this->channel->tx_select();
        $this->publish('undone');
        $this->channel->tx_rollback();
        $this->publish('done');
        $this->channel->tx_commit();
        $got = $this->channel->basic_get($this->name);
        echo "$got->body\n";
        $got->ack();
        $this->channel->tx_commit();
    }

    public function returns(): void
    {
        $this->channel->set_return_listener(
            fn ($code, $text, $exchange, $key, $back) => print "$code $text $back->body\n"
        );
        $this->channel->basic_publish(new AMQPMessage('lost'), 'amq.direct', $this->name, true);
        $this->channel->wait();
    }

    public function deadLetters(): void
    {
        [$morgue] = $this->channel->queue_declare(exclusive: true);
        $this->declare(['x-dead-letter-exchange' => '', 'x-dead-letter-routing-key' => $morgue]);
        $this->publish('poison');
        $this->consume($this->name)()->reject(requeue: false);
        $dead = $this->consume($morgue)();
        [$death] = $dead->get('application_headers')->getNativeData()['x-death'];
        echo "$dead->body {$death['reason']} {$death['count']}\n";
    }

    public function errors(): void
    {
        $this->declare();
        try {
            $this->declare(['x-max-length' => 1]);
        } catch (AMQPProtocolChannelException $error) {
            echo $error->getCode(), "\n";
        }
        [, $waiting] = $this->connection->channel()->queue_declare($this->name, passive: true);
        echo "$waiting waiting\n";
    }

    private function declare(array $arguments = []): void
    {
        $this->channel->queue_declare(
            $this->name,
            durable: true,
            auto_delete: false,
            arguments: new AMQPTable($arguments),
        );
    }

    private function publish(string $body, array $properties = []): void
    {
        $this->channel->basic_publish(new AMQPMessage($body, $properties), '', $this->name);
    }

    /** Returns a function that waits for the next delivery. */
    private function consume(string $queue): Closure
    {
        $arrived = new SplQueue();
        $this->channel->basic_consume($queue, callback: [$arrived, 'enqueue']);
        return function () use ($arrived): AMQPMessage {
            while ($arrived->isEmpty()) {
                $this->channel->wait();
            }
            return $arrived->dequeue();
        };
    }
}

[, $host, $port, $name, $scenario] = $argv;
// The library logs in with AMQPLAIN unless told otherwise.
$connection = new AMQPStreamConnection($host, (int) $port, 'guest', 'guest');
$client = new Client($connection, $name);
match ($scenario) {
    'work' => $client->work(),
    'headers' => $client->headers(),
    'transactions' => $client->transactions(),
    'returns' => $client->returns(),
    'dead-letters' => $client->deadLetters(),
    'errors' => $client->errors(),
};
$connection->close();
