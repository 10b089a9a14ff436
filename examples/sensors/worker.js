// A service: takes each reading from a durable AMQP 0-9-1 queue, and reports its progress.
import amqplib from "amqplib";

import { parseReading } from "./page/reading.js";

const QUEUE = "readings";

/** @param {string} address The AMQP listener. */
export async function startWorker(address) {
  const connection = await amqplib.connect(`amqp://guest:guest@${address}`);
  connection.on("error", (error) => console.error(`worker: ${error.message}`));
  const channel = await connection.createChannel();
  await channel.assertQueue(QUEUE, { durable: true });
  // The MQTT topic `sensors/roof/wind` is the routing key `sensors.roof.wind` on `amq.topic`.
  await channel.bindQueue(QUEUE, "amq.topic", "sensors.*.*");
  await channel.prefetch(20);

  let processed = 0;
  await channel.consume(QUEUE, (message) => {
    if (!message) return;
    const reading = parseReading(message.fields.routingKey, message.content.toString());
    if (!reading) return channel.reject(message, false);
    const { place, quantity, value, unit } = reading;
    console.log(`worker: ${place} ${quantity} ${value.toFixed(1)} ${unit}`);
    channel.publish("amq.topic", "worker.processed", Buffer.from(`${++processed}`));
    channel.ack(message);
  });
}
