//! Whom a job's scores speak for, what other splits would have shown, and whether its own flatters it.

use super::better::proportion;
use super::gaps::Gaps;
use super::probe::result::Probe;
use super::probe::splits::{SplitScore, Way};
use super::report::{OtherSplit, body};
use super::wording::Wording;
use crate::Warning;
use crate::base::error::listed;
use crate::spec::Spec;
use crate::train::trained::Trained;

/// A rise counts if it is this many standard errors: nine times in ten it is then real.
const Z_RISE: f64 = 1.28;
/// Another split costs clearly more if the loss rises by this share of the baseline, or if the job's
/// own shows under the second share of it. Under the third, no error bar is needed.
const CLEAR_RISE: f64 = 0.1;
const CLEAR_PROPORTION: f64 = 0.67;
const PLAIN_PROPORTION: f64 = 0.4;

#[derive(Default)]
pub struct Splits {
    pub others: Vec<OtherSplit>,
    /// Places in `others` of those that cost clearly more, each with its finding.
    pub leaks: Vec<(usize, Warning)>,
}

impl Splits {
    /// `own` are the gaps on the job's own split.
    pub fn compare(spec: &Spec, trained: &Trained, probe: Option<&Probe>, own: &Gaps) -> Self {
        let (mut splits, wording) = (Self::default(), Wording::new(spec, own.metric));
        if let Some(loss) = own.losses.train_dev.filter(|_| spec.split.time.is_some()) {
            let detail =
                format!("On unseen rows from the training period, the {}.", wording.is(loss));
            splits.add(spec, &Way::Rows, loss, own.losses.baseline, detail);
        }
        let Some(probe) = probe else { return splits };
        for SplitScore { way, loss, error, baseline } in &probe.other_splits {
            let rows = match way {
                Way::Rows => {
                    format!("more rows of a known {}", listed(spec.split.group.as_slice()))
                }
                Way::Group(name) => format!("a new `{name}`"),
                Way::Time(names) => format!("rows that are later in {}", listed(names)),
            };
            let detail = format!("For {rows}, the default network's {}.", wording.is(*loss));
            splits.add(spec, way, *loss, *baseline, detail);

            let Some((shown, shown_error)) = probe.default_network else { continue };
            let (rise, share) = (loss - shown, proportion(trained, shown, *loss));
            let is_sure = error.is_some_and(|error| rise > Z_RISE * error.hypot(shown_error));
            let is_large = rise > CLEAR_RISE * own.losses.baseline || share < CLEAR_PROPORTION;
            if !matches!(way, Way::Rows) && ((is_sure && is_large) || share < PLAIN_PROPORTION) {
                let detail = format!(
                    "For {rows}, the default network's {}, where this job's split shows {}. If such rows are what \
                     you will predict, the scores here are too good.",
                    wording.is(*loss),
                    wording.figure(shown)
                );
                splits.leaks.push((splits.others.len() - 1, Warning::new("split_leakage", detail)));
            }
        }
        splits
    }

    fn add(&mut self, spec: &Spec, way: &Way, loss: f64, baseline: f64, detail: String) {
        let (by, columns) = match way {
            Way::Rows => ("rows", Vec::new()),
            Way::Group(name) => ("group", vec![name.clone()]),
            Way::Time(names) => ("time", names.clone()),
        };
        let job = body(&way.apply(spec));
        self.others.push(OtherSplit { by: by.to_owned(), columns, loss, baseline, detail, job });
    }

    /// For the summary.
    pub fn in_words(&self, spec: &Spec) -> String {
        let mut text = match (&spec.split.group, spec.split.time_columns()) {
            _ if !spec.has_validation() => return String::new(),
            (Some(name), _) => format!(" The validation rows are those of a new `{name}`."),
            (None, []) => String::new(),
            (None, names) => {
                format!(" The validation rows are the later ones by {}.", listed(names))
            }
        };
        for (place, other) in self.others.iter().enumerate() {
            text += &format!(" {}", other.detail);
            if other.by == "rows" {
                text += " A `split.by` of `rows` scores such rows.";
            } else if self.leaks.iter().any(|(leaking, _)| *leaking == place) {
                text += " For such rows, the scores here are too good.";
            }
        }
        text
    }
}
