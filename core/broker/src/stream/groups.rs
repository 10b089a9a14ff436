//! Single active consumers: of the readers of a stream that share a name, one has the turn.

use std::sync::Arc;
use std::task::Waker;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::Stream;

#[derive(Default)]
pub(super) struct Groups(Mutex<HashMap<Arc<str>, Group>>);

#[derive(Default)]
struct Group {
    /// In the order in which they joined.
    members: Vec<(u64, Option<Waker>)>,
    last_key: u64,
    /// The stream's place in its super stream, which spreads the partitions over the members.
    partition: Option<usize>,
    holder: Option<u64>,
}

/// A place in a group, which dropping gives up.
pub struct Member {
    stream: Arc<Stream>,
    name: Arc<str>,
    key: u64,
    is_active: bool,
}

impl Member {
    /// `None` if the group's members take the stream for another partition, or for none.
    pub(super) fn join(stream: &Arc<Stream>, name: &str, partition: Option<usize>) -> Option<Self> {
        let (mut groups, name) = (stream.groups.0.lock(), Arc::<str>::from(name));
        let group = groups.entry(name.clone()).or_insert(Group { partition, ..Group::default() });
        if group.partition != partition {
            return None;
        }
        group.last_key += 1;
        group.members.push((group.last_key, None));
        group.wake();
        Some(Self { stream: stream.clone(), name, key: group.last_key, is_active: false })
    }

    /// Tells when it has become active, and when it must make way. The next member then waits for
    /// [`Self::step_down`], so that this one can store its offset first.
    pub fn poll_change(&mut self, waker: &Waker) -> Option<bool> {
        let mut groups = self.stream.groups.0.lock();
        let group = groups.get_mut(&self.name)?;
        let at = group.members.binary_search_by_key(&self.key, |(key, _)| *key).ok()?;
        group.members[at].1 = Some(waker.clone());
        let is_elected = at == group.elected();
        if self.is_active == is_elected || (is_elected && group.holder.is_some()) {
            return None;
        }
        (group.holder, self.is_active) = (Some(self.key), is_elected);
        Some(is_elected)
    }

    /// Passes the turn on, after being told to make way.
    pub fn step_down(&mut self) {
        let mut groups = self.stream.groups.0.lock();
        if let Some(group) = groups.get_mut(&self.name).filter(|_| !self.is_active) {
            group.release(self.key);
        }
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        let mut groups = self.stream.groups.0.lock();
        let Some(group) = groups.get_mut(&self.name) else { return };
        group.members.retain(|(key, _)| *key != self.key);
        if group.members.is_empty() {
            groups.remove(&self.name);
        } else {
            group.release(self.key);
        }
    }
}

impl Group {
    fn elected(&self) -> usize {
        self.partition.map_or(0, |partition| partition % self.members.len())
    }

    fn release(&mut self, key: u64) {
        self.holder.take_if(|holder| *holder == key);
        self.wake();
    }

    /// Only the holder and the elected member can have anything to do.
    fn wake(&self) {
        let elected = self.members[self.elected()].0;
        let concerned = self
            .members
            .iter()
            .filter(|(key, _)| [Some(elected), self.holder].contains(&Some(*key)));
        concerned.flat_map(|(_, waker)| waker).for_each(Waker::wake_by_ref);
    }
}
