//! Creating and deleting streams, and questions about them.

use std::sync::Arc;

use warren_broker::stream::Extent;
use warren_message::table::{TableBuf, Value};
use warren_net::Connection;

use crate::codec::{Code, FrameWriter, Query, Refusal, Reply};
use crate::handshake::advertised_address;

/// What a client may give when it creates a stream. As in RabbitMQ, all else is ignored.
const ARGUMENTS: [&str; 6] = [
    "initial-cluster-size",
    "max-age",
    "max-length-bytes",
    "queue-leader-locator",
    "stream-filter-size-bytes",
    "stream-max-segment-size-bytes",
];

/// How metadata refers to this node, and to none.
const THIS_NODE: u16 = 0;
const NO_NODE: u16 = u16::MAX;

pub(crate) async fn answer(
    query: Query<'_>,
    reply: Reply,
    connection: &mut Connection,
) -> Result<(), Refusal> {
    if let Query::Metadata { streams } = query {
        put_metadata(&streams, reply, connection);
        return Ok(());
    }
    let Connection { session: Some(session), output, .. } = connection else {
        return Err(Code::AccessRefused.into());
    };
    let created = |is_new: bool| is_new.then_some(()).ok_or(Code::StreamExists);
    match query {
        Query::Create { stream, arguments } => {
            created(session.create_stream(stream, queue_arguments(&arguments)).await?)?;
            reply.ok(output.bytes());
        }
        Query::Delete { stream } => {
            session.delete_stream(stream).await?;
            reply.ok(output.bytes());
        }
        Query::CreateSuperStream { name, streams, keys, arguments }
            if streams.len() == keys.len() =>
        {
            let partitions: Vec<_> = streams.into_iter().zip(keys).collect();
            created(
                session.create_super_stream(name, &partitions, queue_arguments(&arguments)).await?,
            )?;
            reply.ok(output.bytes());
        }
        Query::DeleteSuperStream { name } => {
            session.delete_super_stream(name).await?;
            reply.ok(output.bytes());
        }
        Query::Partitions { super_stream } => {
            let streams = session.partitions(super_stream)?;
            put_names(&streams, reply.ok(output.bytes()));
        }
        Query::Route { key, super_stream } => {
            let streams = session.route(super_stream, key)?;
            put_names(&streams, reply.ok(output.bytes()));
        }
        Query::Sequence { name, stream } => {
            let sequence = session.open_stream(stream)?.sequence(name).await?;
            reply.ok(output.bytes()).u64(sequence.unwrap_or(0));
        }
        Query::Offset { name, stream } => {
            let offset = session.open_stream(stream)?.stored_offset(name).await?;
            let offset = offset.ok_or(Code::NoOffset)?;
            reply.ok(output.bytes()).u64(offset);
        }
        Query::Stats { stream } => {
            let extent = session.open_stream(stream)?.extent();
            put_stats(extent, reply.ok(output.bytes()));
        }
        _ => return Err(Code::PreconditionFailed.into()),
    }
    Ok(())
}

/// A value that is no number stays text, so that the broker can say what is wrong with it.
fn queue_arguments(given: &[(&str, &str)]) -> TableBuf {
    let mut arguments = TableBuf::default();
    for (name, value) in given.iter().filter(|(name, _)| ARGUMENTS.contains(name)) {
        arguments.push(format!("x-{name}"), value.parse().map_or(Value::from(*value), Value::I64));
    }
    arguments
}

fn put_metadata(streams: &[&str], reply: Reply, connection: &mut Connection) {
    let exists = |name| connection.session.as_ref().is_some_and(|it| it.has_stream(name));
    let found: Vec<_> = streams.iter().map(|name| (*name, exists(name))).collect();
    let node = found.iter().any(|(_, exists)| *exists).then(|| advertised_address(connection));
    let mut frame = reply.start(connection.output.bytes());
    frame.list(node.as_slice(), |frame, (host, port)| {
        frame.u16(THIS_NODE).text(host).u32((*port).into())
    });
    frame.list(&found, |frame, (name, exists)| {
        let (code, leader) =
            if *exists { (Code::Ok, THIS_NODE) } else { (Code::NoSuchStream, NO_NODE) };
        let replicas = 0;
        frame.text(name).code(code).u16(leader).u32(replicas)
    });
}

fn put_names(streams: &[Arc<str>], mut frame: FrameWriter<'_>) {
    frame.list(streams, |frame, name| frame.text(name));
}

/// An empty stream has -1 for each.
fn put_stats(Extent { first_offset, last_chunk, .. }: Extent, mut frame: FrameWriter<'_>) {
    let stats = [
        ("first_chunk_id", last_chunk.map(|_| first_offset)),
        ("last_chunk_id", last_chunk),
        ("committed_chunk_id", last_chunk),
    ];
    frame.list(&stats, |frame, (name, value)| frame.text(name).u64(value.unwrap_or(u64::MAX)));
}
