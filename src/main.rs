//! The `fitwell` binary.

fn main() {}
