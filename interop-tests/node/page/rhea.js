// Sends `text` to an address, and resolves to the first message that comes from another.
globalThis.exchangeOverAmqp = (url, { to, from, text }) =>
  new Promise((resolve, reject) => {
    const rhea = globalThis.require("rhea");
    const connection = rhea.connect({
      connection_details: rhea.websocket_connect(WebSocket)(url, ["binary", "AMQPWSB10", "amqp"]),
      username: "guest",
      password: "guest",
      reconnect: false,
    });
    connection.on("disconnected", () => reject(new Error("disconnected")));
    connection.on("message", ({ message }) => resolve(message.application_properties));
    connection.open_receiver(from);
    connection.open_sender(to).once("sendable", ({ sender }) => {
      const body = rhea.message.data_section(new TextEncoder().encode(text));
      sender.send({ body, reply_to: from });
    });
  });
