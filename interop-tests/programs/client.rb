# frozen_string_literal: true

# Runs a scenario with Bunny. Arguments: HOST PORT NAME SCENARIO.

require "bigdecimal"
require "bunny"

class Client
  def initialize(connection, name)
    @connection = connection
    @channel = connection.create_channel
    @name = name
  end

  def work
    exchange = @channel.topic(@name, durable: true)
    queue = declare.bind(exchange, routing_key: "job.*")
    @channel.confirm_select
    %w[a b].each { |body| exchange.publish(body, routing_key: "job.new", persistent: true) }
    raise "a publish was not confirmed" unless @channel.wait_for_confirms

    @channel.prefetch(1)
    jobs = consume(queue)
    3.times do |turn|
      info, _, body = jobs.pop
      puts "#{body} #{info.redelivered? ? "again" : "new"}"
      turn.zero? ? @channel.nack(info.delivery_tag, false, true) : @channel.ack(info.delivery_tag)
    end
  end

  def headers
    # Bunny's own codec loses a decimal's fraction, a string's encoding and an array's last boolean.
    sent = {
      "void" => nil,
      "boolean" => true,
      "integer" => -(1 << 40),
      "float" => 0.1,
      "decimal" => BigDecimal("3"),
      "text" => "é☃".b,
      "time" => Time.at(1_700_000_000),
      "array" => [1, ["two"]],
      "table" => { "inner" => { "deep" => 1 } }
    }
    queue = declare.publish("", headers: sent)
    received = consume(queue).pop[1].headers
    puts received == sent ? "intact" : "changed: #{received}"
  end

  def transactions
    queue = declare
    @channel.tx_select
    queue.publish("undone")
    @channel.tx_rollback
    queue.publish("done")
    @channel.tx_commit
    info, _, body = queue.pop(manual_ack: true)
    puts body
    @channel.ack(info.delivery_tag)
    @channel.tx_commit
  end

  def returns
    said = Queue.new
    exchange = @channel.direct("amq.direct", durable: true)
    exchange.on_return { |info, _, body| said << "#{info.reply_code} #{info.reply_text} #{body}" }
    exchange.publish("lost", routing_key: @name, mandatory: true)
    puts said.pop
  end

  def dead_letters
    morgue = @channel.queue("", exclusive: true)
    queue = declare("x-dead-letter-exchange" => "", "x-dead-letter-routing-key" => morgue.name)
    queue.publish("poison")
    @channel.reject(consume(queue).pop.first.delivery_tag, false)
    _, properties, body = consume(morgue).pop
    death = properties.headers["x-death"].first
    puts "#{body} #{death["reason"]} #{death["count"]}"
  end

  def errors
    declare
    begin
      @channel.queue_declare(@name, durable: true, arguments: { "x-max-length" => 1 })
    rescue Bunny::PreconditionFailed => e
      puts e.channel_close.reply_code
    end
    puts "#{@connection.create_channel.queue_declare(@name, passive: true).message_count} waiting"
  end

  private

  def declare(arguments = {})
    @channel.queue(@name, durable: true, arguments: arguments)
  end

  def consume(queue)
    arrived = Queue.new
    queue.subscribe(manual_ack: true) { |*delivery| arrived << delivery }
    arrived
  end
end

host, port, name, scenario = ARGV
connection = Bunny.new(host: host, port: Integer(port), log_file: $stderr).start
Client.new(connection, name).public_send(scenario.tr("-", "_"))
connection.close
