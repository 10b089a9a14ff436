import static java.nio.charset.StandardCharsets.UTF_8;

import com.rabbitmq.client.AMQP;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.DefaultConsumer;
import com.rabbitmq.client.Envelope;
import com.rabbitmq.client.GetResponse;
import com.rabbitmq.client.MessageProperties;
import com.rabbitmq.client.ShutdownSignalException;
import com.rabbitmq.client.impl.LongStringHelper;
import java.io.IOException;
import java.math.BigDecimal;
import java.util.Date;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.LinkedBlockingQueue;

/** Runs a scenario with RabbitMQ's Java client. Arguments: HOST PORT NAME SCENARIO. */
public final class Client {
  private record Delivery(Envelope envelope, Map<String, Object> headers, String body) {}

  private final Connection connection;
  private final Channel channel;
  private final String name;

  private Client(Connection connection, String name) throws IOException {
    this.connection = connection;
    this.channel = connection.createChannel();
    this.name = name;
  }

  public static void main(String[] arguments) throws Exception {
    var factory = new ConnectionFactory();
    factory.setHost(arguments[0]);
    factory.setPort(Integer.parseInt(arguments[1]));
    try (var connection = factory.newConnection()) {
      var client = new Client(connection, arguments[2]);
      switch (arguments[3]) {
        case "work" -> client.work();
        case "headers" -> client.headers();
        case "transactions" -> client.transactions();
        case "returns" -> client.returns();
        case "dead-letters" -> client.deadLetters();
        case "errors" -> client.errors();
        default -> throw new IllegalArgumentException(arguments[3]);
      }
    }
  }

  private void work() throws Exception {
    channel.exchangeDeclare(name, "topic", true);
    declare(null);
    channel.queueBind(name, name, "job.*");
    channel.confirmSelect();
    for (var body : List.of("a", "b")) {
      channel.basicPublish(name, "job.new", MessageProperties.PERSISTENT_BASIC, utf8(body));
    }
    channel.waitForConfirmsOrDie();
    channel.basicQos(1);
    var jobs = consume(name);
    for (int turn = 0; turn < 3; turn++) {
      var job = jobs.take();
      System.out.println(job.body + (job.envelope.isRedeliver() ? " again" : " new"));
      if (turn == 0) {
        channel.basicNack(job.envelope.getDeliveryTag(), false, true);
      } else {
        channel.basicAck(job.envelope.getDeliveryTag(), false);
      }
    }
  }

  private void headers() throws Exception {
    var sent = new HashMap<String, Object>();
    sent.put("void", null);
    sent.put("boolean", true);
    sent.put("byte", (byte) -1);
    sent.put("short", (short) -2);
    sent.put("int", -3);
    sent.put("long", 1L << 40);
    sent.put("float", 1.5f);
    sent.put("double", 0.1);
    sent.put("decimal", new BigDecimal("3.14"));
    sent.put("text", LongStringHelper.asLongString("é☃"));
    sent.put("bytes", new byte[] {0, -1});
    sent.put("time", new Date(1_700_000_000_000L));
    sent.put("array", List.of(1, List.of(false)));
    sent.put("table", Map.of("inner", Map.of("deep", 1)));
    declare(null);
    var properties = new AMQP.BasicProperties.Builder().headers(sent).build();
    channel.basicPublish("", name, properties, utf8(""));
    var received = consume(name).take().headers;
    sent.keySet().removeIf(key -> Objects.deepEquals(sent.get(key), received.get(key)));
    System.out.println(sent.isEmpty() ? "intact" : "changed: " + sent.keySet());
  }

  private void transactions() throws Exception {
    declare(null);
    channel.txSelect();
    channel.basicPublish("", name, null, utf8("undone"));
    channel.txRollback();
    channel.basicPublish("", name, null, utf8("done"));
    channel.txCommit();
    GetResponse got = channel.basicGet(name, false);
    System.out.println(new String(got.getBody(), UTF_8));
    channel.basicAck(got.getEnvelope().getDeliveryTag(), false);
    channel.txCommit();
  }

  private void returns() throws Exception {
    var said = new CompletableFuture<String>();
    channel.addReturnListener(
        back -> {
          var body = new String(back.getBody(), UTF_8);
          said.complete(back.getReplyCode() + " " + back.getReplyText() + " " + body);
        });
    channel.basicPublish("amq.direct", name, true, null, utf8("lost"));
    System.out.println(said.get());
  }

  private void deadLetters() throws Exception {
    var morgue = channel.queueDeclare().getQueue();
    declare(Map.of("x-dead-letter-exchange", "", "x-dead-letter-routing-key", morgue));
    channel.basicPublish("", name, null, utf8("poison"));
    channel.basicReject(consume(name).take().envelope.getDeliveryTag(), false);
    var dead = consume(morgue).take();
    var death = (Map<?, ?>) ((List<?>) dead.headers.get("x-death")).get(0);
    System.out.println(dead.body + " " + death.get("reason") + " " + (Long) death.get("count"));
  }

  private void errors() throws Exception {
    declare(null);
    try {
      declare(Map.of("x-max-length", 1));
    } catch (IOException error) {
      var close = (AMQP.Channel.Close) ((ShutdownSignalException) error.getCause()).getReason();
      System.out.println(close.getReplyCode());
    }
    int waiting = connection.createChannel().queueDeclarePassive(name).getMessageCount();
    System.out.println(waiting + " waiting");
  }

  private void declare(Map<String, Object> arguments) throws IOException {
    channel.queueDeclare(name, true, false, false, arguments);
  }

  private BlockingQueue<Delivery> consume(String queue) throws IOException {
    var arrived = new LinkedBlockingQueue<Delivery>();
    channel.basicConsume(
        queue,
        new DefaultConsumer(channel) {
          @Override
          public void handleDelivery(
              String tag, Envelope envelope, AMQP.BasicProperties properties, byte[] body) {
            arrived.add(new Delivery(envelope, properties.getHeaders(), new String(body, UTF_8)));
          }
        });
    return arrived;
  }

  private static byte[] utf8(String text) {
    return text.getBytes(UTF_8);
  }
}
