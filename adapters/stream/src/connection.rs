//! One client: its frames, and what it is sent unasked.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use warren_broker::{ChannelId, Confirm, Delivery};
use warren_net::{CloseReason, Connection, Handover, Output, Protocol};

use crate::codec::{Code, Command, FrameWriter, Invalid, Query, Refusal, Reply, key, split_frame};
use crate::handshake::Handshake;
use crate::publishers::Publishers;
use crate::subscriptions::Subscriptions;
use crate::topology;

/// Enough for a login with a long token.
const HANDSHAKE_FRAME_BYTES: usize = 64 << 10;
/// What a frame may hold beyond the largest message.
const FRAME_SLACK_BYTES: usize = 128 << 10;
/// How long a client has to answer a consumer update.
const ANSWER_WITHIN: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Client {
    handshake: Handshake,
    publishers: Publishers,
    subscriptions: Subscriptions,
    /// The consumer update that the connection's deadline is set for.
    awaited_update: Option<u32>,
}

impl Protocol for Client {
    /// A frame that holds a query.
    type Request = Vec<u8>;

    fn receive(&mut self, input: &mut &[u8], connection: &mut Connection) -> Option<Vec<u8>> {
        let taken = self.take_frames(input, connection);
        taken.map_err(|invalid| close(invalid, connection)).ok()?
    }

    async fn handle(&mut self, frame: Vec<u8>, connection: &mut Connection) {
        let Ok(Command::Query(reply, query)) = Command::read(&frame) else { return };
        if let Err(Refusal { code, cause }) = self.answer(query, reply, connection).await {
            cause.into_iter().for_each(|cause| connection.log_fault(cause));
            reply.refuse(code, connection.output.bytes());
        }
    }

    fn produce(&mut self, waker: &Waker, up_to_bytes: usize, connection: &mut Connection) -> bool {
        let (out, mut lost) = (&mut connection.output, Vec::<Arc<str>>::new());
        self.publishers.drop_deleted(waker, &mut lost);
        let has_more = self.subscriptions.produce(waker, up_to_bytes, out, &mut lost);
        lost.sort_unstable();
        lost.dedup();
        for stream in lost {
            FrameWriter::new(out.bytes(), key::METADATA_UPDATE)
                .code(Code::StreamNotAvailable)
                .text(&stream);
        }
        let oldest = self.subscriptions.oldest_update();
        if std::mem::replace(&mut self.awaited_update, oldest) != oldest {
            match oldest {
                Some(_) => connection.close_within(ANSWER_WITHIN),
                None => connection.stay_open(),
            }
        }
        has_more
    }

    fn confirm(&mut self, confirm: Confirm, connection: &mut Connection) {
        self.publishers.confirm(&confirm, &mut connection.output);
    }

    // This protocol reads chunks, and starts no consumer that the session could deliver to.
    fn deliver(&mut self, _: &Delivery<'_>, _: &mut Output) -> Handover {
        Handover::AsSubscribed
    }

    fn cancelled(&mut self, _: ChannelId, _: &str, _: &mut Connection) {}

    fn heartbeat(&mut self, output: &mut Output) {
        FrameWriter::new(output.bytes(), key::HEARTBEAT);
    }

    fn closing(&mut self, reason: CloseReason, connection: &mut Connection) {
        // Other members of its groups should not wait while the socket lingers.
        self.subscriptions = Subscriptions::default();
        if matches!(reason, CloseReason::Shutdown | CloseReason::Evicted(_)) {
            put_close(Code::Ok, "the broker is closing the connection", &mut connection.output);
        }
    }
}

