//! The direct exchange: a binding matches if its key is the message's.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use warren_message::wire::same_bytes;

use super::{Binding, BindingSet, LooksAt, Route, Router};

/// Bindings by their keys. The table has no copy of a key: any binding of a set gives it.
#[derive(Default)]
pub(super) struct Literals {
    sets: HashTable<BindingSet>,
    hasher: RandomState,
}

#[inline]
fn key_of(set: &BindingSet) -> &[u8] {
    set.any().map_or(&[], |binding| &binding.key)
}

impl Literals {
    pub(super) fn insert(&mut self, binding: &Arc<Binding>) {
        let (key, hash) = (&*binding.key, |key: &[u8]| self.hasher.hash_one(key));
        let entry = self.sets.entry(hash(key), |set| key_of(set) == key, |set| hash(key_of(set)));
        entry.or_insert_with(BindingSet::default).get_mut().insert(binding.clone());
    }

    pub(super) fn remove(&mut self, binding: &Binding) {
        let key = &*binding.key;
        if let Ok(mut entry) =
            self.sets.find_entry(self.hasher.hash_one(key), |set| key_of(set) == key)
        {
            entry.get_mut().remove(binding);
            if entry.get().is_empty() {
                entry.remove();
            }
        }
    }

    #[inline]
    pub(super) fn for_each(&self, key: &[u8], visit: impl FnMut(&Arc<Binding>)) {
        let is_it = |set: &BindingSet| same_bytes(key_of(set), key);
        if let Some(bindings) = self.sets.find(self.hasher.hash_one(key), is_it) {
            bindings.for_each(visit);
        }
    }
}

#[derive(Default)]
pub(super) struct Direct(Literals);

impl Router for Direct {
    fn bind(&mut self, binding: &Arc<Binding>) -> Result<(), String> {
        self.0.insert(binding);
        Ok(())
    }

    fn unbind(&mut self, binding: &Binding) {
        self.0.remove(binding);
    }

    fn route(&self, _: &BindingSet, route: &Route<'_>, visit: &mut dyn FnMut(&Binding)) {
        self.0.for_each(route.key, |binding| visit(binding));
    }

    fn looks_at(&self) -> LooksAt {
        LooksAt::Key
    }
}
