//! Publishers, their frames of messages, and the confirm of each frame.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::task::Waker;

use warren_broker::stream::{Publisher, Watch};
use warren_broker::{Confirm, Session, Token};
use warren_net::Output;

use crate::codec::{Code, FrameWriter, Invalid, Publish, Published, Refusal, key};

type Ids = Vec<[u8; 8]>;

#[derive(Default)]
pub(crate) struct Publishers {
    by_id: BTreeMap<u8, (Publisher, Watch)>,
    /// Each frame that waits for the disk, oldest first. Nobody is told if its publisher is gone.
    unconfirmed: VecDeque<Option<(u8, Ids)>>,
    frames: u64,
}

impl Publishers {
    pub(crate) fn declare(
        &mut self,
        id: u8,
        name: &str,
        stream: &str,
        session: &mut Session,
    ) -> Result<(), Refusal> {
        let publisher = session.open_publisher(stream, name)?;
        let is_namesake =
            |(it, _): &(Publisher, _)| it.name() == Some(name) && **it.stream() == *stream;
        if self.by_id.contains_key(&id) || self.by_id.values().any(is_namesake) {
            let cause = Some(format!("publisher {id}, or one named '{name}', exists already"));
            return Err(Refusal { code: Code::PreconditionFailed, cause });
        }
        let watch = publisher.watch();
        self.by_id.insert(id, (publisher, watch));
        Ok(())
    }

    pub(crate) fn delete(&mut self, id: u8) -> Result<(), Code> {
        self.by_id.remove(&id).ok_or(Code::NoSuchPublisher)?;
        for frame in &mut self.unconfirmed {
            frame.take_if(|(publisher, _)| *publisher == id);
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn publish(
        &mut self,
        publish: Publish<'_>,
        session: &mut Session,
        output: &mut Output,
    ) -> Result<(), Invalid> {
        let (mut ids, mut largest) = (Ids::new(), 0);
        publish.for_each(|Published { id, entry, .. }| {
            ids.push(id.to_be_bytes());
            largest = entry.payload().len().max(largest);
        })?;
        match self.append(publish, largest, session) {
            Ok(()) => self.unconfirmed.push_back(Some((publish.publisher, ids))),
            Err(Refusal { code, .. }) => put_error(publish.publisher, &ids, code, output),
        }
        Ok(())
    }

    pub(crate) fn confirm(&mut self, confirm: &Confirm, output: &mut Output) {
        let count = (confirm.seqs.end - confirm.seqs.start) as usize;
        for (publisher, ids) in self.unconfirmed.drain(..count).flatten() {
            if confirm.accepted {
                let mut frame = FrameWriter::new(output.bytes(), key::PUBLISH_CONFIRM);
                frame.u8(publisher).u32(ids.len() as u32).bytes(ids.as_flattened());
            } else {
                put_error(publisher, &ids, Code::InternalError, output);
            }
        }
    }

    /// Ends the publishers whose streams are gone, and adds those to `lost`.
    pub(crate) fn drop_deleted(&mut self, waker: &Waker, lost: &mut Vec<Arc<str>>) {
        let mut ids = Vec::new();
        for (id, (publisher, watch)) in &mut self.by_id {
            if watch.poll_deleted(waker).is_ready() {
                ids.push(*id);
                lost.push(publisher.stream().clone());
            }
        }
        ids.into_iter().for_each(|id| self.delete(id).unwrap_or_default());
    }

    #[inline]
    fn append(
        &mut self,
        publish: Publish<'_>,
        largest: usize,
        session: &mut Session,
    ) -> Result<(), Refusal> {
        let (publisher, _) = self.by_id.get_mut(&publish.publisher).ok_or(Code::NoSuchPublisher)?;
        session.check_message_size(largest as u64)?;
        let token = Token { channel: 0, seq: self.frames };
        session.append(publisher, token, publish.messages.len(), |appender| {
            // The frame has been read once, and is whole.
            publish.for_each(|it| appender.push(it.id, it.entry, it.filter_value)).ok();
        })?;
        self.frames += 1;
        Ok(())
    }
}

fn put_error(publisher: u8, ids: &[[u8; 8]], code: Code, output: &mut Output) {
    let mut frame = FrameWriter::new(output.bytes(), key::PUBLISH_ERROR);
    frame.u8(publisher).list(ids, |frame, id| frame.bytes(id).code(code));
}
