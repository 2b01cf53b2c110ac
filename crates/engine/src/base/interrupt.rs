//! How long work learns that it is no longer wanted.

/// Asked about every millisecond whether to stop at once.
pub type Interrupt<'a> = &'a (dyn Fn() -> bool + Sync);
