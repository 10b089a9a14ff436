//! Bindings, and a set of them that is cheap when it holds one.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use warren_message::table::TableBuf;

use super::Exchange;
use crate::queue::Queue;

/// A binding as a client names it. All of it is the binding's identity.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BindingSpec {
    /// The exchange that messages come from.
    pub source: Arc<str>,
    /// Where they go.
    pub destination: Destination,
    /// The routing key or pattern.
    pub key: Box<[u8]>,
    /// The filter as levels, which is matched instead of `key` when a message has levels too. See
    /// [`warren_message::topic`].
    pub levels: Option<Box<[u8]>>,
    /// For exchange types that use them.
    pub arguments: TableBuf,
}

/// The name at the receiving end of a binding.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Destination {
    Queue(Arc<str>),
    Exchange(Arc<str>),
}

/// Its source and target both hold it, and it holds them: deleting either breaks the cycle.
pub(crate) struct Binding {
    pub(crate) source: Arc<Exchange>,
    pub(crate) target: Target,
    pub(crate) key: Box<[u8]>,
    pub(crate) levels: Option<Box<[u8]>>,
    /// Sorted by name.
    pub(crate) arguments: TableBuf,
}

#[derive(Clone)]
pub(crate) enum Target {
    Queue(Arc<Queue>),
    Exchange(Arc<Exchange>),
}

impl Binding {
    pub(crate) fn spec(&self) -> BindingSpec {
        BindingSpec {
            source: self.source.spec.name.clone(),
            destination: match &self.target {
                Target::Queue(queue) => Destination::Queue(queue.spec.name.clone()),
                Target::Exchange(exchange) => Destination::Exchange(exchange.spec.name.clone()),
            },
            key: self.key.clone(),
            levels: self.levels.clone(),
            arguments: self.arguments.clone(),
        }
    }

    pub(crate) fn is_stored(&self) -> bool {
        self.source.spec.durable
            && match &self.target {
                Target::Queue(queue) => queue.spec.is_stored(),
                Target::Exchange(exchange) => exchange.spec.durable,
            }
    }

    fn identity(&self) -> impl Hash + Eq {
        let target = match &self.target {
            Target::Queue(queue) => Arc::as_ptr(queue).addr(),
            Target::Exchange(exchange) => Arc::as_ptr(exchange).addr(),
        };
        (Arc::as_ptr(&self.source).addr(), target, &self.key, &self.levels, &self.arguments)
    }
}

impl Target {
    /// The reverse index: the bindings that lead here.
    pub(crate) fn inbound(&self) -> &parking_lot::Mutex<BindingSet> {
        match self {
            Self::Queue(queue) => &queue.inbound,
            Self::Exchange(exchange) => &exchange.inbound,
        }
    }
}

impl PartialEq for Binding {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Binding {}

impl Hash for Binding {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

/// Most keys and most queues have one binding, and a few have a hundred thousand.
#[derive(Default)]
pub(crate) enum BindingSet {
    #[default]
    Empty,
    One(Arc<Binding>),
    #[allow(clippy::box_collection, reason = "keeps the common cases at two words")]
    Many(Box<HashSet<Arc<Binding>>>),
}

impl BindingSet {
    pub(crate) fn is_empty(&self) -> bool {
        matches!(self, Self::Empty)
    }

    #[inline]
    pub(crate) fn any(&self) -> Option<&Arc<Binding>> {
        match self {
            Self::Empty => None,
            Self::One(only) => Some(only),
            Self::Many(all) => all.iter().next(),
        }
    }

    pub(crate) fn contains(&self, binding: &Binding) -> bool {
        match self {
            Self::Empty => false,
            Self::One(only) => **only == *binding,
            Self::Many(all) => all.contains(binding),
        }
    }

    /// Adds a binding that the set does not contain.
    pub(crate) fn insert(&mut self, binding: Arc<Binding>) {
        match self {
            Self::Empty => *self = Self::One(binding),
            Self::One(only) => {
                *self = Self::Many(Box::new(HashSet::from_iter([only.clone(), binding])))
            }
            Self::Many(all) => drop(all.insert(binding)),
        }
    }

    pub(crate) fn remove(&mut self, binding: &Binding) {
        match self {
            Self::One(only) if **only == *binding => *self = Self::Empty,
            Self::Many(all) => {
                all.remove(binding);
                if all.is_empty() {
                    *self = Self::Empty;
                } else if all.len() * 8 < all.capacity() {
                    // Routing walks the whole table, empty buckets included.
                    all.shrink_to_fit();
                }
            }
            _ => {}
        }
    }

    #[inline]
    pub(crate) fn for_each(&self, mut visit: impl FnMut(&Arc<Binding>)) {
        match self {
            Self::Empty => {}
            Self::One(only) => visit(only),
            Self::Many(all) => all.iter().for_each(visit),
        }
    }

    pub(crate) fn to_vec(&self) -> Vec<Arc<Binding>> {
        let mut all = Vec::new();
        self.for_each(|binding| all.push(binding.clone()));
        all
    }
}
