//! Streams and super streams, for a client that deals in chunks. A super stream is a direct
//! exchange with a stream bound to it for each partition.

use std::sync::Arc;

use foldhash::HashSet;
use warren_message::table::{TableBuf, Value};
use warren_message::{Envelope, Message};

use super::control::{check_not_reserved, without_line_breaks};
use super::{Session, Token};
use crate::access::Right;
use crate::error::Resource;
use crate::exchange::Target;
use crate::metadata::Command;
use crate::routing::Stage;
use crate::stream::{Appender, Publisher, Stream, StreamHandle};
use crate::{BindingSpec, Destination, ErrorKind, ExchangeSpec, QueueSpec, Result};

const PARTITION_ORDER: &str = "x-stream-partition-order";

impl Session {
    /// Whether there is a stream of that name.
    pub fn has_stream(&self, name: &str) -> bool {
        self.find_stream(name).is_ok()
    }

    /// Creates a stream with a queue's arguments, unless the name is taken. Tells whether it did.
    pub async fn create_stream(&mut self, name: &str, arguments: TableBuf) -> Result<bool> {
        let spec = self.check_new_stream(name, arguments)?;
        if self.vhost.find_queue(&spec.name).is_some() {
            return Ok(false);
        }
        self.declare_queue(spec).await.map(|_| true)
    }

    /// Deletes a stream, and no other type of queue.
    pub async fn delete_stream(&mut self, name: &str) -> Result<()> {
        self.check_queue(Right::Configure, name)?;
        self.find_stream(name)?;
        self.delete_queue(name, false, false).await.map(drop)
    }

    /// A stream that the user may read.
    pub fn open_stream(&mut self, name: &str) -> Result<StreamHandle> {
        self.check_queue(Right::Read, name)?;
        self.find_stream(name).map(StreamHandle)
    }

    /// Starts publishing to a stream. With a `name`, duplicates are dropped.
    pub fn open_publisher(&mut self, stream: &str, name: &str) -> Result<Publisher> {
        self.check_queue(Right::Write, stream)?;
        Publisher::new(self.find_stream(stream)?, stream, name, self.grant_generation)
    }

