//! What every layer speaks of: datasets, jobs, studies, runs and errors. No HTTP, SQL or files.

mod dataset;
mod job;
mod kind;
mod page;
mod problem;
mod run;
mod study;
pub mod wire;
mod worker;

pub use dataset::{Dataset, IMAGES};
pub use job::{Job, JobFilter, Phase, Progress, Sort, Status};
pub use kind::Kind;
pub use page::{Cursor, Page};
pub use problem::{Problem, Result};
pub use run::{
    Checkpoint, Claim, Directive, Ending, Epoch, Hurdle, Lease, Outcome, Report, Standing,
};
pub use study::{
    AppliedRemedy, Member, MemberJob, Proposal, Study, StudyFilter, StudyKind, StudyProgress,
};
pub use worker::{
    Award, Bid, Digest, Heartbeat, MAX_SLOTS, Orders, Queue, Run, RunningJob, VERSION,
    VERSION_HEADER, Worker, host_name,
};

/// JSON that is stored and served as it was first written, so old jobs outlive changes to its type.
pub type Document = Box<serde_json::value::RawValue>;

/// A number that is not finite becomes `null`.
pub fn document(value: &impl serde::Serialize) -> Result<Document> {
    Ok(serde_json::value::to_raw_value(value)?)
}

/// Makes a creating request safe to repeat.
#[derive(Clone, Debug)]
pub struct Idempotency {
    pub key: String,
    /// A hash of the request, which tells a repeat from another request under the same key.
    pub fingerprint: String,
}

/// The time in RFC 3339, always to the microsecond, so that such texts sort by time.
pub fn now() -> String {
    format!("{:.6}", jiff::Timestamp::now())
}

/// A size as people write it, such as `1.50 GiB`.
pub fn size(bytes: u64) -> impl std::fmt::Display {
    indicatif::HumanBytes(bytes)
}
