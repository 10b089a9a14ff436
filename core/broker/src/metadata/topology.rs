//! Commands on exchanges and bindings.

use std::sync::Arc;

use super::{Change, Command, FactKey, check_name_length};
use crate::arguments::EXCHANGE;
use crate::error::Resource;
use crate::events::EVENT_EXCHANGE;
use crate::exchange::{self, Binding, Exchange, Keeper, Target};
use crate::routing::Stage;
use crate::session::SessionId;
use crate::vhost::Vhost;
use crate::{BindingSpec, Destination, ErrorKind, ExchangeSpec, Result};

impl Change<'_> {
    pub(super) fn declare_exchange(
        &mut self,
        vhost: &Vhost,
        spec: ExchangeSpec,
        mut incarnation: Option<u64>,
    ) -> Result<()> {
        check_name_length("exchange", &spec.name)?;
        if spec.durable {
            self.touch_durable();
        }
        if let Some(existing) = vhost.find_exchange(&spec.name) {
            // Definitions may have stored the event exchange while its plugin was off.
            return existing
                .check_equivalent(&vhost.name, &spec)
                .or_else(|error| if self.is_recovering() { Ok(()) } else { Err(error) });
        }
        if !self.is_recovering() {
            self.check_may_add_exchange(vhost, &spec)?;
        }
        let mut exchange = Exchange::new(&vhost.name, spec.clone())?;
        if Keeper::is_needed(&spec) {
            let (services, stored) =
                (self.broker.services.clone(), self.take_remnants(incarnation));
            incarnation = Some(stored.0);
            exchange.keeper =
                Some(Keeper::open(services, vhost.name.clone(), &spec, stored).into());
        }
        let policies = vhost.policies_for(EXCHANGE, &spec.name);
        exchange.configure(&policies);
        if spec.durable {
            let command = Command::DeclareExchange {
                vhost: vhost.name.clone(),
                spec: spec.clone(),
                incarnation,
            };
            self.put(&FactKey::Exchange { vhost: &vhost.name, name: &spec.name }, &command);
        }
        vhost.exchanges.write().insert(spec.name.clone(), Arc::new(exchange));
        self.announce_exchange_created(vhost, &spec, &policies);
        Ok(())
    }

    fn check_may_add_exchange(&self, vhost: &Vhost, spec: &ExchangeSpec) -> Result<()> {
        let (config, it) = (&self.broker.config, Resource::exchange(&vhost.name, &spec.name));
        exchange::check_enabled(spec, config)
            .map_err(|text| ErrorKind::PreconditionFailed.because(text))?;
        let total = || self.broker.all_vhosts().iter().map(|it| it.exchanges.read().len()).sum();
        self.check_limit(config.limits.exchanges, total, |limit| {
            format!("cannot declare {it}: exchange limit of {limit} is reached")
        })
    }

    pub(super) fn delete_exchange(
        &mut self,
        vhost: &Vhost,
        name: &str,
        if_unused: bool,
    ) -> Result<()> {
        match vhost.find_exchange(name) {
            Some(exchange) if if_unused && exchange.has_bindings() => {
                let text = format!("{} in use", Resource::exchange(&vhost.name, name));
                return Err(ErrorKind::PreconditionFailed.because(text));
            }
            Some(exchange) => {
                let bindings = self.remove_exchange(vhost, &exchange);
                self.remove_bindings(vhost, bindings);
            }
            None => self.touch_durable(),
        }
        Ok(())
    }

    pub(super) fn bind(
        &mut self,
        vhost: &Vhost,
        spec: BindingSpec,
        by: Option<SessionId>,
    ) -> Result<()> {
        if self.is_recovering() && has_lost_event_exchange(vhost, &spec) {
            tracing::warn!(vhost = ?vhost.name, "{EVENT_EXCHANGE} is gone, and a binding with it");
            self.remove(&FactKey::Binding { vhost: &vhost.name, spec: &spec });
            return Ok(());
        }
        let binding = Arc::new(resolve(vhost, spec, by)?);
        if binding.is_stored() {
            self.touch_durable();
        }
        if binding.source.bind(&binding)? {
            binding.target.inbound().lock().insert(binding.clone());
            self.announce_binding("binding.created", vhost, &binding);
            self.broker.events.note_bindings(vhost, &binding.source);
            self.replay_history(vhost, &binding);
            if binding.is_stored() {
                let spec = binding.spec();
                let command =
                    Command::Bind { vhost: vhost.name.clone(), spec: spec.clone(), by: None };
                self.put(&FactKey::Binding { vhost: &vhost.name, spec: &spec }, &command);
            }
        }
        Ok(())
    }

    /// A binding that is restored has had its replay.
    fn replay_history(&self, vhost: &Vhost, binding: &Binding) {
        if let Some(history) = binding.source.history().filter(|_| !self.is_recovering()) {
            let now_ms = self.broker.now_ms();
            let messages = history.messages().into_iter().map(|it| it.restamped(now_ms));
            Stage::send(&self.broker.services, vhost, &binding.target, messages);
        }
    }

    /// As in RabbitMQ, it is no error if the binding or either of its ends is missing.
    pub(super) fn unbind(
        &mut self,
        vhost: &Vhost,
        spec: BindingSpec,
        by: Option<SessionId>,
    ) -> Result<()> {
        match resolve(vhost, spec, by) {
            Ok(binding) => self.remove_bindings(vhost, vec![Arc::new(binding)]),
            Err(error) if error.kind == ErrorKind::NotFound => self.touch_durable(),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Also removes the auto-delete exchanges that this leaves unbound, and so on up the chain.
    pub(super) fn remove_bindings(&mut self, vhost: &Vhost, mut bindings: Vec<Arc<Binding>>) {
        while let Some(binding) = bindings.pop() {
            let source = &binding.source;
            if binding.is_stored() {
                self.touch_durable();
            }
            if !source.unbind(&binding) {
                continue;
            }
            binding.target.inbound().lock().remove(&binding);
            self.broker.events.note_bindings(vhost, source);
            self.announce_binding("binding.deleted", vhost, &binding);
            if binding.is_stored() {
                self.remove(&FactKey::Binding { vhost: &vhost.name, spec: &binding.spec() });
            }
            if source.spec.auto_delete && !source.has_bindings() {
                bindings.extend(self.remove_exchange(vhost, source));
            }
        }
    }

    /// Returns the bindings from and to it, which the caller removes.
    fn remove_exchange(&mut self, vhost: &Vhost, exchange: &Exchange) -> Vec<Arc<Binding>> {
        let name = &exchange.spec.name;
        if vhost.exchanges.write().remove(name).is_some() {
            if exchange.spec.durable {
                self.remove(&FactKey::Exchange { vhost: &vhost.name, name });
            }
            self.announce("exchange.deleted", |it| it.object(&vhost.name, name));
        }
        exchange.keeper.iter().for_each(|keeper| keeper.destroy());
        let inbound = exchange.inbound.lock().to_vec();
        [inbound, exchange.bindings()].concat()
    }
}

/// Its plugin was switched off, or it was moved to another vhost, since the binding was stored.
fn has_lost_event_exchange(vhost: &Vhost, spec: &BindingSpec) -> bool {
    let leads_there =
        matches!(&spec.destination, Destination::Exchange(name) if &**name == EVENT_EXCHANGE);
    (leads_there || &*spec.source == EVENT_EXCHANGE)
        && vhost.find_exchange(EVENT_EXCHANGE).is_none()
}

fn resolve(vhost: &Vhost, spec: BindingSpec, by: Option<SessionId>) -> Result<Binding> {
    let BindingSpec { source, destination, key, levels, arguments } = spec;
    let source = vhost.exchange(&source)?;
    let target = match &destination {
        Destination::Exchange(name) => Target::Exchange(vhost.exchange(name)?),
        Destination::Queue(name) => {
            let queue = vhost.queue(name)?;
            by.map_or(Ok(()), |session| queue.check_usable_by(session))?;
            Target::Queue(queue)
        }
    };
    Ok(Binding { source, target, key, levels, arguments: arguments.sorted() })
}
