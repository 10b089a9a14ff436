//! The broker through its public API, on a simulated disk.
