//! A connection's open channels.

use std::sync::Arc;

use foldhash::HashMap;
use slab::Slab;
use warren_broker::{ChannelId, ChannelPermit};

use crate::publish::Publisher;

pub(crate) struct Channel {
    /// What the client calls it.
    pub(crate) number: u16,
    /// What the session calls it.
    pub(crate) id: ChannelId,
    /// The server has closed it, and discards all until the client agrees.
    pub(crate) is_closing: bool,
    pub(crate) publisher: Publisher,
    /// For consumers that start from now on.
    pub(crate) prefetch: u16,
    /// An empty queue name stands for this.
    pub(crate) last_declared_queue: Option<Arc<str>>,
    _permit: ChannelPermit,
}

/// Clients pick any numbers, and the session wants small ones.
#[derive(Default)]
pub(crate) struct Channels {
    by_id: Slab<Channel>,
    ids: HashMap<u16, ChannelId>,
    /// Frames come in runs on one channel. Its number is zero if there is none.
    last_used: (u16, ChannelId),
}

impl Channels {
    pub(crate) fn len(&self) -> usize {
        self.by_id.len()
    }

    pub(crate) fn open(&mut self, number: u16, permit: ChannelPermit) -> ChannelId {
        let entry = self.by_id.vacant_entry();
        let id = entry.key() as ChannelId;
        self.ids.insert(number, id);
        entry.insert(Channel {
            number,
            id,
            is_closing: false,
            publisher: Publisher::default(),
            prefetch: 0,
            last_declared_queue: None,
            _permit: permit,
        });
        id
    }

    pub(crate) fn remove(&mut self, number: u16) {
        self.ids.remove(&number).map(|id| self.by_id.remove(id.into()));
        self.last_used.0 = 0;
    }

    #[inline]
    pub(crate) fn find(&mut self, number: u16) -> Option<&mut Channel> {
        if self.last_used.0 != number || number == 0 {
            self.last_used = (number, *self.ids.get(&number)?);
        }
        self.by_id.get_mut(self.last_used.1.into())
    }

    /// The session has events only for channels that are open.
    #[inline]
    pub(crate) fn by_id(&mut self, id: ChannelId) -> &mut Channel {
        &mut self.by_id[id.into()]
    }
}
