//! What a piece of work cost, and the figures that follow from that.

use std::ops::Add;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::broker::Process;

#[derive(Clone, Copy)]
pub struct Cost {
    wall: Duration,
    broker_cpu: Duration,
    generator_cpu: Duration,
}

impl Cost {
    /// Runs `work`, and returns its result with what it cost.
    pub fn of<T>(broker: Process, work: impl FnOnce() -> Result<T>) -> Result<(T, Self)> {
        let generator = Process::this();
        let (broker_before, generator_before) = (broker.cpu_time()?, generator.cpu_time()?);
        let started = Instant::now();
        let outcome = work()?;
        let cost = Self {
            wall: started.elapsed(),
            broker_cpu: broker.cpu_time()? - broker_before,
            generator_cpu: generator.cpu_time()? - generator_before,
        };
        ensure!(!cost.broker_cpu.is_zero(), "process {} did no work: is it the broker?", broker.0);
        Ok((outcome, cost))
    }

    /// The share of one core that the generator used.
    fn generator_load(&self) -> f64 {
        self.generator_cpu.div_duration_f64(self.wall)
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            wall: self.wall + other.wall,
            broker_cpu: self.broker_cpu + other.broker_cpu,
            generator_cpu: self.generator_cpu + other.generator_cpu,
        }
    }
}

/// A number with its unit.
#[derive(Clone, Copy)]
pub enum Figure {
    PerCpuSecond(f64),
    PerWallSecond(f64),
    Time(Duration),
    Bytes(u64),
}

impl Figure {
    pub fn value(self) -> f64 {
        match self {
            Self::PerCpuSecond(rate) | Self::PerWallSecond(rate) => rate,
            Self::Time(time) => time.as_secs_f64(),
            Self::Bytes(bytes) => bytes as f64,
        }
    }

    /// How many times better this is than `other`: faster, sooner or smaller.
    pub fn advantage_over(self, other: Self) -> f64 {
        match self {
            Self::PerCpuSecond(_) | Self::PerWallSecond(_) => self.value() / other.value(),
            Self::Time(_) | Self::Bytes(_) => other.value() / self.value(),
        }
    }
}

/// One result for one broker.
#[derive(Clone)]
pub struct Reading {
    /// What the target applies to.
    pub figure: Figure,
    /// What else a reader needs to make sense of it.
    pub notes: Vec<String>,
    pub generator_load: Option<f64>,
}

impl Reading {
    pub fn new(figure: Figure) -> Self {
        Self { figure, notes: Vec::new(), generator_load: None }
    }

    pub fn per_cpu_second(count: u64, cost: Cost) -> Self {
        let [per_cpu_second, per_wall_second] = rates(count, cost);
        Self::new(per_cpu_second).note(per_wall_second).costing(cost)
    }

    pub fn per_wall_second(count: u64, cost: Cost) -> Self {
        let [per_cpu_second, per_wall_second] = rates(count, cost);
        Self::new(per_wall_second).note(per_cpu_second).costing(cost)
    }

    pub fn note(mut self, note: impl ToString) -> Self {
        self.notes.push(note.to_string());
        self
    }

    pub fn costing(self, cost: Cost) -> Self {
        Self { generator_load: Some(cost.generator_load()), ..self }
    }

    /// The middle reading, or the lower of the middle two.
    pub fn median(mut readings: Vec<&Self>) -> Option<&Self> {
        readings.sort_by(|a, b| a.figure.value().total_cmp(&b.figure.value()));
        percentile(&readings, 50).copied()
    }
}

fn rates(count: u64, cost: Cost) -> [Figure; 2] {
    let per = |time: Duration| count as f64 / time.as_secs_f64();
    [Figure::PerCpuSecond(per(cost.broker_cpu)), Figure::PerWallSecond(per(cost.wall))]
}

/// The least of the `sorted` values that `percent` of them do not exceed.
pub fn percentile<T>(sorted: &[T], percent: usize) -> Option<&T> {
    sorted.get((sorted.len() * percent).div_ceil(100).checked_sub(1)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_take_the_nearest_rank() {
        assert_eq!(percentile(&Vec::from_iter(1..=200), 99), Some(&198));
        assert_eq!(percentile(&[1, 2, 3], 50), Some(&2));
        assert_eq!(percentile::<u8>(&[], 50), None);
    }
}