    /// Lets `fill` append about `bytes` of entries, and confirms `token` once they are on disk.
    #[inline]
    pub fn append(
        &mut self,
        publisher: &mut Publisher,
        token: Token,
        bytes: usize,
        fill: impl FnOnce(&mut Appender<'_>),
    ) -> Result<()> {
        self.refresh_grant();
        if publisher.grant_generation != self.grant_generation {
            self.check_queue(Right::Write, &publisher.stream_name)?;
            publisher.grant_generation = self.grant_generation;
        }
        let position = publisher.append(bytes, fill);
        self.confirms.logged_at = self.confirms.logged_at.max(position);
        self.confirms.push(position, token.into());
        Ok(())
    }

    /// Creates a super stream of `partitions`, each a stream's name and a binding key, unless any
    /// of the names is taken. Tells whether it did.
    pub async fn create_super_stream(
        &mut self,
        name: &str,
        partitions: &[(&str, &str)],
        arguments: TableBuf,
    ) -> Result<bool> {
        let (vhost, name) = (self.vhost.name.clone(), without_line_breaks(name));
        self.check_may_manage(&name, partitions.iter().map(|(stream, _)| *stream))?;
        check_stream_name(&name)?;
        let specs =
            partitions.iter().map(|(stream, _)| self.check_new_stream(stream, arguments.clone()));
        let specs = specs.collect::<Result<Vec<_>>>()?;
        if specs.iter().map(|spec| &spec.name).collect::<HashSet<_>>().len() < specs.len() {
            return Err(ErrorKind::PreconditionFailed.because("two partitions have the same name"));
        } else if self.vhost.find_exchange(&name).is_some()
            || specs.iter().any(|spec| self.vhost.find_queue(&spec.name).is_some())
        {
            return Ok(false);
        }
        let spec = ExchangeSpec {
            name: name.clone(),
            kind: "direct".into(),
            durable: true,
            arguments: TableBuf::default().with("x-super-stream", Value::Bool(true)),
            ..ExchangeSpec::default()
        };
        let mut commands =
            vec![Command::DeclareExchange { vhost: vhost.clone(), spec, incarnation: None }];
        let streams: Vec<_> = specs.iter().map(|spec| spec.name.clone()).collect();
        for ((spec, (_, key)), order) in specs.into_iter().zip(partitions).zip(0..) {
            let binding = BindingSpec {
                source: name.clone(),
                destination: Destination::Queue(spec.name.clone()),
                key: key.as_bytes().into(),
                levels: None,
                arguments: TableBuf::default().with(PARTITION_ORDER, Value::I64(order)),
            };
            commands.push(Command::DeclareQueue {
                vhost: vhost.clone(),
                spec,
                by: None,
                incarnation: None,
            });
            commands.push(Command::Bind { vhost: vhost.clone(), spec: binding, by: None });
        }
        let created = self.broker.execute_all(commands).await;
        if created.is_err() {
            self.remove_super_stream(name, streams).await?;
        }
        created.map(|()| true)
    }

    /// Deletes a super stream with its partitions.
    pub async fn delete_super_stream(&mut self, name: &str) -> Result<()> {
        let streams = self.partitions(name);
        self.check_may_manage(name, streams.iter().flatten().map(|stream| &**stream))?;
        check_stream_name(name)?;
        self.remove_super_stream(name.into(), streams?).await
    }

    /// The streams of a super stream, in their order.
    pub fn partitions(&self, super_stream: &str) -> Result<Vec<Arc<str>>> {
        let bindings = self.vhost.exchange(super_stream)?.bindings();
        let streams = bindings.iter().filter_map(|binding| {
            let Target::Queue(queue) = &binding.target else { return None };
            let order = binding.arguments.as_table().get(PARTITION_ORDER);
            let order = order.and_then(|it| it.as_integer().or_else(|| it.as_str()?.parse().ok()));
            queue.stream.as_ref().map(|_| (order.unwrap_or(i64::MAX), queue.spec.name.clone()))
        });
        let mut streams: Vec<_> = streams.collect();
        streams.sort();
        Ok(streams.into_iter().map(|(_, name)| name).collect())
    }

    /// The streams of a super stream that a routing key leads to.
    pub fn route(&self, super_stream: &str, key: &str) -> Result<Vec<Arc<str>>> {
        let exchange = self.vhost.exchange(super_stream)?;
        let probe =
            Envelope { exchange: super_stream, routing_key: key.as_bytes(), ..Envelope::default() };
        let (probe, mut stage) = (Message::new(&probe, b""), Stage::borrow());
        stage.switch_to(exchange);
        let queues = stage.plan(&self.vhost, &probe).unwrap_or_default();
        stage.withdraw();
        stage.give_back();
        Ok(queues.iter().filter(|it| it.stream.is_some()).map(|it| it.spec.name.clone()).collect())
    }

    fn find_stream(&self, name: &str) -> Result<Arc<Stream>> {
        let stream = self.vhost.find_queue(name).and_then(|queue| queue.stream.clone());
        stream.ok_or_else(|| Resource::queue(&self.vhost.name, name).not_found())
    }

    fn check_new_stream(&mut self, name: &str, arguments: TableBuf) -> Result<QueueSpec> {
        let name = without_line_breaks(name);
        check_stream_name(&name)?;
        self.check_queue(Right::Configure, &name)?;
        let spec = QueueSpec { name, durable: true, arguments, ..QueueSpec::default() };
        let spec = spec.with_type(warren_config::QueueType::Stream);
        spec.validate(&self.vhost.name, &self.broker.config.queues).map(|()| spec)
    }

    fn check_may_manage<'a>(
        &mut self,
        super_stream: &str,
        mut streams: impl Iterator<Item = &'a str>,
    ) -> Result<()> {
        self.check_exchange(Right::Configure, super_stream)?;
        self.check_exchange(Right::Read, super_stream)?;
        streams.try_for_each(|stream| {
            let stream = without_line_breaks(stream);
            self.check_queue(Right::Configure, &stream)?;
            self.check_queue(Right::Write, &stream)
        })
    }

    async fn remove_super_stream(&mut self, name: Arc<str>, streams: Vec<Arc<str>>) -> Result<()> {
        let vhost = &self.vhost.name;
        let delete = |name| {
            let (vhost, only_if) = (vhost.clone(), Default::default());
            Command::DeleteQueue { vhost, name, by: None, incarnation: None, only_if }
        };
        let exchange = Command::DeleteExchange { vhost: vhost.clone(), name, if_unused: false };
        let commands = streams.into_iter().map(delete).chain([exchange]).collect();
        self.broker.execute_all(commands).await
    }
}

fn check_stream_name(name: &str) -> Result<()> {
    if name.is_empty() {
        return Err(ErrorKind::PreconditionFailed.because("a stream needs a name"));
    }
    check_not_reserved("stream", name).map_err(|it| ErrorKind::PreconditionFailed.because(it.text))
}
