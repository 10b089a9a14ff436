//! The message, its metadata encodings and conversion among them.
