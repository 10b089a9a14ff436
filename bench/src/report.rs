//! Results as a Markdown table.

use std::fmt;

use crate::measure::{Figure, Reading};
use crate::workload::{Row, Target};

const NOTHING: &str = "–";

/// One broker's entry in a row.
#[derive(Clone, Copy)]
pub enum Outcome<'a> {
    Measured(&'a Reading),
    NotMeasured,
    Failed,
}

impl<'a> Outcome<'a> {
    fn reading(self) -> Option<&'a Reading> {
        match self {
            Self::Measured(reading) => Some(reading),
            Self::NotMeasured | Self::Failed => None,
        }
    }
}

/// The head of a table for one broker, or for a baseline and its challenger.
pub fn header(brokers: &[&str]) -> String {
    let verdict: &[&str] = if brokers.len() == 2 { &["Ratio", "Target", "Met"] } else { &[] };
    let titles = [&["Workload"], brokers, verdict, &["Generator CPU"]].concat();
    format!("| {} |\n|{}", titles.join(" | "), "---|".repeat(titles.len()))
}

pub fn row(row: &Row, outcomes: &[Outcome]) -> String {
    let mut cells = vec![row.title.to_owned()];
    cells.extend(outcomes.iter().map(Outcome::to_string));
    if let [baseline, challenger] = outcomes {
        let figure = |outcome: &Outcome| outcome.reading().map(|reading| reading.figure);
        cells.extend(verdict(row.target, figure(baseline), figure(challenger)));
    }
    let loads = outcomes.iter().map(|outcome| {
        let load = outcome.reading().and_then(|reading| reading.generator_load);
        or_nothing(load.map(|load| format!("{:.0}%", load * 100.0)))
    });
    cells.push(Vec::from_iter(loads).join(" / "));
    format!("| {} |", cells.join(" | "))
}

/// The cells for ratio, target and whether it is met.
fn verdict(target: Target, baseline: Option<Figure>, challenger: Option<Figure>) -> [String; 3] {
    let ratio = challenger.zip(baseline).map(|(ours, theirs)| ours.advantage_over(theirs));
    let (target, met) = match target {
        Target::Times(times) => (format!("{times}×"), ratio.map(|ratio| ratio >= times)),
        Target::AtMost(limit) => {
            (format!("≤ {limit}"), challenger.map(|figure| figure.value() <= limit.value()))
        }
    };
    let ratio = ratio.map(|ratio| format!("{}×", three_digits(ratio)));
    let met = met.map(|met| if met { "yes" } else { "**no**" }.to_owned());
    [or_nothing(ratio), target, or_nothing(met)]
}

fn or_nothing(cell: Option<String>) -> String {
    cell.unwrap_or_else(|| NOTHING.to_owned())
}

impl fmt::Display for Outcome<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Measured(Reading { figure, notes, .. }) if notes.is_empty() => figure.fmt(f),
            Self::Measured(Reading { figure, notes, .. }) => {
                write!(f, "{figure} ({})", notes.join(", "))
            }
            Self::NotMeasured => f.write_str(NOTHING),
            Self::Failed => f.write_str("**failed**"),
        }
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let value = self.value();
        match self {
            Self::PerCpuSecond(_) => write!(f, "{}/CPU-s", count(value)),
            Self::PerWallSecond(_) => write!(f, "{}/s", count(value)),
            Self::Time(_) => f.write_str(&scaled(value * 1e6, 1000.0, &[" µs", " ms", " s"])),
            Self::Bytes(_) => f.write_str(&scaled(value, 1024.0, &[" B", " KiB", " MiB", " GiB"])),
        }
    }
}

/// A count in short form, such as `2M`.
pub fn count(value: f64) -> String {
    scaled(value, 1000.0, &["", "k", "M"])
}

fn scaled(value: f64, step: f64, units: &[&str]) -> String {
    match units {
        [_, larger @ ..] if value >= step && !larger.is_empty() => {
            scaled(value / step, step, larger)
        }
        _ => three_digits(value) + units[0],
    }
}

fn three_digits(value: f64) -> String {
    let scale = match value {
        ..10.0 => 100.0,
        ..100.0 => 10.0,
        _ => 1.0,
    };
    ((value * scale).round() / scale).to_string()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn line(target: Target, baseline: Figure, challenger: Figure) -> String {
        let readings = [baseline, challenger].map(Reading::new);
        row(&Row { title: "T", target }, &readings.each_ref().map(Outcome::Measured))
    }

    #[test]
    fn a_rate_wins_by_being_higher() {
        let rates = (Figure::PerCpuSecond(81_000.0), Figure::PerCpuSecond(4_000_000.0));
        assert_eq!(
            line(Target::Times(50.0), rates.0, rates.1),
            "| T | 81k/CPU-s | 4M/CPU-s | 49.4× | 50× | **no** | – / – |"
        );
    }

    #[test]
    fn a_time_wins_by_being_lower() {
        let micros = |micros| Figure::Time(Duration::from_micros(micros));
        assert_eq!(
            line(Target::Times(3.0), micros(1200), micros(200)),
            "| T | 1.2 ms | 200 µs | 6× | 3× | yes | – / – |"
        );
    }

    #[test]
    fn a_limit_takes_no_account_of_the_baseline() {
        let mib = |mib: u64| Figure::Bytes(mib << 20);
        assert_eq!(
            line(Target::AtMost(mib(64)), mib(650), mib(65)),
            "| T | 650 MiB | 65 MiB | 10× | ≤ 64 MiB | **no** | – / – |"
        );
    }
}
