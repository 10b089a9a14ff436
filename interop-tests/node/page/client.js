/* global StompJs */
// What the browser tests call inside the page. Results are plain data, so that they can leave it.

const messages = [];
const waiting = [];
let client;
let receipts = 0;

function withReceipt(send) {
  const receipt = `receipt-${++receipts}`;
  return new Promise((resolve) => {
    client.watchForReceipt(receipt, () => resolve());
    send({ receipt });
  });
}

globalThis.stomp = {
  /** Resolves to the broker's answer, CONNECTED or ERROR. */
  connect: (brokerURL, passcode) =>
    new Promise((resolve, reject) => {
      const answer = ({ command, headers }) => resolve({ command, headers });
      client = new StompJs.Client({
        brokerURL,
        connectHeaders: { login: "guest", passcode, host: "/" },
        reconnectDelay: 0,
        onConnect: answer,
        onStompError: answer,
        onWebSocketClose: ({ code }) => reject(new Error(`the WebSocket closed with ${code}`)),
      });
      client.activate();
    }),

  subscribe: (destination, ack) =>
    withReceipt((headers) => {
      const deliver = (message) => (waiting.shift() ?? messages.push.bind(messages))(message);
      client.subscribe(destination, deliver, { ...headers, ack });
    }),

  send: (destination, body, headers) =>
    withReceipt((receipt) => {
      const content = typeof body === "string" ? { body } : { binaryBody: Uint8Array.from(body) };
      client.publish({ destination, ...content, headers: { ...headers, ...receipt } });
    }),

  /** Waits for a message and, if `verdict` is "ack" or "nack", settles it. */
  async next(verdict) {
    const message = messages.shift() ?? (await new Promise((resolve) => waiting.push(resolve)));
    if (verdict) await withReceipt((headers) => message[verdict](headers));
    return { headers: message.headers, text: message.body, bytes: [...message.binaryBody] };
  },
};
