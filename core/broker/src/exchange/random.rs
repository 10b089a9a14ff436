//! The random exchanges: one binding matches, and each is as likely as any other.

use std::sync::Arc;

use rand::seq::IndexedRandom;
use warren_message::table::Value;

use super::roster::Roster;
use super::{Binding, BindingSet, LooksAt, Route, Router, Target};
use crate::QueueKind;

#[derive(Default)]
pub(super) struct Random {
    roster: Roster<()>,
    is_local: bool,
}

impl Random {
    /// Takes only queues that live on one node.
    pub(super) fn local() -> Self {
        Self { is_local: true, ..Self::default() }
    }
}

impl Router for Random {
    fn bind(&mut self, binding: &Arc<Binding>) -> Result<(), String> {
        if self.is_local {
            check_local(binding)?;
        }
        self.roster.insert(binding, ());
        Ok(())
    }

    fn unbind(&mut self, binding: &Binding) {
        self.roster.remove(binding);
    }

    fn route(&self, _: &BindingSet, _: &Route<'_>, visit: &mut dyn FnMut(&Binding)) {
        if let Some((binding, ())) = self.roster.members().choose(&mut rand::rng()) {
            visit(binding);
        }
    }

    fn looks_at(&self) -> LooksAt {
        LooksAt::Message
    }
}

fn check_local(binding: &Binding) -> Result<(), String> {
    Err(match &binding.target {
        _ if !binding.key.is_empty() => {
            format!("Non empty binding '{}' key not permitted", Value::Text(&binding.key))
        }
        Target::Queue(queue) if queue.spec.kind == QueueKind::Classic => return Ok(()),
        Target::Queue(queue) => {
            format!("Queue type {} not valid for this exchange type", queue.spec.kind.module())
        }
        Target::Exchange(_) => "Destination not found".into(),
    })
}
