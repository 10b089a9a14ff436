//! What a broker costs before it has any clients.

use super::{Readings, Trial};
use crate::measure::{Figure, Reading};

pub fn idle_memory(trial: &mut Trial) -> Readings {
    let process = trial.node().process;
    process.wait_until_quiet()?;
    Ok(vec![Reading::new(Figure::Bytes(process.resident_bytes()?))])
}

pub fn start(trial: &mut Trial) -> Readings {
    Ok(Vec::from_iter(trial.node().start_time.map(|time| Reading::new(Figure::Time(time)))))
}