impl Client {
    /// Stops at a query, and returns its frame.
    fn take_frames(
        &mut self,
        input: &mut &[u8],
        connection: &mut Connection,
    ) -> Result<Option<Vec<u8>>, Invalid> {
        while !connection.is_closed()
            && let Some((frame, rest)) = split_frame(input, frame_limit(connection))?
        {
            let command = Command::read(frame)?;
            let Connection { session, output, .. } = connection;
            if let (Command::Publish(_), Some(session)) = (&command, &mut *session)
                && session.must_wait_to_publish()
            {
                break;
            }
            *input = rest;
            match (command, session) {
                (Command::Publish(publish), Some(session)) => {
                    self.publishers.publish(publish, session, output)?;
                }
                (Command::Credit { subscription, credit }, Some(_)) => {
                    self.subscriptions.add_credit(subscription, credit, output);
                }
                (Command::StoreOffset { name, stream, offset }, Some(session)) => {
                    let stored =
                        session.open_stream(stream).and_then(|it| it.store_offset(name, offset));
                    if let Err(error) = stored {
                        connection.log_fault(format_args!("an offset was not stored: {error}"));
                    }
                }
                (Command::Updated { correlation, start }, Some(_)) => {
                    self.subscriptions.finish_update(correlation, start);
                }
                (Command::Query(..), _) => return Ok(Some(frame.to_vec())),
                (Command::Tune { heartbeat_seconds }, None) => {
                    Handshake::tune(heartbeat_seconds, connection);
                }
                (Command::Heartbeat, _) => {}
                _ => return Err(out_of_turn()),
            }
        }
        Ok(None)
    }

    async fn answer(
        &mut self,
        query: Query<'_>,
        reply: Reply,
        connection: &mut Connection,
    ) -> Result<(), Refusal> {
        match query {
            Query::PeerProperties => Handshake::introduce(reply, connection),
            Query::SaslHandshake => Handshake::offer_mechanisms(reply, connection),
            Query::SaslAuthenticate { mechanism, response } => {
                let outcome = self.handshake.log_in(mechanism, response, reply, connection).await;
                return outcome.inspect_err(|_| connection.close());
            }
            Query::Open { vhost } if connection.session.is_none() => {
                let outcome = self.handshake.open(vhost, reply, connection).await;
                return outcome.inspect_err(|_| connection.close());
            }
            Query::Close => {
                self.subscriptions = Subscriptions::default();
                reply.ok(connection.output.bytes());
                connection.close();
            }
            Query::CommandVersions { deliver_version } => {
                self.subscriptions.has_committed_chunks = deliver_version == 2;
                Handshake::list_commands(reply, &mut connection.output);
            }
            query => return self.answer_in_session(query, reply, connection).await,
        }
        Ok(())
    }

    async fn answer_in_session(
        &mut self,
        query: Query<'_>,
        reply: Reply,
        connection: &mut Connection,
    ) -> Result<(), Refusal> {
        let Some(session) = &mut connection.session else {
            close(out_of_turn(), connection);
            return Ok(());
        };
        match query {
            Query::DeclarePublisher { id, name, stream } => {
                self.publishers.declare(id, name, stream, session)?;
            }
            Query::DeletePublisher { id } => self.publishers.delete(id)?,
            Query::Subscribe(subscribe) => self.subscriptions.add(&subscribe, session)?,
            Query::Unsubscribe { id } => self.subscriptions.remove(id)?,
            query => return topology::answer(query, reply, connection).await,
        }
        reply.ok(connection.output.bytes());
        Ok(())
    }
}

/// `stream.frame_max` is what clients are asked to keep to. Some do not, and RabbitMQ lets them.
fn frame_limit(connection: &Connection) -> usize {
    let config = connection.broker.config();
    match connection.session {
        None => HANDSHAKE_FRAME_BYTES,
        Some(_) => {
            (config.max_message_size + FRAME_SLACK_BYTES).max(config.stream.frame_max as usize)
        }
    }
}

fn out_of_turn() -> Invalid {
    Invalid(Code::UnknownFrame, "a command came out of turn".into())
}

fn close(Invalid(code, cause): Invalid, connection: &mut Connection) {
    connection.log_fault(&cause);
    put_close(code, &cause, &mut connection.output);
    connection.close();
}

fn put_close(code: Code, reason: &str, output: &mut Output) {
    FrameWriter::new(output.bytes(), key::CLOSE).u32(1).code(code).text(reason);
}
