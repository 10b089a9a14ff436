// A card for each sensor. What a sensor sent is only ever set as text, never as markup.

const HISTORY_LENGTH = 40;

/** @type {Map<string, { card: Element, history: number[] }>} */
const sensors = new Map();

/**
 * @param {string} selector
 * @param {ParentNode} parent
 * @returns {Element}
 */
export function find(selector, parent = document) {
  const element = parent.querySelector(selector);
  if (!element) throw new Error(`the page has no ${selector}`);
  return element;
}

/** @param {import("./reading.js").Reading} reading */
export function showReading({ place, quantity, value, unit }) {
  const topic = `sensors/${place}/${quantity}`;
  const sensor = sensors.get(topic) ?? { card: addCard(topic, place), history: [] };
  sensors.set(topic, sensor);
  sensor.history = [...sensor.history, value].slice(-HISTORY_LENGTH);
  find(".value", sensor.card).textContent = value.toFixed(1);
  find(".unit", sensor.card).textContent = unit;
  find("polyline", sensor.card).setAttribute("points", sparkline(sensor.history));
}

/**
 * @param {string} topic
 * @param {string} place
 * @returns {Element}
 */
function addCard(topic, place) {
  const template = /** @type {HTMLTemplateElement} */ (find("#card"));
  const card = find("article", document.importNode(template.content, true));
  const title = place.charAt(0).toUpperCase() + place.slice(1);
  card.setAttribute("aria-label", title);
  find("h2", card).textContent = title;
  find(".topic", card).textContent = topic;
  // In alphabetical order, not the order of arrival, so that a reload looks the same.
  const following = [...sensors.keys()].sort().find((other) => other > topic);
  find("#sensors").insertBefore(card, sensors.get(following ?? "")?.card ?? null);
  return card;
}

/**
 * @param {number[]} history
 * @returns {string} Points in a box of 100 by 100.
 */
function sparkline(history) {
  const high = Math.max(...history);
  const range = high - Math.min(...history) || 1;
  const step = 100 / Math.max(history.length - 1, 1);
  return history.map((value, at) => `${at * step},${((high - value) / range) * 100}`).join(" ");
}
