// stomp.js in a real browser.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { after, before, describe, test } from "node:test";
import { fileURLToPath } from "node:url";

import {
  consume,
  openChannel,
  patient,
  privateQueue,
  startBroker,
  uniqueName,
  warrenOnly,
} from "./support/broker.js";
import { launchBrowser } from "./support/browser.js";

const SCRIPTS = ["../node_modules/@stomp/stompjs/bundles/stomp.umd.js", "page/client.js"];
const EVERY_BYTE = [...Array(256).keys()];

describe("stomp.js in Chromium", () => {
  let broker, browser, site;

  before(async () => {
    broker = await startBroker();
    browser = await launchBrowser();
    site = createServer((_, response) => response.end("blank")).listen(0, "127.0.0.1");
    await once(site, "listening");
  });

  after(async () => {
    await browser?.close();
    site?.close();
    await broker?.stop();
  });

  /** Opens a tab and connects from it. `call` runs a function of page/client.js there. */
  async function openTab(t, { host = "localhost", passcode = "guest" } = {}) {
    const page = await browser.newPage();
    t.after(() => page.close());
    await page.goto(`http://${host}:${site.address().port}/`);
    for (const script of SCRIPTS) {
      await page.addScriptTag({ path: fileURLToPath(new URL(script, import.meta.url)) });
    }
    const call = (...request) =>
      page.evaluate(([name, ...values]) => globalThis.stomp[name](...values), request);
    const answer = await call("connect", `ws://${broker.webStomp}/ws`, passcode);
    return { page, call, answer };
  }

  test("a local page connects as guest with STOMP 1.2", patient, async (t) => {
    const { answer } = await openTab(t);
    assert.equal(answer.command, "CONNECTED");
    assert.equal(answer.headers.version, "1.2");
  });

  test("a wrong password reaches the page as an error", patient, async (t) => {
    const { answer } = await openTab(t, { passcode: "wrong" });
    assert.equal(answer.command, "ERROR");
  });

  test("a page from another site cannot log in as guest", warrenOnly, async (t) => {
    const { answer } = await openTab(t, { host: "site.example" });
    assert.equal(answer.command, "ERROR");
  });

  test("one tab reaches another, with text and headers intact", patient, async (t) => {
    const [sender, receiver, topic] = [await openTab(t), await openTab(t), uniqueName()];
    await receiver.call("subscribe", `/topic/${topic}.*`, "auto");
    await sender.call("send", `/topic/${topic}.chat`, "héllo ☃", { note: "a:b\nc" });
    const { text, headers } = await receiver.call("next");
    assert.equal(text, "héllo ☃");
    assert.equal(headers.note, "a:b\nc");
  });

  test("bytes from a page reach a 0-9-1 service", patient, async (t) => {
    const [tab, channel, key] = [await openTab(t), await openChannel(t, broker.amqp), uniqueName()];
    const queue = await privateQueue(channel);
    await channel.bindQueue(queue, "amq.topic", key);
    const next = await consume(channel, queue);
    await tab.call("send", `/topic/${key}`, EVERY_BYTE, {});
    assert.deepEqual([...(await next()).content], EVERY_BYTE);
  });

  test("a body that is not UTF-8 reaches a page, which stays connected", warrenOnly, async (t) => {
    const [tab, channel, key] = [await openTab(t), await openChannel(t, broker.amqp), uniqueName()];
    await tab.call("subscribe", `/topic/${key}`, "auto");
    channel.publish("amq.topic", key, Buffer.from(EVERY_BYTE));
    channel.publish("amq.topic", key, Buffer.from("and text"));
    assert.deepEqual((await tab.call("next")).bytes, EVERY_BYTE);
    assert.equal((await tab.call("next")).text, "and text");
  });

  test("a job that a closed tab had not acked goes to the next tab", patient, async (t) => {
    const [first, second, queue] = [await openTab(t), await openTab(t), uniqueName()];
    await first.call("subscribe", `/queue/${queue}`, "client-individual");
    await second.call("send", `/queue/${queue}`, "done", {});
    await second.call("send", `/queue/${queue}`, "abandoned", {});
    await first.call("next", "ack");
    await first.call("next");
    await first.page.close();

    await second.call("subscribe", `/queue/${queue}`, "client-individual");
    const { text, headers } = await second.call("next", "ack");
    assert.deepEqual([text, headers.redelivered], ["abandoned", "true"]);
    await second.page.close();
    await (await openChannel(t, broker.amqp)).deleteQueue(queue);
  });
});
