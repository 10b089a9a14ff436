//! PEM files. rustls's own reader knows neither encrypted keys nor the headers that they may have.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

/// What stands between a `BEGIN` line and its `END`.
pub(super) struct Section {
    pub(super) label: String,
    /// The cipher and initialisation vector of a key in OpenSSL's traditional encryption.
    pub(super) dek_info: Option<String>,
    pub(super) der: Vec<u8>,
}

pub(super) fn sections(file: &[u8]) -> Result<Vec<Section>, String> {
    let text = String::from_utf8_lossy(file);
    text.split("-----BEGIN ")
        .skip(1)
        .map(|rest| section(rest).ok_or("is damaged PEM".into()))
        .collect()
}

fn section(text: &str) -> Option<Section> {
    let (label, rest) = text.split_once("-----")?;
    let lines = || rest.split("-----END ").next().into_iter().flat_map(str::lines).map(str::trim);
    let dek_info = lines().find_map(|line| Some(line.strip_prefix("DEK-Info:")?.trim().into()));
    let base64: String = lines().filter(|line| !line.contains(':')).collect();
    let der = BASE64_STANDARD.decode(base64).ok().filter(|_| rest.contains("-----END "))?;
    Some(Section { label: label.into(), dek_info, der })
}
