//! The shared log, queue segments and the metadata checkpoint.
