//! Listeners, transports and the adapter trait.
