// rhea in a real browser, over AMQP 1.0 in WebSocket.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import { fileURLToPath } from "node:url";

import { consume, openChannel, ownProcess, startBroker } from "./support/broker.js";
import { launchBrowser } from "./support/browser.js";

const SCRIPTS = ["../node_modules/rhea/dist/rhea.js", "page/rhea.js"];

test("rhea in Chromium asks an AMQP 0-9-1 service and gets its reply", ownProcess, async (t) => {
  const broker = await startBroker();
  const channel = await openChannel(t, broker.amqp);
  t.after(() => broker.stop());
  const browser = await launchBrowser();
  t.after(() => browser.close());
  const site = createServer((_, response) => response.end("blank")).listen(0, "127.0.0.1");
  t.after(() => site.close());
  await once(site, "listening");
  await Promise.all(["requests", "replies"].map((queue) => channel.assertQueue(queue)));
  const nextRequest = await consume(channel, "requests", { noAck: true });

  const page = await browser.newPage();
  await page.goto(`http://localhost:${site.address().port}/`);
  for (const script of SCRIPTS) {
    await page.addScriptTag({ path: fileURLToPath(new URL(script, import.meta.url)) });
  }
  const text = "é".repeat(100_000);
  const reply = page.evaluate(
    (call) => globalThis.exchangeOverAmqp(...call),
    [
      `ws://${broker.listeners["http/web-amqp"]}/ws`,
      { to: "/queues/requests", from: "/queues/replies", text },
    ],
  );

  const { content, properties } = await Promise.race([nextRequest(), reply]);
  assert.equal(content.toString(), text);
  channel.sendToQueue(properties.replyTo, content, { headers: { answer: 42 } });
  assert.deepEqual(await reply, { answer: 42 });
});
