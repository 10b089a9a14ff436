// A second 0-9-1 client, with a codec and habits of its own.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { after, before, describe, test } from "node:test";

import amqplib from "amqplib";

import {
  consume,
  openChannel,
  patient,
  privateQueue,
  startBroker,
  uniqueName,
  warrenOnly,
} from "./support/broker.js";

describe("amqplib", () => {
  let broker;
  before(async () => (broker = await startBroker()));
  after(() => broker?.stop());

  async function channelAndQueue(t, query) {
    const channel = await openChannel(t, broker.amqp, query);
    return [channel, await privateQueue(channel)];
  }

  test("a wrong password is refused with 403", patient, async () => {
    await assert.rejects(amqplib.connect(`amqp://guest:wrong@${broker.amqp}`), /403.*REFUSED/);
  });

  // The default of amqplib before 0.10.7, which RabbitMQ 4.1 began to refuse.
  test("a frame_max of 4096 is accepted", warrenOnly, async (t) => {
    const [channel, queue] = await channelAndQueue(t, "?frameMax=4096");
    const body = randomBytes(100_000);
    channel.sendToQueue(queue, body);
    assert.deepEqual((await (await consume(channel, queue))()).content, body);
  });

  test("a burst of persistent messages is confirmed and arrives in order", patient, async (t) => {
    const [channel, queue, count] = [await openChannel(t, broker.amqp), uniqueName(), 5000];
    await channel.assertQueue(queue, { durable: true });
    for (let number = 0; number < count; number++) {
      channel.sendToQueue(queue, Buffer.from(`${number}`), { persistent: true });
    }
    await channel.waitForConfirms();
    await channel.prefetch(100);
    const next = await consume(channel, queue);
    for (let number = 0; number < count; number++) {
      const message = await next();
      assert.equal(message.content.toString(), `${number}`);
      channel.ack(message);
    }
    assert.equal((await channel.deleteQueue(queue)).messageCount, 0);
  });

  test("large messages on several channels of one connection stay apart", patient, async (t) => {
    const connection = await amqplib.connect(`amqp://guest:guest@${broker.amqp}`);
    t.after(() => connection.close());
    const roundTrip = async () => {
      const channel = await connection.createChannel();
      const [queue, body] = [await privateQueue(channel), randomBytes(1_000_000)];
      const next = await consume(channel, queue, { noAck: true });
      channel.sendToQueue(queue, body);
      assert.ok((await next()).content.equals(body));
    };
    await Promise.all(Array.from({ length: 8 }, roundTrip));
  });

  test("headers of every JavaScript type arrive intact", patient, async (t) => {
    const [channel, queue] = await channelAndQueue(t);
    const headers = {
      numbers: [1, -300, 70_000, 2 ** 40, 1.5],
      text: "é☃",
      bytes: Buffer.from([0, 255]),
      nested: { yes: true, nothing: null },
    };
    channel.sendToQueue(queue, Buffer.alloc(0), { headers });
    await channel.waitForConfirms();
    assert.deepEqual((await channel.get(queue)).properties.headers, headers);
  });

  test("a request is answered through its reply queue", patient, async (t) => {
    const [server, requests] = await channelAndQueue(t);
    const [client, replyTo] = await channelAndQueue(t);
    await server.consume(requests, ({ content, properties: { replyTo, correlationId } }) =>
      server.sendToQueue(replyTo, content.reverse(), { correlationId }),
    );
    client.sendToQueue(requests, Buffer.from("abc"), { replyTo, correlationId: "7" });
    const { content, properties } = await (await consume(client, replyTo))();
    assert.deepEqual([content.toString(), properties.correlationId], ["cba", "7"]);
  });

  test("nackAll brings back every message, in order", patient, async (t) => {
    const [channel, queue] = await channelAndQueue(t);
    const next = await consume(channel, queue);
    for (const body of "abc") channel.sendToQueue(queue, Buffer.from(body));
    await Promise.all([next(), next(), next()]);
    channel.nackAll();
    for (const body of "abc") {
      const { content, fields } = await next();
      assert.deepEqual([content.toString(), fields.redelivered], [body, true]);
    }
  });

  test("an unroutable mandatory message comes back", patient, async (t) => {
    const channel = await openChannel(t, broker.amqp);
    channel.publish("amq.direct", uniqueName(), Buffer.from("lost"), { mandatory: true });
    const [{ fields, content }] = await once(channel, "return");
    assert.deepEqual([fields.replyText, content.toString()], ["NO_ROUTE", "lost"]);
  });

  test("a missing queue fails the call with 404", patient, async (t) => {
    const channel = await openChannel(t, broker.amqp);
    channel.on("error", () => {});
    await assert.rejects(channel.checkQueue(uniqueName()), { code: 404 });
  });
});
