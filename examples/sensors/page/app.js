// A browser: subscribes with stomp.js, straight to the broker over WebSocket.
import { find, showReading } from "./cards.js";
import { parseReading } from "./reading.js";

/** @type {typeof import("@stomp/stompjs")} */
const { Client } = Reflect.get(window, "StompJs");

/** @param {"Live" | "Disconnected"} state */
function showState(state) {
  find("#state").textContent = state;
  document.body.classList.toggle("live", state === "Live");
}

const { brokerURL } = await (await fetch("/broker.json")).json();
const client = new Client({
  brokerURL,
  connectHeaders: { login: "guest", passcode: "guest" },
  onConnect() {
    showState("Live");
    client.subscribe("/topic/sensors.*.*", ({ headers, body }) => {
      const reading = parseReading(headers.destination, body);
      if (reading) showReading(reading);
    });
    client.subscribe("/topic/worker.processed", ({ body }) => {
      find("#processed").textContent = `${body} ${body === "1" ? "reading" : "readings"} processed`;
    });
  },
  onWebSocketClose: () => showState("Disconnected"),
});
client.activate();
