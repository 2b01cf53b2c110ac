//! Bytes to typed columns, and their profile.
