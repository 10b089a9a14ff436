// A warren that listens on loopback and keeps its data in a temporary directory.
import { spawn } from "node:child_process";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

/** @param {string} path */
const beside = (path) => fileURLToPath(new URL(path, import.meta.url));

export const WARREN_BIN = process.env.WARREN_BIN || beside("../../target/release/warren");

/**
 * @typedef {object} Broker Addresses are `host:port`.
 * @property {string} amqp
 * @property {string} mqtt
 * @property {string} webStomp
 * @property {string} webMqtt
 * @property {Record<string, string>} listeners All of them, by protocol.
 * @property {Promise<string>} exited Resolves to the reason.
 * @property {() => Promise<void>} stop Also deletes the data.
 */

/** @returns {Promise<Broker>} */
export async function startWarren(config = beside("rabbitmq.conf")) {
  const dataDir = await mkdtemp(join(tmpdir(), "warren-"));
  // Settings that are meant for the machine's own broker must not reach this one.
  const env = Object.entries(process.env).filter(([name]) => !name.startsWith("RABBITMQ_"));
  const options = ["--config", config, "--data-dir", dataDir];
  const child = spawn(WARREN_BIN, ["serve", ...options], {
    env: Object.fromEntries(env),
    stdio: ["ignore", "pipe", "pipe"],
  });
  let log = "";
  child.stderr.on("data", (chunk) => (log = (log + chunk).slice(-4096)));

  /** @type {Promise<string>} */
  const exited = new Promise((resolve) => {
    child.on("error", (error) => resolve(`cannot run warren: ${error.message}`));
    child.on("close", (status, signal) => resolve(`warren ended with ${signal ?? status}\n${log}`));
  });
  async function stop() {
    child.kill("SIGTERM");
    await exited;
    await rm(dataDir, { recursive: true, force: true });
  }

  /** @type {Record<string, string>} */
  const listeners = {};
  for await (const line of createInterface({ input: child.stdout })) {
    const [, protocol, address] = /^Listening for (\S+) on (\S+)$/.exec(line) ?? [];
    if (protocol) listeners[protocol] = address;
    if (line === "warren is ready") {
      child.stdout.resume();
      const { amqp, mqtt, "http/web-stomp": webStomp, "http/web-mqtt": webMqtt } = listeners;
      return { amqp, mqtt, webStomp, webMqtt, listeners, exited, stop };
    }
  }
  await stop();
  throw new Error(await exited);
}
