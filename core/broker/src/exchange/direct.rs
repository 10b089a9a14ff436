//! The direct exchange: a binding matches if its key is the message's.

use std::sync::Arc;

use foldhash::HashMap;

use super::{Binding, BindingSet, LooksAt, Route, Router};

/// Bindings by a literal string.
#[derive(Default)]
pub(super) struct Literals(HashMap<Box<[u8]>, BindingSet>);

impl Literals {
    pub(super) fn insert(&mut self, literal: &[u8], binding: &Arc<Binding>) {
        self.0.entry(literal.into()).or_default().insert(binding.clone());
    }

    pub(super) fn remove(&mut self, literal: &[u8], binding: &Binding) {
        if let Some(bindings) = self.0.get_mut(literal) {
            bindings.remove(binding);
            if bindings.is_empty() {
                self.0.remove(literal);
            }
        }
    }

    #[inline]
    pub(super) fn for_each(&self, literal: &[u8], visit: impl FnMut(&Arc<Binding>)) {
        if let Some(bindings) = self.0.get(literal) {
            bindings.for_each(visit);
        }
    }
}

#[derive(Default)]
pub(super) struct Direct(Literals);

impl Router for Direct {
    fn bind(&mut self, binding: &Arc<Binding>) -> Result<(), String> {
        self.0.insert(&binding.key, binding);
        Ok(())
    }

    fn unbind(&mut self, binding: &Binding) {
        self.0.remove(&binding.key, binding);
    }

    fn route(&self, _: &BindingSet, route: &Route<'_>, visit: &mut dyn FnMut(&Binding)) {
        self.0.for_each(route.key, |binding| visit(binding));
    }

    fn looks_at(&self) -> LooksAt {
        LooksAt::Key
    }
}
