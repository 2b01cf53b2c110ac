//! Remote workers, with the real binary on both sides of a real `nats-server`, all on loopback.
//! It needs that program and `openssl`, so it runs only when named: `cargo test --test workers`.

mod access;
mod cache;
mod faults;
#[allow(dead_code, unused_imports)]
#[path = "../api/harness/mod.rs"]
mod harness;
mod protocol;
mod rig;
mod training;
