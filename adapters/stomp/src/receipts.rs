//! Receipts. Each waits for a confirm from the broker, so they go out in the order of their frames.

use std::collections::VecDeque;
use std::task::Waker;

use warren_broker::{ChannelId, Confirm, Refusal, Session, Token};
use warren_net::{Connection, Output};

use crate::codec::FrameWriter;
use crate::fault::Fault;

/// No subscription has this channel, so closing one discards no confirm.
pub(crate) const CHANNEL: ChannelId = 0;

/// Once the ids that wait take this much, the connection reads no more until they are out.
const MAX_WAITING_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Receipts {
    last_seq: u64,
    /// The number of each one's token, and the length of its id.
    waiting: VecDeque<(u64, usize)>,
    /// The ids, end to end.
    ids: Vec<u8>,
    /// The last token before this batch's first SEND that wanted no receipt.
    unreceipted_after: Option<u64>,
    /// Why a SEND that waits for its receipt will not get it.
    refusal: Option<Fault>,
}

impl Receipts {
    #[inline]
    pub(crate) fn next_token(&mut self) -> Token {
        self.last_seq += 1;
        Token { channel: CHANNEL, seq: self.last_seq }
    }

    /// Has a receipt sent when `token` is confirmed.
    #[inline]
    pub(crate) fn owe(&mut self, token: Token, id: &[u8]) {
        self.waiting.push_back((token.seq, id.len()));
        self.ids.extend_from_slice(id);
    }

    /// Has a receipt sent once all that the client has sent so far is safe.
    pub(crate) fn owe_when_stored(&mut self, id: &[u8], session: &mut Session) {
        let token = self.next_token();
        session.confirm_when_stored(token);
        self.owe(token, id);
    }

    #[inline]
    pub(crate) fn note_unreceipted_send(&mut self) {
        self.unreceipted_after.get_or_insert(self.last_seq);
    }

    /// Ends a batch, and fails if a queue has refused a SEND that wanted no receipt. Later frames
    /// then get none, since a client takes a receipt to vouch for all that went before.
    pub(crate) fn end_batch(&mut self, session: &mut Session) -> Result<(), Fault> {
        session.flush();
        let last_seq = self.unreceipted_after.take().unwrap_or(self.last_seq);
        let Some(Refusal { cause, has_token }) = session.take_refusal() else { return Ok(()) };
        self.refusal.get_or_insert_with(|| cause.clone().into());
        if has_token {
            return Ok(());
        }
        while let Some((_, len)) = self.waiting.pop_back_if(|(seq, _)| *seq > last_seq) {
            self.ids.truncate(self.ids.len() - len);
        }
        Err(cause.into())
    }

    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.ids.len() + self.waiting.len() * size_of::<(u64, usize)>() > MAX_WAITING_BYTES
    }

    /// Writes the receipts that `confirm` answers.
    pub(crate) fn release(&mut self, confirm: &Confirm, output: &mut Output) -> Result<(), Fault> {
        let mut ids = self.ids.as_slice();
        while let Some((_, len)) = self.waiting.pop_front_if(|(seq, _)| *seq < confirm.seqs.end) {
            let id;
            (id, ids) = ids.split_at(len);
            if !confirm.accepted {
                let fault = self.refusal.take().unwrap_or_else(|| {
                    Fault::fatal("internal_error", "The broker could not store a message")
                });
                let fault = fault.about("receipt-id", Some(id));
                *self = Self::default();
                return Err(fault);
            }
            FrameWriter::start(output, "RECEIPT").header("receipt-id", id).finish();
        }
        self.ids.drain(..self.ids.len() - ids.len());
        if self.waiting.is_empty() {
            // An idle connection holds no buffer.
            (self.waiting, self.ids) = Default::default();
        }
        Ok(())
    }

    /// Waits for every receipt that is owed, and writes it.
    pub(crate) async fn release_all(&mut self, connection: &mut Connection) -> Result<(), Fault> {
        let Connection { session: Some(session), output, .. } = connection else { return Ok(()) };
        session.await_confirms().await;
        while let Some(confirm) = session.poll_confirm(Waker::noop()) {
            self.release(&confirm, output)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_confirm_releases_its_receipts_and_a_refusal_names_the_first_it_fails() {
        let (mut receipts, mut output) = (Receipts::default(), Output::default());
        for id in ["a", "", "c:", "d"] {
            let token = receipts.next_token();
            receipts.owe(token, id.as_bytes());
        }
        let confirm = |seqs, accepted| Confirm { channel: CHANNEL, seqs, accepted };
        receipts.release(&confirm(1..3, true), &mut output).unwrap();
        assert_eq!(output.take(), b"RECEIPT\nreceipt-id:a\n\n\0\nRECEIPT\nreceipt-id:\n\n\0\n");

        receipts.release(&confirm(3..5, false), &mut output).unwrap_err().put(&mut output);
        let error = String::from_utf8(output.take()).unwrap();
        assert!(error.starts_with("ERROR\n") && error.contains("\nreceipt-id:c\\c\n"), "{error}");
    }
}
