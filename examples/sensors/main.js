// Starts the parts in order, and stops the broker whenever this process ends.
import { startWarren } from "./broker.js";
import { startSensors } from "./sensors.js";
import { startSite } from "./site.js";
import { startWorker } from "./worker.js";

const interrupted = new Promise((resolve) => {
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, resolve);
});
const crashed = new Promise((resolve) => process.on("uncaughtException", resolve));
const broker = await startWarren();

async function run() {
  // The worker comes first, so that its queue is there for the first reading.
  await startWorker(broker.amqp);
  const url = await startSite(broker.webStomp, Number(process.env.PORT ?? 0));
  console.log(`warren is on amqp://${broker.amqp} and mqtt://${broker.mqtt}`);
  console.log(`Open ${url} to watch the readings. Ctrl-C stops everything.\n`);
  await startSensors(broker.mqtt);
  return broker.exited;
}

const failure = await Promise.race([interrupted.then(() => null), crashed, run().catch(String)]);
if (failure) console.error(String(failure));
await broker.stop();
process.exit(failure ? 1 : 0);
