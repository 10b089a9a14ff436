//! Commands on residences, and on the other state that devices leave in a vhost.

use std::sync::Arc;

use super::{Change, Command, FactKey};
use crate::queue::DeleteIf;
use crate::residence::Residence;
use crate::retained::Retained;
use crate::vhost::Vhost;
use crate::{ErrorKind, Result, Share};

impl Change<'_> {
    pub(super) fn open_retained(&mut self, vhost: &Vhost, incarnation: Option<u64>) -> Result<()> {
        if vhost.retained.get().is_none() {
            let stored = self.take_remnants(incarnation);
            let command =
                Command::OpenRetained { vhost: vhost.name.clone(), incarnation: Some(stored.0) };
            self.put(&FactKey::Retained { vhost: &vhost.name }, &command);
            let retained = Retained::open(self.broker.services.clone(), stored)?;
            vhost.retained.get_or_init(|| retained.into());
        }
        Ok(())
    }

    pub(super) fn open_residence(
        &mut self,
        vhost: &Vhost,
        name: Arc<str>,
        incarnation: Option<u64>,
    ) {
        let stored = self.take_remnants(incarnation);
        let incarnation = Some(stored.0);
        let command =
            Command::OpenResidence { vhost: vhost.name.clone(), name: name.clone(), incarnation };
        self.put(&FactKey::Residence { vhost: &vhost.name, name: &name }, &command);
        let residence =
            Residence::open(&self.broker.services, vhost.name.clone(), name.clone(), stored);
        vhost.residences.lock().by_name.insert(name, residence);
    }

    /// The name is freed last, so that whoever finds it free finds its queues gone.
    pub(super) fn end_residence(
        &mut self,
        vhost: &Vhost,
        name: &str,
        incarnation: u64,
    ) -> Result<()> {
        if let Some(residence) =
            vhost.find_residence(name).filter(|it| it.journal.owner == incarnation)
        {
            self.remove(&FactKey::Residence { vhost: &vhost.name, name });
            residence.destroy(&self.broker.services);
            let shares = std::mem::take(&mut *residence.shares.lock());
            shares.iter().try_for_each(|share| self.drop_share(vhost, name, &share.queue))?;
            vhost.residences.lock().by_name.remove(name);
        }
        Ok(())
    }

    pub(super) fn take_share(&mut self, vhost: &Vhost, name: Arc<str>, share: Share) -> Result<()> {
        let residence = residence(vhost, &name)?;
        let mut shares = residence.shares.lock();
        if shares.extract_if(.., |it| it.queue == share.queue).count() == 0 {
            *vhost.residences.lock().sharers.entry(share.queue.clone()).or_default() += 1;
        }
        shares.reserve_exact(1);
        shares.push(share.clone());
        let key = FactKey::Share { vhost: &vhost.name, name: &residence.name, queue: &share.queue };
        self.put(
            &key,
            &Command::TakeShare { vhost: vhost.name.clone(), name, share: share.clone() },
        );
        Ok(())
    }

    pub(super) fn give_up_share(&mut self, vhost: &Vhost, name: &str, queue: &str) -> Result<()> {
        let given_up =
            residence(vhost, name)?.shares.lock().extract_if(.., |it| *it.queue == *queue).count();
        if given_up == 0 { Ok(()) } else { self.drop_share(vhost, name, queue) }
    }

    fn drop_share(&mut self, vhost: &Vhost, name: &str, queue: &str) -> Result<()> {
        self.remove(&FactKey::Share { vhost: &vhost.name, name, queue });
        let mut residences = vhost.residences.lock();
        if let Some(count @ 2..) = residences.sharers.get_mut(queue) {
            *count -= 1;
            return Ok(());
        }
        residences.sharers.remove(queue);
        drop(residences);
        self.delete_queue(vhost, queue, None, None, DeleteIf::default()).map(drop)
    }
}

fn residence(vhost: &Vhost, name: &str) -> Result<Arc<Residence>> {
    vhost
        .find_residence(name)
        .ok_or_else(|| ErrorKind::NotFound.because(format!("'{name}' has no residence")))
}
