//! The STOMP adapter.
