//! When the memory and disk alarms go off.

/// When the memory and disk alarms go off.
#[derive(Clone, Debug, PartialEq)]
pub struct Alarms {
    /// The most memory that the node may use.
    pub memory_watermark: Threshold,
    /// The least space that must be free for the data directory.
    pub disk_free_limit: Threshold,
    /// The machine's memory, if configured rather than detected.
    pub total_memory_bytes: Option<u64>,
}

/// An amount of memory or disk.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Threshold {
    /// So many bytes.
    Bytes(u64),
    /// This multiple of the machine's memory.
    ShareOfMemory(f64),
}

impl Default for Alarms {
    fn default() -> Self {
        Self {
            memory_watermark: Threshold::ShareOfMemory(0.6),
            disk_free_limit: Threshold::Bytes(50_000_000),
            total_memory_bytes: None,
        }
    }
}
