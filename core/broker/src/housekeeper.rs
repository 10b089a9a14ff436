//! The work that no client asks for: timers, dead letters, retention and alarms. One thread does it.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::Waker;
use std::thread;

use crate::Broker;
use crate::metadata::Command;
use crate::queue::{Chore, DeleteIf, Queue};
use crate::timers::Sleeper;

const ALARM_INTERVAL_MS: u64 = 250;
const SWEEP_INTERVAL_MS: u64 = 1_000;

impl Broker {
    /// Starts the thread that calls [`Self::keep_house`] until the broker closes.
    pub fn start_housekeeping(self: &Arc<Self>) -> io::Result<()> {
        let broker = self.clone();
        let thread = thread::Builder::new().name("housekeeper".into()).spawn(move || {
            let (mut checked_at_ms, mut swept_at_ms) = (broker.now_ms(), 0);
            while broker.services.timers.wait(broker.now_ms(), checked_at_ms + ALARM_INTERVAL_MS) {
                broker.keep_house();
                // The clock may also be set back.
                if broker.now_ms().abs_diff(checked_at_ms) >= ALARM_INTERVAL_MS {
                    checked_at_ms = broker.now_ms();
                    broker.check_alarms();
                }
                if checked_at_ms.abs_diff(swept_at_ms) >= SWEEP_INTERVAL_MS {
                    swept_at_ms = checked_at_ms;
                    broker.services.store.streams().sweep(swept_at_ms);
                }
            }
        })?;
        *self.housekeeper.lock() = Some(thread);
        Ok(())
    }

    /// Does one round of what is due, and tells whether anything was.
    pub fn keep_house(&self) -> bool {
        let due = self.services.timers.take_due(self.now_ms());
        for sleeper in &due {
            match sleeper {
                // A fault in one queue must not stop time for all the others.
                Sleeper::Queue(queue) => {
                    drop(catch_unwind(AssertUnwindSafe(|| self.look_after(queue))))
                }
                Sleeper::Session(inbox) => inbox.ring(),
                Sleeper::Residence(residence) => {
                    drop(catch_unwind(AssertUnwindSafe(|| self.visit_residence(residence))))
                }
            }
        }
        !due.is_empty()
    }

    pub(crate) fn look_after(&self, queue: &Arc<Queue>) {
        let (store, waker) = (&self.services.store, Waker::noop());
        let has_room = store.poll_log_has_room(waker).is_ready()
            && store.poll_spill_has_room(waker).is_ready();
        match queue.tick(has_room) {
            None => {}
            Some(Chore::Forward(outbound)) => self.forward(queue, outbound),
            Some(Chore::Delete) => {
                self.discard_queue(queue, DeleteIf { expired: true, ..DeleteIf::default() })
            }
            Some(Chore::Destroy) => {
                let _with_its_messages = store.atomically();
                self.submit([Command::ForgetRemains { incarnation: queue.incarnation() }]).ok();
                queue.destroy();
            }
        }
    }

    /// Deletes this incarnation of a queue on the broker's own behalf, unless it is in use again.
    pub(crate) fn discard_queue(&self, queue: &Queue, only_if: DeleteIf) {
        let (vhost, name, incarnation) =
            (queue.vhost.clone(), queue.spec.name.clone(), Some(queue.incarnation()));
        self.submit([Command::DeleteQueue { vhost, name, by: None, incarnation, only_if }]).ok();
    }
}
