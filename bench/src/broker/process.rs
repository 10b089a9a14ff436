//! The CPU time and memory of a process on this machine.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result};
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

#[derive(Clone, Copy)]
pub struct Process(pub Pid);

impl Process {
    pub fn this() -> Self {
        Self(Pid::this())
    }

    /// User and system time of all threads, living or not, from the scheduler's nanosecond count.
    pub fn cpu_time(self) -> Result<Duration> {
        let time = clock_getcpuclockid(self.0).and_then(|clock| clock.now());
        Ok(time.with_context(|| format!("cannot read the CPU time of process {}", self.0))?.into())
    }

    pub fn resident_bytes(self) -> Result<u64> {
        self.status_bytes("VmRSS:")
    }

    /// The most memory that has been resident since the process started.
    pub fn lifetime_peak_bytes(self) -> Result<u64> {
        self.status_bytes("VmHWM:")
    }

    /// Runs `work`, and also returns the most memory that was seen resident meanwhile.
    pub fn watch_memory<T>(self, work: impl FnOnce() -> Result<T>) -> Result<(T, u64)> {
        const INTERVAL: Duration = Duration::from_millis(10);
        let (working, work_ended) = mpsc::channel::<()>();
        let watcher = thread::spawn(move || {
            let mut peak = 0;
            while work_ended.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                peak = peak.max(self.resident_bytes()?);
            }
            anyhow::Ok(peak.max(self.resident_bytes()?))
        });
        let outcome = work();
        drop(working);
        let peak = watcher.join().expect("the watcher does not panic");
        Ok((outcome?, peak?))
    }

    /// Waits, though not for ever, until the process is close to idle. A broker goes on tidying up
    /// after its clients have left, and that work belongs to no measurement.
    pub fn wait_until_quiet(self) -> Result<()> {
        const INTERVAL: Duration = Duration::from_millis(100);
        const LIMIT: Duration = Duration::from_secs(60);
        let started = Instant::now();
        while started.elapsed() < LIMIT {
            let before = self.cpu_time()?;
            thread::sleep(INTERVAL);
            if self.cpu_time()? - before < INTERVAL / 20 {
                break;
            }
        }
        Ok(())
    }

    fn status_bytes(self, field: &str) -> Result<u64> {
        let path = format!("/proc/{}/status", self.0);
        let status = fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;
        let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
        let kib: u64 = value.with_context(|| format!("{path} has no {field}"))?.trim().parse()?;
        Ok(kib * 1024)
    }
}
