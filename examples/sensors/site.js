// Serves the page. Readings do not pass through here: the browser gets them from the broker.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";

/** @param {string} path */
const file = (path) => readFileSync(new URL(path, import.meta.url));

/**
 * @param {string} webStomp The broker's WebSocket listener.
 * @param {number} port 0 for any.
 * @returns {Promise<string>} The page's URL.
 */
export async function startSite(webStomp, port) {
  const brokerURL = `ws://${webStomp}/ws`;
  const stompjs = "node_modules/@stomp/stompjs/bundles/stomp.umd.min.js";
  /** @type {Record<string, [type: string, body: Buffer | string] | undefined>} */
  const routes = {
    "/": ["text/html", file("page/index.html")],
    "/style.css": ["text/css", file("page/style.css")],
    "/app.js": ["text/javascript", file("page/app.js")],
    "/cards.js": ["text/javascript", file("page/cards.js")],
    "/reading.js": ["text/javascript", file("page/reading.js")],
    "/stomp.js": ["text/javascript", file(stompjs)],
    "/broker.json": ["application/json", JSON.stringify({ brokerURL })],
  };
  const policy = `default-src 'self'; img-src data:; connect-src 'self' ${brokerURL}`;

  const server = createServer((request, response) => {
    const route = routes[request.url ?? ""];
    const [type, body] = route ?? ["text/plain", "Not found"];
    response.writeHead(route ? 200 : 404, {
      "content-type": `${type}; charset=utf-8`,
      "content-security-policy": policy,
    });
    response.end(body);
  });
  await once(server.listen(port, "127.0.0.1"), "listening");
  const address = /** @type {import("node:net").AddressInfo} */ (server.address());
  return `http://localhost:${address.port}/`;
}
