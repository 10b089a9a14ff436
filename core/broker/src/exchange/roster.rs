//! Bindings that can be picked by number.

use std::sync::Arc;

use foldhash::HashMap;

use super::Binding;

/// Each binding with what its router knows of it, in no particular order.
#[derive(Default)]
pub(super) struct Roster<T> {
    members: Vec<(Arc<Binding>, T)>,
    places: HashMap<Arc<Binding>, usize>,
}

impl<T> Roster<T> {
    pub(super) fn insert(&mut self, binding: &Arc<Binding>, detail: T) {
        self.places.insert(binding.clone(), self.members.len());
        self.members.push((binding.clone(), detail));
    }

    pub(super) fn remove(&mut self, binding: &Binding) {
        let Some(place) = self.places.remove(binding) else { return };
        self.members.swap_remove(place);
        if let Some((moved, _)) = self.members.get(place) {
            self.places.insert(moved.clone(), place);
        }
    }

    #[inline]
    pub(super) fn members(&self) -> &[(Arc<Binding>, T)] {
        &self.members
    }
}
