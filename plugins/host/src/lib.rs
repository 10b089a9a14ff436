//! The plugin registry.
