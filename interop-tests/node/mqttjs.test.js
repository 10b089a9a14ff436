// MQTT.js in a real browser.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { after, before, describe, test } from "node:test";
import { fileURLToPath } from "node:url";

import { startBroker, uniqueName, warrenOnly } from "./support/broker.js";
import { launchBrowser } from "./support/browser.js";

const SCRIPT = new URL("../node_modules/mqtt/dist/mqtt.min.js", import.meta.url);
const EVERY_BYTE = [...Array(256).keys()];

/** Runs in the page: retains a message, then subscribes to it. */
async function retainAndReceive({ url, options, topic, bytes }) {
  const client = await globalThis.mqtt.connectAsync(url, { ...options, reconnectPeriod: 0 }, false);
  const arrived = new Promise((resolve) => client.on("message", (...all) => resolve(all[2])));
  await client.publishAsync(`${topic}/a`, Uint8Array.from(bytes), { qos: 2, retain: true });
  await client.subscribeAsync(`${topic}/+`, { qos: 2 });
  const { payload, qos, retain } = await arrived;
  await client.endAsync();
  return { bytes: [...payload], qos, retain };
}

describe("MQTT.js in Chromium", () => {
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

  async function runInTab(t, host, options) {
    const page = await browser.newPage();
    t.after(() => page.close());
    await page.goto(`http://${host}:${site.address().port}/`);
    await page.addScriptTag({ path: fileURLToPath(SCRIPT) });
    const url = `ws://${broker.webMqtt}/ws`;
    return page.evaluate(retainAndReceive, { url, options, topic: uniqueName(), bytes: EVERY_BYTE });
  }

  for (const [protocolId, protocolVersion] of [["MQIsdp", 3], ["MQTT", 4], ["MQTT", 5]]) {
    test(`level ${protocolVersion} gets a retained message at QoS 2`, warrenOnly, async (t) => {
      const received = await runInTab(t, "localhost", { protocolId, protocolVersion });
      assert.deepEqual(received, { bytes: EVERY_BYTE, qos: 2, retain: true });
    });
  }

  test("a page from another site cannot log in without credentials", warrenOnly, async (t) => {
    await assert.rejects(runInTab(t, "site.example", {}), /Not authorized/);
  });
});
