//! The methods on an open channel that go to the broker's control plane.

use std::sync::Arc;

use warren_broker::{
    BindingSpec, ConsumerSpec, Credit, Destination, ExchangeSpec, Outcome, QueueSpec, Session,
};
use warren_net::{Connection, Output};

use crate::channel::Channel;
use crate::codec::{Bind, Method, Reply};
use crate::connection::Client;
use crate::fault::{CHANNEL_ERROR, Fault, NOT_FOUND, NOT_IMPLEMENTED};
use crate::handshake::Terms;

impl Client {
    pub(crate) async fn handle_on_channel(
        &mut self,
        number: u16,
        method: Method<'_>,
        connection: &mut Connection,
    ) -> Result<(), Fault> {
        let Connection { session: Some(session), output, .. } = connection else { return Ok(()) };
        let Some(channel) = self.channels.find(number) else { return Ok(()) };
        Call { channel, session, output, terms: &self.terms }.run(method).await?;
        if method == Method::ChannelClose {
            self.channels.remove(number);
        }
        Ok(())
    }
}

struct Call<'a> {
    channel: &'a mut Channel,
    session: &'a mut Session,
    output: &'a mut Output,
    terms: &'a Terms,
}

impl Call<'_> {
    async fn run(mut self, method: Method<'_>) -> Result<(), Fault> {
        let id = self.channel.id;
        match method {
            Method::ChannelOpen => return Err(CHANNEL_ERROR.because("second 'channel.open' seen")),
            Method::ChannelClose => {
                self.session.close_channel(id);
                self.reply(Reply::ChannelCloseOk);
            }
            Method::Flow { active: true } => self.reply(Reply::FlowOk),
            Method::Flow { active: false } => return Err(NOT_IMPLEMENTED.because("active=false")),
            Method::AccessRequest => self.reply(Reply::AccessRequestOk),
            Method::ChannelCloseOk | Method::CancelOk => {}

            Method::ExchangeDeclare { name, passive: true, no_wait, .. } => {
                self.session.inspect_exchange(name).await?;
                self.reply_unless(no_wait, Reply::ExchangeDeclareOk);
            }
            Method::ExchangeDeclare {
                name,
                kind,
                durable,
                auto_delete,
                internal,
                no_wait,
                arguments,
                ..
            } => {
                let (name, kind, arguments) = (name.into(), kind.into(), arguments.into());
                let spec = ExchangeSpec { name, kind, durable, auto_delete, internal, arguments };
                self.session.declare_exchange(spec).await?;
                self.reply_unless(no_wait, Reply::ExchangeDeclareOk);
            }
            Method::ExchangeDelete { name, if_unused, no_wait } => {
                self.session.delete_exchange(name, if_unused).await?;
                self.reply_unless(no_wait, Reply::ExchangeDeleteOk);
            }
            Method::ExchangeBind(bind) => {
                self.session.bind(exchange_binding(bind)).await?;
                self.reply_unless(bind.no_wait, Reply::ExchangeBindOk);
            }
            Method::ExchangeUnbind(bind) => {
                self.session.unbind(exchange_binding(bind)).await?;
                self.reply_unless(bind.no_wait, Reply::ExchangeUnbindOk);
            }

            Method::QueueDeclare {
                name,
                passive,
                durable,
                exclusive,
                auto_delete,
                no_wait,
                arguments,
            } => {
                let queue = if passive {
                    self.session.inspect_queue(&self.queue_name(name)?).await?
                } else {
                    let (name, arguments) = (name.into(), arguments.into());
                    let spec = QueueSpec {
                        name,
                        durable,
                        exclusive,
                        auto_delete,
                        arguments,
                        ..QueueSpec::default()
                    };
                    self.session.declare_queue(spec).await?
                };
                let (messages, consumers) = (queue.messages, queue.consumers as u64);
                self.reply_unless(
                    no_wait,
                    Reply::QueueDeclareOk { name: &queue.name, messages, consumers },
                );
                self.channel.last_declared_queue = Some(queue.name);
            }
            Method::QueueBind(bind) => {
                self.session.bind(self.queue_binding(bind)?).await?;
                self.reply_unless(bind.no_wait, Reply::QueueBindOk);
            }
            Method::QueueUnbind(bind) => {
                self.session.unbind(self.queue_binding(bind)?).await?;
                self.reply(Reply::QueueUnbindOk);
            }
            Method::QueuePurge { name, no_wait } => {
                let messages = self.session.purge_queue(&self.queue_name(name)?).await?;
                self.reply_unless(no_wait, Reply::QueuePurgeOk { messages });
            }
            Method::QueueDelete { name, if_unused, if_empty, no_wait } => {
                let messages =
                    self.session.delete_queue(&self.queue_name(name)?, if_unused, if_empty).await?;
                self.reply_unless(no_wait, Reply::QueueDeleteOk { messages });
            }

            Method::Qos { prefetch_size: size @ 1.., .. } => {
                return Err(NOT_IMPLEMENTED.because(format_args!("prefetch_size!=0 ({size})")));
            }
            Method::Qos { prefetch_count, global, .. } => {
                // As in RabbitMQ, a limit for each consumer lifts the channel's.
                self.session
                    .set_shared_prefetch(id, if global { prefetch_count.into() } else { 0 });
                if !global {
                    self.channel.prefetch = prefetch_count;
                }
                self.reply(Reply::QosOk);
            }
            Method::Consume { queue, tag, no_ack, exclusive, no_wait, arguments } => {
                let (queue, credit) =
                    (&self.queue_name(queue)?, Credit::Prefetch(self.channel.prefetch.into()));
                let spec = ConsumerSpec {
                    channel: id,
                    tag,
                    queue,
                    settles_itself: no_ack,
                    credit,
                    exclusive,
                    arguments,
                };
                let tag = self.session.consume(spec).await?;
                self.reply_unless(no_wait, Reply::ConsumeOk { tag: &tag });
            }
            Method::Cancel { tag, no_wait } => {
                self.session.cancel(id, tag).await;
                self.reply_unless(no_wait, Reply::CancelOk { tag });
            }
            Method::Get { queue, no_ack } => {
                match self.session.fetch(id, &self.queue_name(queue)?, no_ack).await? {
                    Some(fetched) => {
                        let (delivery, remaining) = (&fetched.delivery, fetched.remaining);
                        Reply::GetOk { delivery, remaining }.put(self.output, self.channel.number);
                        self.terms.put_content(self.output, self.channel.number, delivery.message);
                    }
                    None => self.reply(Reply::GetEmpty),
                }
            }
            Method::Recover { requeue: false, .. } => {
                return Err(NOT_IMPLEMENTED.because("requeue=false"));
            }
            Method::Recover { no_wait, .. } => {
                self.session.recover(id, Outcome::Requeued);
                self.reply_unless(no_wait, Reply::RecoverOk);
            }

            Method::ConfirmSelect { no_wait } => {
                self.channel.publisher.select_confirms()?;
                self.reply_unless(no_wait, Reply::ConfirmSelectOk);
            }
            Method::TxSelect => {
                self.channel.publisher.select_transactions()?;
                self.session.select_transactions(id);
                self.reply(Reply::TxSelectOk);
            }
            Method::TxCommit => {
                for returned in self.session.commit(id).await? {
                    self.terms.put_return(self.output, self.channel.number, &returned);
                }
                self.reply(Reply::TxCommitOk);
            }
            Method::TxRollback => {
                self.session.roll_back(id)?;
                self.reply(Reply::TxRollbackOk);
            }
            _ => return Err(CHANNEL_ERROR.because("unexpected method on a channel")),
        }
        Ok(())
    }

    fn reply(&mut self, reply: Reply<'_>) {
        reply.put(self.output, self.channel.number);
    }

    fn reply_unless(&mut self, no_wait: bool, reply: Reply<'_>) {
        if !no_wait {
            self.reply(reply);
        }
    }

    fn queue_name(&self, name: &str) -> Result<Arc<str>, Fault> {
        match name {
            "" => self
                .channel
                .last_declared_queue
                .clone()
                .ok_or_else(|| NOT_FOUND.because("no previously declared queue")),
            name => Ok(name.into()),
        }
    }

    /// If both the queue's name and the key are left out, both are the last declared queue's name.
    fn queue_binding(&self, bind: Bind<'_>) -> Result<BindingSpec, Fault> {
        let queue = self.queue_name(bind.destination)?;
        let key = if bind.destination.is_empty() && bind.key.is_empty() {
            queue.as_bytes()
        } else {
            bind.key
        };
        Ok(binding(Bind { key, ..bind }, Destination::Queue(queue.clone())))
    }
}

fn exchange_binding(bind: Bind<'_>) -> BindingSpec {
    binding(bind, Destination::Exchange(bind.destination.into()))
}

fn binding(Bind { source, key, arguments, .. }: Bind<'_>, destination: Destination) -> BindingSpec {
    BindingSpec {
        source: source.into(),
        destination,
        key: key.into(),
        levels: None,
        arguments: arguments.into(),
    }
}
