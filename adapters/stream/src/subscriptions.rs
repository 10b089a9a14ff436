//! Subscriptions: their credit, their chunks, and the turns of single active consumers.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Poll, Waker};

use warren_broker::Session;
use warren_broker::stream::{Ended, Member, Reader, Selector, Start, StreamHandle, Watch};
use warren_net::Output;

use crate::codec::{Code, FrameWriter, Refusal, Subscribe, key};

#[derive(Default)]
pub(crate) struct Subscriptions {
    /// The first is the next to be sent a chunk.
    turns: VecDeque<Subscription>,
    /// Whether the client takes the second version of a delivery.
    pub(crate) has_committed_chunks: bool,
    updates_sent: u32,
}

struct Subscription {
    id: u8,
    name: Arc<str>,
    stream: StreamHandle,
    watch: Watch,
    start: Start,
    selector: Selector,
    credit: u32,
    /// Absent while a single active consumer waits for its turn.
    reader: Option<Reader>,
    member: Option<Member>,
    /// The consumer update that the client has yet to answer, and whether it says "active".
    update: Option<(u32, bool)>,
}

impl Subscriptions {
    pub(crate) fn add(
        &mut self,
        asked: &Subscribe<'_>,
        session: &mut Session,
    ) -> Result<(), Refusal> {
        let Subscribe { id, start, credit, ref properties, .. } = *asked;
        let stream = session.open_stream(asked.stream)?;
        if self.find(id).is_some() {
            return Err(Code::SubscriptionExists.into());
        }
        let property =
            |name| properties.iter().find(|(key, _)| *key == name).map(|(_, value)| *value);
        let member = if property("single-active-consumer") == Some("true") {
            let partitions =
                property("super-stream").and_then(|name| session.partitions(name).ok());
            let partition = partitions.iter().flatten().position(|name| **name == *asked.stream);
            Some(stream.join(property("name").unwrap_or_default(), partition)?)
        } else {
            None
        };
        let values = properties.iter().filter(|(key, _)| key.starts_with("filter."));
        let values = values.map(|(_, value)| value.as_bytes());
        let selector = Selector::new(values, property("match-unfiltered") == Some("true"));
        self.turns.push_back(Subscription {
            id,
            name: asked.stream.into(),
            watch: stream.watch(),
            reader: member.is_none().then(|| stream.read(start, selector.clone())),
            credit: credit.into(),
            update: None,
            stream,
            start,
            selector,
            member,
        });
        Ok(())
    }

    pub(crate) fn remove(&mut self, id: u8) -> Result<(), Code> {
        let at = self.turns.iter().position(|it| it.id == id);
        at.map(|at| drop(self.turns.remove(at))).ok_or(Code::NoSuchSubscription)
    }

    pub(crate) fn add_credit(&mut self, id: u8, credit: u16, output: &mut Output) {
        if let Some(subscription) = self.find(id) {
            subscription.credit = subscription.credit.saturating_add(credit.into());
        } else {
            let mut frame = FrameWriter::new(output.bytes(), key::CREDIT | key::RESPONSE);
            frame.code(Code::NoSuchSubscription).u8(id);
        }
    }

    /// The client says where to start, or that it has made way.
    pub(crate) fn finish_update(&mut self, correlation: u32, start: Option<Start>) {
        for it in &mut self.turns {
            match it.update.take_if(|(awaited, _)| *awaited == correlation) {
                Some((_, true)) => {
                    it.reader =
                        Some(it.stream.read(start.unwrap_or(it.start), it.selector.clone()));
                }
                Some((_, false)) => it.member.iter_mut().for_each(Member::step_down),
                None => {}
            }
        }
    }

    pub(crate) fn oldest_update(&self) -> Option<u32> {
        self.turns.iter().filter_map(|it| Some(it.update?.0)).min()
    }

    /// Sends updates, and chunks in turns, and tells whether some may have had to wait for room.
    /// Adds the streams of subscriptions that have ended to `lost`.
    pub(crate) fn produce(
        &mut self,
        waker: &Waker,
        up_to_bytes: usize,
        output: &mut Output,
        lost: &mut Vec<Arc<str>>,
    ) -> bool {
        let mut idle = 0;
        while idle < self.turns.len() && output.len() < up_to_bytes {
            let subscription = &mut self.turns[0];
            subscription.send_update(waker, &mut self.updates_sent, output);
            match subscription.send_chunk(waker, self.has_committed_chunks, output) {
                Ok(has_sent) => {
                    idle = if has_sent { 0 } else { idle + 1 };
                    self.turns.rotate_left(1);
                }
                Err(Ended) => lost.extend(self.turns.pop_front().map(|it| it.name)),
            }
        }
        idle < self.turns.len()
    }

    fn find(&mut self, id: u8) -> Option<&mut Subscription> {
        self.turns.iter_mut().find(|it| it.id == id)
    }
}

impl Subscription {
    fn send_update(&mut self, waker: &Waker, updates_sent: &mut u32, output: &mut Output) {
        if self.update.is_none()
            && let Some(is_active) = self.member.as_mut().and_then(|it| it.poll_change(waker))
        {
            *updates_sent = updates_sent.wrapping_add(1);
            (self.update, self.reader) = (Some((*updates_sent, is_active)), None);
            let mut frame = FrameWriter::new(output.bytes(), key::CONSUMER_UPDATE);
            frame.u32(*updates_sent).u8(self.id).u8(is_active.into());
        }
    }

    fn send_chunk(
        &mut self,
        waker: &Waker,
        with_committed: bool,
        output: &mut Output,
    ) -> Result<bool, Ended> {
        if self.watch.poll_deleted(waker).is_ready() {
            return Err(Ended);
        }
        let Some(reader) = self.reader.as_mut().filter(|_| self.credit > 0) else {
            return Ok(false);
        };
        let Poll::Ready(chunk) = reader.poll_chunk(waker)? else { return Ok(false) };
        self.credit -= 1;
        let mut frame =
            FrameWriter::versioned(output.bytes(), key::DELIVER, 1 + u16::from(with_committed));
        frame.u8(self.id);
        if with_committed {
            frame.u64(self.stream.extent().last_chunk.unwrap_or_default());
        }
        frame.bytes(chunk.wire_bytes());
        Ok(true)
    }
}
