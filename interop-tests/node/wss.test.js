// Browser clients over TLS, on a broker set up by certs-dev.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createHash, X509Certificate } from "node:crypto";
import { once } from "node:events";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { fileURLToPath } from "node:url";

import { startWarren } from "../../examples/sensors/broker.js";
import { ownProcess } from "./support/broker.js";
import { launchBrowser } from "./support/browser.js";

const beside = (path) => fileURLToPath(new URL(path, import.meta.url));

/** Makes certificates in `directory`, and starts a broker that uses them on free ports. */
async function startSecureWarren(directory) {
  execFileSync(beside("../../certs-dev/make"), [directory]);
  const config = join(directory, "rabbitmq.conf");
  const plain = await readFile(beside("../../examples/sensors/rabbitmq.conf"), "utf8");
  const secure = await readFile(config, "utf8");
  await writeFile(config, plain + secure.replaceAll(/127\.0\.0\.1:\d+/g, "127.0.0.1:0"));
  return startWarren(config);
}

/** The argument that makes Chromium trust this certificate's key, and no other. */
async function trust(file) {
  const { publicKey } = new X509Certificate(await readFile(file));
  const hash = createHash("sha256").update(publicKey.export({ type: "spki", format: "der" }));
  return `--ignore-certificate-errors-spki-list=${hash.digest("base64")}`;
}

describe("wss in Chromium", ownProcess, () => {
  let directory, broker, browser, site;

  before(async () => {
    directory = await mkdtemp(join(tmpdir(), "certificates-"));
    broker = await startSecureWarren(directory);
    browser = await launchBrowser(await trust(join(directory, "server.pem")));
    site = createServer((_, response) => response.end("blank")).listen(0, "127.0.0.1");
    await once(site, "listening");
  });

  after(async () => {
    await browser?.close();
    site?.close();
    await broker?.stop();
    await rm(directory, { recursive: true, force: true });
  });

  async function openTab(t, ...scripts) {
    const page = await browser.newPage();
    t.after(() => page.close());
    await page.goto(`http://localhost:${site.address().port}/`);
    for (const script of scripts) await page.addScriptTag({ path: beside(script) });
    return page;
  }

  const body = "é".repeat(100_000);

  test("stomp.js gets back a message of many records", async (t) => {
    const stompJs = "../node_modules/@stomp/stompjs/bundles/stomp.umd.js";
    const page = await openTab(t, stompJs, "page/client.js");
    const roundTrip = async ([url, text]) => {
      const { stomp } = globalThis;
      await stomp.connect(url, "guest");
      await stomp.subscribe("/topic/secure", "auto");
      await stomp.send("/topic/secure", text);
      return (await stomp.next()).text;
    };
    const url = `wss://${broker.listeners["https/web-stomp"]}/ws`;
    assert.equal(await page.evaluate(roundTrip, [url, body]), body);
  });

  test("MQTT.js gets back a message of many records", async (t) => {
    const page = await openTab(t, "../node_modules/mqtt/dist/mqtt.min.js");
    const roundTrip = async ([url, text]) => {
      const client = await globalThis.mqtt.connectAsync(url, { reconnectPeriod: 0 }, false);
      const arrived = new Promise((resolve) => client.on("message", (_, it) => resolve(it)));
      await client.subscribeAsync("secure/mqtt", { qos: 1 });
      await client.publishAsync("secure/mqtt", text, { qos: 1 });
      return (await arrived).toString();
    };
    const url = `wss://${broker.listeners["https/web-mqtt"]}/ws`;
    assert.equal(await page.evaluate(roundTrip, [url, body]), body);
  });
});
