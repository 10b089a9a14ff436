// examples/sensors, run as its README says.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { on, once } from "node:events";
import { mkdtemp, readdir, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { fileURLToPath } from "node:url";

import { WARREN_BIN } from "../../examples/sensors/broker.js";
import { openChannel, ownProcess } from "./support/broker.js";
import { launchBrowser } from "./support/browser.js";

const RUN = fileURLToPath(new URL("../../examples/sensors/run", import.meta.url));

/** Starts the example in a process group of its own, as a terminal would. */
async function runExample(t) {
  const temporary = await mkdtemp(join(tmpdir(), "warren-example-test-"));
  const child = spawn(RUN, {
    env: { ...process.env, WARREN_BIN, TMPDIR: temporary, PORT: "0" },
    stdio: ["ignore", "pipe", "inherit"],
    detached: true,
  });
  const exited = once(child, "exit");
  const signalGroup = (signal) => process.kill(-child.pid, signal);
  t.after(async () => {
    if (child.exitCode === null && child.signalCode === null) signalGroup("SIGKILL");
    await exited;
    await rm(temporary, { recursive: true, force: true });
  });

  const lines = on(createInterface({ input: child.stdout }), "line");
  const failed = exited.then(([status]) => new Error(`the example exited with ${status}`));
  async function printed(pattern) {
    for (;;) {
      const line = await Promise.race([lines.next(), failed]);
      if (line instanceof Error) throw line;
      const match = pattern.exec(line.value[0]);
      if (match) return match;
    }
  }
  return { temporary, exited, signalGroup, printed };
}

test("the sensors example", ownProcess, async (t) => {
  const example = await runExample(t);
  const [, amqp] = await example.printed(/amqp:\/\/(\S+)/);
  const [url] = await example.printed(/http:\/\/localhost:\d+\//);
  const browser = await launchBrowser();
  t.after(() => browser.close());
  const page = await browser.newPage();
  const [requested, errors] = [[], []];
  page.on("request", (request) => requested.push(request.url()));
  page.on("pageerror", (error) => errors.push(error));
  page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
  await page.goto(url);

  await t.test("shows a sensor's reading on the page and at the worker", async () => {
    const shown = page.getByRole("article", { name: "Greenhouse" }).locator(".value");
    const [value] = /\d+\.\d/.exec(await shown.textContent());
    await example.printed(new RegExp(`^worker: greenhouse temperature ${value} °C$`));
    await page.getByText(/\d+ readings? processed/).waitFor();
  });

  await t.test("shows markup in a reading as text", async (t) => {
    const channel = await openChannel(t, amqp);
    const unit = "<img src=/injected>";
    channel.publish("amq.topic", "sensors.shed.noise", Buffer.from("not JSON"));
    channel.publish(
      "amq.topic",
      "sensors.shed.noise",
      Buffer.from(JSON.stringify({ value: 1, unit })),
    );
    await page.getByRole("article", { name: "Shed" }).getByText(unit).waitFor();
    assert.equal(await page.locator("img").count(), 0);
  });

  await t.test("loads nothing from elsewhere, and has no errors", () => {
    assert.deepEqual(
      requested.filter((address) => !address.startsWith(url)),
      [],
    );
    assert.deepEqual(errors, []);
  });

  await t.test("stops on Ctrl-C and leaves nothing behind", async () => {
    example.signalGroup("SIGINT");
    assert.deepEqual(await example.exited, [0, null]);
    const left = await readdir(example.temporary);
    assert.deepEqual(
      left.filter((name) => name.startsWith("warren")),
      [],
    );
    await assert.rejects(openChannel(t, amqp), { code: "ECONNREFUSED" });
    await page.getByRole("status").getByText("Disconnected").waitFor();
  });
});
