//! What the default network scores when the same rows are split another way: shuffled, where the job
//! holds out entities; and by each entity or time that the job's own split ignores.

use fitwell_dataset::ColumnType;
use serde::{Deserialize, Serialize};

use crate::base::interrupt::Interrupt;
use crate::data::sources::Sources;
use crate::data::split::split;
use crate::diagnosis::baseline::baseline_rows;
use crate::diagnosis::estimate::Rows;
use crate::diagnosis::folds::train_on;
use crate::spec::{Spec, Split, SplitBy, TimeColumns};
use crate::survey::structure::Survey;

const MAX_ENTITIES: usize = 2;

/// A way to split other than the job's own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Way {
    Rows,
    Group(String),
    Time(Vec<String>),
}

/// Its figures are as losses are reported.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SplitScore {
    pub way: Way,
    pub loss: f64,
    /// The standard error of `loss`. `None` if one group or row cannot show it.
    pub error: Option<f64>,
    pub baseline: f64,
}

impl Way {
    pub fn others(own: &Split, survey: &Survey) -> Vec<Self> {
        let entities = survey.entities.iter().take(MAX_ENTITIES).map(|entity| &entity.name);
        let groups = entities.filter(|name| own.group.as_ref() != Some(name));
        let time = survey.time.as_ref().filter(|time| time.matters || time.is_calendar);
        let time = time.filter(|_| own.time.is_none()).map(|time| Self::Time(time.names.clone()));
        let rows = own.group.is_some().then_some(Self::Rows);
        rows.into_iter().chain(groups.cloned().map(Self::Group)).chain(time).collect()
    }

    /// `spec`, split this way.
    pub fn apply(&self, spec: &Spec) -> Spec {
        let mut other = Spec { name: None, ..spec.clone() };
        let Split { validation, test, seed, test_dataset, .. } = spec.split;
        other.split = Split {
            by: SplitBy::Rows,
            validation: if validation > 0.0 { validation } else { Split::USUAL_VALIDATION },
            test,
            seed,
            test_dataset,
            column: None,
            group: None,
            time: None,
            as_feature: Some(true),
            ..spec.split.at_usual_shares()
        };
        // The entity that was held out is now a feature like any other, whatever it was read as.
        other
            .features
            .types
            .extend(spec.split.group.clone().map(|name| (name, ColumnType::Category)));
        match self {
            Self::Rows => other.split.as_feature = None,
            Self::Group(name) => other.split.group = Some(name.clone()),
            Self::Time(names) => other.split.time = Some(TimeColumns::of(names)),
        }
        other
    }

    /// Trains `network` on all rows that `labels` has, which must leave out the job's test rows.
    pub fn score(
        &self,
        network: &Spec,
        sources: &Sources,
        labels: &[f64],
        interrupt: Interrupt,
    ) -> Option<SplitScore> {
        let mut spec = self.apply(network);
        let validation = Split::USUAL_VALIDATION / (1.0 - Split::USUAL_TEST);
        spec.split = Split { validation, test: 0.0, ..spec.split };
        let parts = split(&spec, &sources.main, labels, &mut Vec::new()).ok()?;
        let trained = train_on(&spec, sources, &parts, interrupt)?;
        let (evidence, scorer) = (&trained.evidence, &trained.model.scorer);
        let (data, side) = (&evidence.data, evidence.data.validation.as_ref()?);
        let (rows, unit) = (Rows::of(data, scorer, side), scorer.loss_scale());
        let loss = rows.estimate(&evidence.validation.as_ref()?.losses);
        let baseline = rows.estimate(&baseline_rows(scorer, &data.class_counts, side).losses);
        Some(SplitScore {
            way: self.clone(),
            loss: loss.mean * unit,
            error: Some(loss.error() * unit).filter(|error| error.is_finite()),
            baseline: baseline.mean * unit,
        })
    }
}
