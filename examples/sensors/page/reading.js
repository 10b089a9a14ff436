// What a sensor's message means. The page and the worker both use it.

/** @typedef {{ place: string, quantity: string, value: number, unit: string }} Reading */

/**
 * @param {string} key `sensors.PLACE.QUANTITY`
 * @param {string} body `{"value": 21.5, "unit": "°C"}`
 * @returns {Reading | null} null for anything else, since any client can publish.
 */
export function parseReading(key, body) {
  const [, place, quantity] = key.split(".");
  try {
    const { value, unit } = JSON.parse(body);
    const valid = Number.isFinite(value) && typeof unit === "string";
    return valid ? { place, quantity, value, unit } : null;
  } catch {
    return null;
  }
}
