//! Sizes and durations. RabbitMQ has three sets of size units, which disagree on `MB` and `M`.

use crate::text;

/// Each unit's spellings, separated by spaces, and its size.
type Units = [(&'static str, u64)];

/// Most keys of `rabbitmq.conf`.
const CONF_UNITS: &Units = &[("KB KiB", 1 << 10), ("MB MiB", 1 << 20), ("GB GiB", 1 << 30)];

/// The keys of the memory and disk alarms.
const ALARM_UNITS: &Units = &[
    ("k kB", 10_u64.pow(3)),
    ("M MB", 10_u64.pow(6)),
    ("G GB", 10_u64.pow(9)),
    ("T TB", 10_u64.pow(12)),
    ("P PB", 10_u64.pow(15)),
    ("Ki KiB", 1 << 10),
    ("Mi MiB", 1 << 20),
    ("Gi GiB", 1 << 30),
    ("Ti TiB", 1 << 40),
    ("Pi PiB", 1 << 50),
];

/// The arguments of `rabbitmqctl`.
const CTL_UNITS: &Units = &[
    ("kB", 10_u64.pow(3)),
    ("MB", 10_u64.pow(6)),
    ("GB", 10_u64.pow(9)),
    ("TB", 10_u64.pow(12)),
    ("k kiB", 1 << 10),
    ("M MiB", 1 << 20),
    ("G GiB", 1 << 30),
    ("T TiB", 1 << 40),
];

const DAY_MILLIS: f64 = 86_400_000.0;

const TIME_UNITS: &[(&str, f64)] = &[
    ("ms", 1.0),
    ("s", 1000.0),
    ("m", 60_000.0),
    ("h", 3_600_000.0),
    ("d", DAY_MILLIS),
    ("w", 7.0 * DAY_MILLIS),
    ("f", 14.0 * DAY_MILLIS),
];

/// Reads a size as `rabbitmqctl` does: `kB`, `MB` and `GB` count in thousands, and `k`, `M`, `G`,
/// `kiB`, `MiB` and `GiB` in 1024s.
pub fn parse_bytes(text: &str) -> Result<u64, String> {
    bytes(text, CTL_UNITS).ok_or_else(|| {
        format!("{text:?} is not a size; expected a whole number of bytes, or as in 500MB or 2GiB")
    })
}

pub(crate) fn conf_bytes(text: &str) -> Option<u64> {
    bytes(text, CONF_UNITS)
}

pub(crate) fn alarm_bytes(text: &str) -> Option<u64> {
    bytes(text, ALARM_UNITS)
}

/// Reads a number of milliseconds, or a sum of terms such as `1h30m` or `0.5s`.
pub(crate) fn millis(text: &str) -> Option<u64> {
    if let Ok(millis) = text.parse() {
        return Some(millis);
    }
    let counts = text.split(char::is_alphabetic).filter(|count| !count.is_empty());
    let mut units = text.split(|c: char| !c.is_alphabetic()).filter(|unit| !unit.is_empty());
    let mut total = 0.0;
    for count in counts {
        let count = count.trim().parse().ok().filter(|count: &f64| *count >= 0.0)?;
        total += count * text::choose(units.next()?, TIME_UNITS).ok()?;
    }
    let is_whole = text.starts_with(|c: char| c.is_ascii_digit()) && total < u64::MAX as f64;
    is_whole.then(|| total.round() as u64)
}

fn bytes(text: &str, units: &Units) -> Option<u64> {
    let (count, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let is_unit = |names: &str| names.split(' ').any(|name| name.eq_ignore_ascii_case(unit));
    let size = if unit.is_empty() { 1 } else { units.iter().find(|(names, _)| is_unit(names))?.1 };
    count.trim_end().parse::<u64>().ok()?.checked_mul(size)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_set_of_units_counts_as_it_does_in_rabbitmq() {
        let read = |text| (conf_bytes(text), alarm_bytes(text), parse_bytes(text).ok());
        assert_eq!(read("1MB"), (Some(1 << 20), Some(1_000_000), Some(1_000_000)));
        assert_eq!(read("1M"), (None, Some(1_000_000), Some(1 << 20)));
        assert_eq!(read("1MiB"), (Some(1 << 20), Some(1 << 20), Some(1 << 20)));
        for text in ["", "GB", "-1", "1.5GB", "1XB", "99999999999999999GB"] {
            assert_eq!(read(text), (None, None, None), "{text}");
        }
    }

    #[test]
    fn a_duration_is_milliseconds_or_a_sum_of_terms() {
        assert_eq!(["250", "1h30m", "0.5s"].map(millis), [250, 5_400_000, 500].map(Some));
        for text in ["", "h", "h1", "1h30", "-1s", "1s-1s", "1y", "99999999999999999999w"] {
            assert_eq!(millis(text), None, "{text}");
        }
    }
}
