//! Bindings, each at `/bindings/src=SOURCE;dstq=QUEUE;key=KEY;args=HASH`.

use warren_broker::{BindingSpec, Destination, Session};
use warren_message::amqp10::address::encode;
use warren_message::amqp10::{Encoder, Value};
use warren_message::convert::amqp10::put_table;

use super::Response;
use super::body::{Body, name, put_entries};

pub(super) async fn add(body: Value<'_>, core: &mut Session) -> Result<(), Response> {
    let known = ["source", "destination_queue", "destination_exchange", "binding_key", "arguments"];
    let body = Body::new(body, "binding", &known)?;
    let destination = match (body.text("destination_queue")?, body.text("destination_exchange")?) {
        (Some(queue), _) => Destination::Queue(queue.into()),
        (_, Some(exchange)) => Destination::Exchange(exchange.into()),
        _ => return Err(Response::refusal(400, "a binding needs a destination")),
    };
    let spec = BindingSpec {
        source: body.text("source")?.unwrap_or_default().into(),
        destination,
        key: body.text("binding_key")?.unwrap_or_default().as_bytes().into(),
        levels: None,
        arguments: body.arguments()?,
    };
    core.bind(spec).await.map_err(|error| match Response::from(error) {
        Response(404 | 409, text) => Response(400, text),
        other => other,
    })
}

pub(super) async fn remove(segment: &str, core: &mut Session) -> Result<(), Response> {
    let hash = parameter(segment, ';', "args").unwrap_or_default();
    let mut found = find(segment, ';', core).await?.into_iter();
    match found.find(|spec| arguments_hash(spec) == hash) {
        Some(spec) => Ok(core.unbind(spec).await?),
        None => Ok(()),
    }
}

pub(super) async fn list(query: &str, core: &mut Session) -> Result<Response, Response> {
    let found = find(&query.replace('+', "%20"), '&', core).await?;
    Ok(Response::new(200, |body| {
        body.list(|list| found.iter().for_each(|spec| list.map(|map| put_binding(spec, map))));
    }))
}

/// The bindings with the source, destination and key that the parameters name.
async fn find(
    parameters: &str,
    separator: char,
    core: &mut Session,
) -> Result<Vec<BindingSpec>, Response> {
    let [source, queue, exchange, key] =
        ["src", "dstq", "dste", "key"].map(|it| parameter(parameters, separator, it));
    let (source, destination, key) = match (source, queue, exchange, key) {
        (Some(source), Some(queue), _, Some(key)) => {
            (source, Destination::Queue(name(queue)?), key)
        }
        (Some(source), _, Some(exchange), Some(key)) => {
            (source, Destination::Exchange(name(exchange)?), key)
        }
        _ => return Err(Response::refusal(400, format_args!("'{parameters}' names no binding"))),
    };
    let (mut found, key) = (core.bindings_between(&name(source)?, &destination).await, name(key)?);
    found.retain(|spec| *spec.key == *key.as_bytes());
    Ok(found)
}

fn parameter<'a>(parameters: &'a str, separator: char, name: &str) -> Option<&'a str> {
    parameters.split(separator).find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
}

fn put_binding(spec: &BindingSpec, map: &mut Encoder<'_>) {
    let (entry, parameter, destination) = match &spec.destination {
        Destination::Queue(name) => ("destination_queue", "dstq", name),
        Destination::Exchange(name) => ("destination_exchange", "dste", name),
    };
    let [source, to, key] = [spec.source.as_bytes(), destination.as_bytes(), &spec.key].map(encode);
    let location =
        format!("/bindings/src={source};{parameter}={to};key={key};args={}", arguments_hash(spec));
    let entries = [
        ("source", (*spec.source).into()),
        (entry, (**destination).into()),
        ("binding_key", Value::String(&spec.key)),
        ("location", location.as_str().into()),
    ];
    put_entries(map, &entries);
    map.value("arguments");
    put_table(map, spec.arguments.as_table());
}

/// Clients build the path of a binding without arguments themselves, with no hash.
fn arguments_hash(spec: &BindingSpec) -> String {
    match spec.arguments.as_table().as_bytes() {
        [] => String::new(),
        arguments => format!("{:08x}", crc32fast::hash(arguments)),
    }
}
