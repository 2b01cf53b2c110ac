//! What a study runs next, and what it found. Both are pure functions of its spec and its jobs so far:
//! there is no SQL, HTTP or clock here, so a study carries on from whatever the database holds.

mod bias_variance;
mod cross_validation;
mod forecast;
mod improve;
mod pruning;
mod request;
mod results;
mod search;
mod size_curve;
mod space;
mod statistics;
mod sweep;

use fitwell_engine::spec::set_at;
use fitwell_engine::{Plan, Record, Spec};
pub use request::{Design, StudySpec};
pub use results::{StudyResult, rival_of};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::domain::{Kind, Member, Problem, Proposal, Result, Status};

/// Makes every check that a job body must pass.
pub type Planner<'a> = &'a dyn Fn(Value) -> Result<Plan>;
/// Reads the record of a job that succeeded. Records are large, so they are asked for one by one.
pub type Records<'a> = &'a dyn Fn(&Member) -> Result<Record>;

/// The study's own job, which its other jobs vary.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Base {
    /// As it was given. Changes go into this, so that the preset can still adapt to them.
    body: Value,
    spec: Spec,
    train_rows: usize,
}

/// All that is fixed when a study is accepted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    design: Design,
    base: Base,
}

/// One kind of study. `members` are always in the order of proposal.
trait Method {
    /// Fills in the defaults, and makes every check that can be made before training.
    fn settle(&mut self, base: &Base, plan: Planner) -> Result<()>;

    /// `None` if there is nothing to add before more jobs end. Once all have, the study is over.
    fn next(&self, base: &Base, members: &[Member]) -> Option<Proposal>;

    /// How many jobs there will be, as far as is known at the start.
    fn n_jobs(&self) -> Option<u32>;

    /// Also of a study that was cut short, or whose jobs failed.
    fn result(&self, base: &Base, members: &[Member], records: Records) -> Result<StudyResult>;

    /// How many of its jobs may wait in the queue. Few, so that other work gets its turn; a claim
    /// makes room for another, so every worker still finds one.
    fn max_queued(&self) -> usize {
        2
    }

    fn time_limit_s(&self) -> Option<f64> {
        None
    }

    fn needs_curves(&self) -> bool {
        false
    }
}

impl Setup {
    /// What [`Setup::result`] takes. Only one kind of study holds all its jobs' records at once.
    pub fn result_bytes(&self, members: &[Member]) -> u64 {
        const BYTES_PER_ROW: usize = 16;
        const RECORDS_AT_ONCE: usize = 4;
        let rows = members.iter().filter_map(|member| Some(member.success()?.rows.validation));
        let n_records = match self.design {
            Design::BiasVariance(_) => members.len() + RECORDS_AT_ONCE,
            _ => RECORDS_AT_ONCE,
        };
        (rows.max().unwrap_or(0) * n_records * BYTES_PER_ROW) as u64
    }

    /// Checks the study wholly. Also returns the plan of its job.
    pub fn new(StudySpec { job, mut design }: StudySpec, plan: Planner) -> Result<(Self, Plan)> {
        let planned = plan(job.clone()).map_err(in_job)?;
        let base = Base { body: job, spec: planned.spec.clone(), train_rows: planned.train_rows };
        design.method_mut().settle(&base, plan)?;
        Ok((Self { design, base }, planned))
    }

    pub fn spec(&self) -> StudySpec {
        StudySpec { design: self.design.clone(), job: self.base.body.clone() }
    }

    pub fn job(&self) -> &Spec {
        &self.base.spec
    }

    /// The job to queue now, if any.
    pub fn next(&self, members: &[Member]) -> Option<Proposal> {
        let method = self.design.method();
        let queued = members.iter().filter(|member| member.status == Status::Queued);
        (queued.count() < method.max_queued()).then(|| method.next(&self.base, members))?
    }

    pub fn result(&self, members: &[Member], records: Records) -> Result<StudyResult> {
        self.design.method().result(&self.base, members, records)
    }

    pub fn n_jobs(&self) -> Option<u32> {
        self.design.method().n_jobs()
    }

    pub fn time_limit_s(&self) -> Option<f64> {
        self.design.method().time_limit_s()
    }

    pub fn needs_curves(&self) -> bool {
        self.design.method().needs_curves()
    }
}

impl Base {
    /// The job with each dotted path set to its value.
    fn with<'a>(&self, changes: impl IntoIterator<Item = (&'a str, Value)>) -> Proposal {
        let mut proposal = Proposal { body: self.body.clone(), ..Proposal::default() };
        // What was settled for the study holds for all its jobs, even across an upgrade.
        set_at(&mut proposal.body, "split.by", json!(self.spec.split.by));
        set_at(&mut proposal.body, "task", json!(self.spec.task));
        for (path, value) in changes {
            set_at(&mut proposal.body, path, value.clone());
            proposal.changes.insert(path.to_owned(), value);
        }
        proposal
    }

    fn require_validation(&self) -> Result<()> {
        if self.spec.has_validation() {
            return Ok(());
        }
        let detail = "this study compares validation losses, so its job needs validation rows";
        Err(refusal("conflicting_settings", "job.split.validation", detail))
    }

    /// Refuses a job that gives the setting which the study is to vary.
    fn require_unset(&self, path: &str) -> Result<()> {
        if setting(&self.spec, path).is_null() {
            return Ok(());
        }
        let detail = format!("this study sets `{path}` itself, so its job must leave it out");
        Err(refusal("conflicting_settings", &format!("job.{path}"), detail))
    }

    /// A λ under `scale: "mean"`, in the job's own convention.
    fn in_own_scale(&self, lambda: f64) -> f64 {
        rounded(lambda * self.spec.regularization.scale.factor(self.train_rows))
    }
}

/// The value at a dotted path, or `null`.
fn setting(spec: &Spec, path: &str) -> Value {
    let spec = json!(spec);
    path.split('.').fold(&spec, |value, name| &value[name]).clone()
}

/// To three significant digits, which is all that a setting needs and a reader wants.
fn rounded(value: f64) -> f64 {
    format!("{value:.2e}").parse().unwrap_or(value)
}

fn refusal(code: &str, field: &str, detail: impl Into<String>) -> Problem {
    Problem::new(Kind::Invalid, code, detail).at(field)
}

/// Says that the fault is in the study's `job`.
pub fn in_job(problem: Problem) -> Problem {
    if problem.kind != Kind::Invalid {
        return problem;
    }
    let field = problem.field.as_ref().map_or("job".to_owned(), |field| format!("job.{field}"));
    problem.at(field)
}

/// Plans one of the study's jobs, and blames `field` of the study if it is refused.
fn try_out(plan: Planner, proposal: Proposal, field: &str) -> Result<Plan> {
    plan(proposal.body).map_err(|problem| match problem.kind {
        Kind::Invalid if problem.code == "unknown_field" => problem.at(field),
        Kind::Invalid => {
            let detail = format!("with {}: {problem}", Value::Object(proposal.changes));
            refusal(&problem.code, field, detail)
        }
        _ => problem,
    })
}
