//! One `key = value`, and the types that its value can be read as.

use std::fmt::Display;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::str::FromStr;

use crate::error::{Line, Result};
use crate::{ConfigError, ListenAddress, text, units};

/// One `key = value`. Messages name its line and key and never its value, so none leaks a secret.
#[derive(Clone)]
pub(crate) struct Setting {
    /// As written: `\.` is a dot within a segment.
    pub key: String,
    pub value: String,
    pub line: Line,
}

impl Setting {
    pub fn error(&self, problem: impl Display) -> ConfigError {
        ConfigError::new(format_args!("{}: {}", self.line, self.key), problem)
    }

    /// A warning, in the same form as an error.
    pub fn remark(&self, remark: impl Display) -> String {
        self.error(remark).to_string()
    }

    pub fn segments(&self) -> Vec<String> {
        // A key holds no NUL, so one can stand in for each escaped dot.
        let key = self.key.replace("\\.", "\0");
        key.split('.').map(|segment| segment.replace('\0', ".")).collect()
    }

    pub fn is_secret(&self) -> bool {
        self.key.contains("pass") && self.key != "password_hashing_module"
    }

    pub fn is(&self, word: &str) -> bool {
        self.value.eq_ignore_ascii_case(word)
    }

    /// Checks that the value is `none`, the only one that the parent key of a list may have.
    pub fn none(&self) -> Result<()> {
        if self.is("none") {
            return Ok(());
        }
        Err(self.error(format_args!("expected none; an entry is written {}.NAME = …", self.key)))
    }

    pub fn name(&self) -> Result<String> {
        text::name(&self.value).map_err(|problem| self.error(problem))
    }

    pub fn password(&self) -> Result<String> {
        if self.value.starts_with("encrypted:") {
            return Err(self.error("warren cannot decrypt values; use $(VARIABLE)"));
        }
        Ok(self.value.clone())
    }

    pub fn boolean(&self) -> Result<bool> {
        text::boolean(&self.value).map_err(|problem| self.error(problem))
    }

    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T> {
        text::choose(&self.value, choices).map_err(|problem| self.error(problem))
    }

    pub fn regex(&self) -> Result<String> {
        text::regex(&self.value).map_err(|problem| self.error(problem))
    }

    pub fn parsed<T: FromStr<Err = String>>(&self) -> Result<T> {
        self.value.parse().map_err(|problem| self.error(problem))
    }

    pub fn integer<T: FromStr + PartialOrd + Display>(
        &self,
        range: RangeInclusive<T>,
    ) -> Result<T> {
        self.within(self.value.parse().ok(), range, "a whole number")
    }

    pub fn size<T>(&self, range: RangeInclusive<T>) -> Result<T>
    where
        T: TryFrom<u64> + PartialOrd + Display,
    {
        let bytes = units::conf_bytes(&self.value).and_then(|bytes| bytes.try_into().ok());
        self.within(bytes, range, "a size in bytes (or KB, MB, GB)")
    }

    /// A whole number from `least` up, or `infinity` for none.
    pub fn limit(&self, least: u64) -> Result<Option<u64>> {
        if self.is("infinity") {
            return Ok(None);
        }
        let range = least..=i64::MAX as u64;
        self.within(self.value.parse().ok(), range, "infinity, or a whole number").map(Some)
    }

    /// A size in the units of the memory and disk keys.
    pub fn alarm_size(&self, least: u64) -> Result<u64> {
        let kind = "a size in bytes (or whole MB, MiB, GB, GiB)";
        self.within(units::alarm_bytes(&self.value), least..=u64::MAX, kind)
    }

    pub fn share(&self) -> Result<f64> {
        let share = self.value.parse().ok().filter(|share| (0.0..f64::INFINITY).contains(share));
        share.ok_or_else(|| self.error("expected a number such as 0.6"))
    }

    pub fn millis(&self, range: RangeInclusive<u64>) -> Result<u64> {
        self.within(units::millis(&self.value), range, "a time in milliseconds (or s, m, h, d, w)")
    }

    pub fn ip(&self) -> Result<IpAddr> {
        self.value.parse().map_err(|_| self.error("expected an IP address, such as 127.0.0.1"))
    }

    pub fn listen_address(&self) -> Result<ListenAddress> {
        parse_listen_address(&self.value).ok_or_else(|| {
            self.error(
                "expected a port up to 65535, or an IP address and port as in 127.0.0.1:5672",
            )
        })
    }

    fn within<T: PartialOrd + Display>(
        &self,
        number: Option<T>,
        range: RangeInclusive<T>,
        kind: &str,
    ) -> Result<T> {
        number.filter(|number| range.contains(number)).ok_or_else(|| {
            self.error(format_args!("expected {kind} from {} to {}", range.start(), range.end()))
        })
    }
}

/// RabbitMQ writes IPv6 without brackets, as in `::1:5672`. Both forms are read.
fn parse_listen_address(text: &str) -> Option<ListenAddress> {
    let (ip, port) = match text.rsplit_once(':') {
        Some((ip, port)) => (Some(ip.trim_matches(['[', ']']).parse().ok()?), port),
        None => (None, text),
    };
    Some(ListenAddress { ip, port: port.parse().ok()? })
}
