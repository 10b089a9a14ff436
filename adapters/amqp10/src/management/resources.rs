//! The management node's paths, and those of queues and exchanges in full.

use std::sync::Arc;

use warren_broker::{ExchangeSpec, QueueSpec, Session};
use warren_message::amqp10::Value;
use warren_message::convert::amqp10::put_table;

use super::body::{Body, name, put_entries};
use super::{Response, bindings};

pub(super) async fn serve(
    (method, target): (&str, &str),
    body: Value<'_>,
    node: &str,
    core: &mut Session,
) -> Result<Response, Response> {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let segments: Vec<_> = path.split('/').take(5).collect();
    match (method, &segments[..]) {
        ("GET", ["", "queues", queue]) => {
            return describe_queue(200, &name(queue)?, node, core).await;
        }
        ("PUT", ["", "queues", queue]) => {
            return declare_queue(name(queue)?, body, node, core).await;
        }
        ("DELETE", ["", "queues", queue]) => {
            return Ok(message_count(core.delete_queue(&name(queue)?, false, false).await?));
        }
        ("DELETE", ["", "queues", queue, "messages"]) => {
            return Ok(message_count(core.purge_queue(&name(queue)?).await?));
        }
        ("PUT", ["", "exchanges", exchange]) => {
            core.declare_exchange(exchange_spec(name(exchange)?, body)?).await?;
        }
        ("DELETE", ["", "exchanges", exchange]) => {
            core.delete_exchange(&name(exchange)?, false).await?
        }
        ("GET", ["", "bindings"]) => return bindings::list(query, core).await,
        ("POST", ["", "bindings"]) => bindings::add(body, core).await?,
        ("DELETE", ["", "bindings", binding]) => bindings::remove(binding, core).await?,
        // A password is checked only at login, so there is nothing to renew.
        ("PUT", ["", "auth", "tokens"]) => {}
        _ => return Err(Response::refusal(400, format_args!("cannot {method} {path}"))),
    }
    Ok(Response::no_content())
}

async fn declare_queue(
    name: Arc<str>,
    body: Value<'_>,
    node: &str,
    core: &mut Session,
) -> Result<Response, Response> {
    if name.is_empty() {
        return Err(Response::refusal(400, "declare queue with empty name not allowed"));
    }
    let body = Body::new(body, "queue", &["durable", "exclusive", "auto_delete", "arguments"])?;
    let status = if core.describe_queue(&name).await.is_ok() { 200 } else { 201 };
    let spec = QueueSpec {
        name,
        durable: body.flag("durable", true)?,
        exclusive: body.flag("exclusive", false)?,
        auto_delete: body.flag("auto_delete", false)?,
        arguments: body.arguments()?,
        ..QueueSpec::default()
    };
    let declared = core.declare_queue(spec).await?;
    describe_queue(status, &declared.name, node, core).await
}

async fn describe_queue(
    status: u16,
    name: &str,
    node: &str,
    core: &mut Session,
) -> Result<Response, Response> {
    let (spec, counts) = core.describe_queue(name).await?;
    let kind = spec.arguments.as_table().get("x-queue-type").and_then(|it| it.as_str());
    let entries = [
        ("name", name.into()),
        ("vhost", core.vhost().into()),
        ("type", kind.unwrap_or("classic").into()),
        ("durable", Value::Bool(spec.durable)),
        ("exclusive", Value::Bool(spec.exclusive)),
        ("auto_delete", Value::Bool(spec.auto_delete)),
        ("message_count", Value::U64(counts.messages)),
        ("consumer_count", Value::U32(counts.consumers as u32)),
        ("leader", node.into()),
    ];
    Ok(Response::new(status, |body| {
        body.map(|map| {
            put_entries(map, &entries);
            map.value("replicas");
            map.strings([node.as_bytes()].into_iter());
            map.value("arguments");
            put_table(map, spec.arguments.as_table());
        });
    }))
}

fn exchange_spec(name: Arc<str>, body: Value<'_>) -> Result<ExchangeSpec, Response> {
    let known = ["type", "durable", "auto_delete", "internal", "arguments"];
    let body = Body::new(body, "exchange", &known)?;
    Ok(ExchangeSpec {
        name,
        kind: body.text("type")?.unwrap_or("direct").into(),
        durable: body.flag("durable", true)?,
        auto_delete: body.flag("auto_delete", false)?,
        internal: body.flag("internal", false)?,
        arguments: body.arguments()?,
    })
}

fn message_count(count: u64) -> Response {
    Response::new(200, |body| {
        body.map(|map| put_entries(map, &[("message_count", Value::U64(count))]))
    })
}
