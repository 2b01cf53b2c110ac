//! The fitwell service. Dependencies point one way:
//!
//! ```text
//! cli → client → instance → http → service → store → domain
//!                                  service → run   → domain
//!                                  service → study → domain
//!                                  service → plot  → domain
//! cli → worker → nats → service;  worker → run
//! ```

mod cache;
pub mod cli;
pub mod client;
pub mod domain;
pub mod http;
pub mod instance;
pub mod nats;
pub mod plot;
pub mod run;
pub mod service;
pub mod store;
pub mod study;
pub mod worker;
