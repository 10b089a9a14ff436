// Runs a scenario with amqp091-go. Arguments: HOST PORT NAME SCENARIO.
package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"reflect"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

type client struct {
	*amqp.Channel
	connection *amqp.Connection
	name       string
}

func main() {
	connection := must(amqp.Dial("amqp://guest:guest@" + net.JoinHostPort(os.Args[1], os.Args[2])))
	c := client{must(connection.Channel()), connection, os.Args[3]}
	map[string]func(){
		"work":         c.work,
		"headers":      c.headers,
		"transactions": c.transactions,
		"returns":      c.returns,
		"dead-letters": c.deadLetters,
		"errors":       c.errors,
	}[os.Args[4]]()
	check(connection.Close())
}

func (c client) work() {
	check(c.ExchangeDeclare(c.name, "topic", true, false, false, false, nil))
	check(c.declare(nil))
	check(c.QueueBind(c.name, "job.*", c.name, false, nil))
	check(c.Confirm(false))
	confirms := c.NotifyPublish(make(chan amqp.Confirmation, 2))
	for _, body := range []string{"a", "b"} {
		c.publish(c.name, "job.new", amqp.Publishing{Body: []byte(body), DeliveryMode: amqp.Persistent})
	}
	if !(<-confirms).Ack || !(<-confirms).Ack {
		panic("a publish was not confirmed")
	}
	check(c.Qos(1, 0, false))
	jobs := c.consume(c.name)
	for turn := 0; turn < 3; turn++ {
		job := <-jobs
		fmt.Println(string(job.Body), map[bool]string{false: "new", true: "again"}[job.Redelivered])
		if turn == 0 {
			check(job.Nack(false, true))
		} else {
			check(job.Ack(false))
		}
	}
}

func (c client) headers() {
	sent := amqp.Table{
		"void":    nil,
		"boolean": true,
		"int8":    int8(-1),
		"byte":    byte(255),
		"int16":   int16(-2),
		"int32":   int32(-3),
		"int64":   int64(1 << 40),
		"float32": float32(1.5),
		"float64": 0.1,
		"decimal": amqp.Decimal{Scale: 2, Value: 314},
		"text":    "é☃",
		"bytes":   []byte{0, 255},
		"time":    time.Unix(1_700_000_000, 0),
		"array":   []any{int32(1), []any{false}},
		"table":   amqp.Table{"inner": amqp.Table{"deep": int32(1)}},
	}
	check(c.declare(nil))
	c.publish("", c.name, amqp.Publishing{Headers: sent})
	if received := (<-c.consume(c.name)).Headers; reflect.DeepEqual(sent, received) {
		fmt.Println("intact")
	} else {
		fmt.Printf("changed: %#v\n", received)
	}
}

func (c client) transactions() {
	check(c.declare(nil))
	check(c.Tx())
	c.publish("", c.name, amqp.Publishing{Body: []byte("undone")})
	check(c.TxRollback())
	c.publish("", c.name, amqp.Publishing{Body: []byte("done")})
	check(c.TxCommit())
	got, _, err := c.Get(c.name, false)
	check(err)
	fmt.Println(string(got.Body))
	check(got.Ack(false))
	check(c.TxCommit())
}

func (c client) returns() {
	returns := c.NotifyReturn(make(chan amqp.Return, 1))
	c.publish("amq.direct", c.name, amqp.Publishing{Body: []byte("lost")})
	back := <-returns
	fmt.Println(back.ReplyCode, back.ReplyText, string(back.Body))
}

func (c client) deadLetters() {
	morgue := must(c.QueueDeclare("", false, true, true, false, nil)).Name
	check(c.declare(amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": morgue}))
	c.publish("", c.name, amqp.Publishing{Body: []byte("poison")})
	check((<-c.consume(c.name)).Reject(false))
	dead := <-c.consume(morgue)
	death := dead.Headers["x-death"].([]any)[0].(amqp.Table)
	fmt.Println(string(dead.Body), death["reason"].(string), death["count"].(int64))
}

func (c client) errors() {
	check(c.declare(nil))
	fmt.Println(c.declare(amqp.Table{"x-max-length": 1}).(*amqp.Error).Code)
	another := must(c.connection.Channel())
	queue := must(another.QueueDeclarePassive(c.name, true, false, false, false, nil))
	fmt.Println(queue.Messages, "waiting")
}

func (c client) declare(arguments amqp.Table) error {
	_, err := c.QueueDeclare(c.name, true, false, false, false, arguments)
	return err
}

func (c client) publish(exchange, key string, message amqp.Publishing) {
	const mandatory = true
	check(c.PublishWithContext(context.Background(), exchange, key, mandatory, false, message))
}

func (c client) consume(queue string) <-chan amqp.Delivery {
	return must(c.Consume(queue, "", false, false, false, false, nil))
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
