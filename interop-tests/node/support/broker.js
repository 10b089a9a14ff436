import { randomUUID } from "node:crypto";

import amqplib from "amqplib";

import { startWarren } from "../../../examples/sensors/broker.js";

const otherBroker = process.env.INTEROP_AMQP;

/** Only a guard against hangs: no test asserts a speed. */
export const patient = { timeout: 120_000 };
export const warrenOnly = { ...patient, skip: otherBroker && "warren differs here on purpose" };
export const ownProcess = { ...patient, skip: otherBroker && "starts a broker of its own" };

/** The broker that INTEROP_AMQP and its sisters name, or else a new warren. */
export async function startBroker() {
  if (!otherBroker) return startWarren();
  return { amqp: otherBroker, webStomp: process.env.INTEROP_WEB_STOMP, stop: async () => {} };
}

export const uniqueName = () => `interop-${randomUUID()}`;

/** A confirming channel, closed after the test. */
export async function openChannel(t, address, query = "") {
  const connection = await amqplib.connect(`amqp://guest:guest@${address}${query}`);
  t.after(() => connection.close().catch(() => {}));
  return connection.createConfirmChannel();
}

export async function privateQueue(channel) {
  return (await channel.assertQueue("", { exclusive: true })).queue;
}

/** Starts a consumer, and returns a function that waits for its next message. */
export async function consume(channel, queue, options) {
  const arrived = [];
  const waiting = [];
  const deliver = (message) => (waiting.length ? waiting.shift()(message) : arrived.push(message));
  await channel.consume(queue, deliver, options);
  return async () => arrived.shift() ?? new Promise((resolve) => waiting.push(resolve));
}
