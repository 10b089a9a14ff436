//! Where a client's deliveries come from. Each source has a channel of its own.

use std::sync::Arc;

use warren_broker::{ChannelId, Session};

use super::names;
use crate::codec::QoS;

/// Those of QoS 1 also serve QoS 2.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    Qos0,
    Qos1,
    GroupQos0,
    GroupQos1,
}

impl Source {
    /// The client's own two queues.
    pub(super) const OWN: [Self; 2] = [Self::Qos0, Self::Qos1];

    #[inline]
    pub(crate) fn of(channel: ChannelId) -> Self {
        [Self::Qos0, Self::Qos1, Self::GroupQos0, Self::GroupQos1][usize::from(channel) % 4]
    }

    #[inline]
    pub(crate) fn settles_itself(self) -> bool {
        matches!(self, Self::Qos0 | Self::GroupQos0)
    }

    pub(super) fn own(qos: QoS) -> Self {
        if qos == QoS::AtMostOnce { Self::Qos0 } else { Self::Qos1 }
    }

    pub(super) fn channel(self) -> ChannelId {
        self as ChannelId
    }

    #[inline]
    pub(super) fn is_own(self) -> bool {
        matches!(self, Self::Qos0 | Self::Qos1)
    }

    #[inline]
    pub(super) fn qos(self) -> QoS {
        if self.settles_itself() { QoS::AtMostOnce } else { QoS::AtLeastOnce }
    }

    /// The name of one of the client's own queues.
    pub(super) fn queue(self, session: &Session) -> Arc<str> {
        names::own_queue(session.claimed_name(), self.qos() as u8)
    }
}
