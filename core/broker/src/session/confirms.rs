//! Confirms, released in the order of their publishes once the log has their messages.

use std::collections::VecDeque;
use std::ops::Range;
use std::task::{Poll, Waker};

use warren_store::Position;

use super::{ChannelId, Session};

/// Names a publish that wants a confirm. Consecutive numbers are confirmed as one range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Token {
    /// Closing it discards the confirm.
    pub channel: ChannelId,
    /// The publisher's own count.
    pub seq: u64,
}

/// The answer to consecutive publishes of one channel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Confirm {
    /// As in the tokens.
    pub channel: ChannelId,
    /// As in the tokens.
    pub seqs: Range<u64>,
    /// Whether the broker has taken responsibility for them.
    pub accepted: bool,
}

impl Confirm {
    /// Grows to include `next`, if that follows on with the same answer.
    #[inline]
    pub(crate) fn absorb(&mut self, next: &Self) -> bool {
        let follows = (self.channel, self.seqs.end, self.accepted)
            == (next.channel, next.seqs.start, next.accepted);
        if follows {
            self.seqs.end = next.seqs.end;
        }
        follows
    }

    /// Splits it around those of the ascending tokens that it covers.
    pub(crate) fn refusing(self, refused: &[Token]) -> Vec<Self> {
        let (channel, mut parts) = (self.channel, Vec::<Self>::new());
        for token in self.seqs.map(|seq| Token { channel, seq }) {
            let next = Self { accepted: refused.binary_search(&token).is_err(), ..token.into() };
            if !parts.last_mut().is_some_and(|last| last.absorb(&next)) {
                parts.push(next);
            }
        }
        parts
    }
}

impl From<Token> for Confirm {
    #[inline]
    fn from(Token { channel, seq }: Token) -> Self {
        Self { channel, seqs: seq..seq + 1, accepted: true }
    }
}

#[derive(Default)]
pub(super) struct Confirms {
    waiting: VecDeque<(Position, Confirm)>,
    /// Where this session's last durable message was logged.
    pub(super) logged_at: Position,
}

impl Confirms {
    pub(super) fn push(&mut self, position: Position, confirm: Confirm) {
        let last = self.waiting.back_mut().filter(|(at, _)| position <= *at);
        if !last.is_some_and(|(_, last)| last.absorb(&confirm)) {
            self.waiting.push_back((position, confirm));
        }
    }

    pub(super) fn discard(&mut self, channel: ChannelId) {
        self.waiting.retain(|(_, confirm)| confirm.channel != channel);
    }
}

impl Session {
    /// Confirms `token` once all that this session has published so far is on disk.
    pub fn confirm_when_stored(&mut self, token: Token) {
        self.flush_publishes();
        self.confirms.push(self.confirms.logged_at, token.into());
    }

    /// The next confirm. If none is ready yet, `waker` is woken when one is.
    #[inline]
    pub fn poll_confirm(&mut self, waker: &Waker) -> Option<Confirm> {
        let (store, waiting) = (&self.broker.services.store, &mut self.confirms.waiting);
        let Poll::Ready(committed) = store.poll_committed(waiting.front()?.0, waker) else {
            return None;
        };
        let (_, mut confirm) = waiting.pop_front()?;
        confirm.accepted &= committed.is_ok();
        while waiting
            .front()
            .is_some_and(|(at, next)| store.is_committed(*at) && confirm.absorb(next))
        {
            waiting.pop_front();
        }
        if waiting.is_empty() {
            *waiting = VecDeque::new();
        }
        Some(confirm)
    }

    /// Waits until [`Self::poll_confirm`] can give every outstanding confirm.
    pub async fn await_confirms(&mut self) {
        self.flush();
        if let Some(last) = self.confirms.waiting.iter().map(|(position, _)| *position).max() {
            // A failure shows in the confirms.
            self.broker.services.store.committed(last).await.ok();
        }
    }
}
