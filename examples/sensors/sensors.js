// Devices: each has an MQTT connection, and publishes to `sensors/PLACE/QUANTITY`.
import mqtt from "mqtt";

const SENSORS = [
  { place: "greenhouse", quantity: "temperature", unit: "°C", usual: 26, drift: 0.5 },
  { place: "cellar", quantity: "humidity", unit: "%", usual: 68, drift: 1.2 },
  { place: "roof", quantity: "wind", unit: "km/h", usual: 19, drift: 2.5 },
  { place: "workshop", quantity: "power", unit: "kW", usual: 4.2, drift: 0.4 },
  { place: "freezer", quantity: "temperature", unit: "°C", usual: -18, drift: 0.3 },
  { place: "garden", quantity: "pressure", unit: "hPa", usual: 1013, drift: 0.6 },
];

/** @param {string} address The MQTT listener. */
export async function startSensors(address) {
  await Promise.all(SENSORS.map((sensor) => startSensor(address, sensor)));
}

/**
 * @param {string} address
 * @param {(typeof SENSORS)[number]} sensor
 */
async function startSensor(address, { place, quantity, unit, usual, drift }) {
  const client = await mqtt.connectAsync(`mqtt://${address}`, {
    clientId: `sensor-${place}`,
    username: "guest",
    password: "guest",
    reconnectPeriod: 0,
  });
  client.on("error", (error) => console.error(`${place}: ${error.message}`));

  let value = usual;
  function measure() {
    value += (usual - value) / 10 + (Math.random() * 2 - 1) * drift;
    const reading = JSON.stringify({ value: Number(value.toFixed(1)), unit });
    // At QoS 1, the broker acknowledges the reading once the worker's queue has it on disk.
    client.publish(`sensors/${place}/${quantity}`, reading, { qos: 1 });
    setTimeout(measure, 700 + Math.random() * 600);
  }
  measure();
}
