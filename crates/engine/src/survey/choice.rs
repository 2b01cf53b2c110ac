//! From what the survey found to a job's settings: `split.by: "auto"`, and ids as categories.

use fitwell_dataset::{ColumnType, Table};
use serde_json::{Value, json};

use super::entity::{Entity, MANY_ENTITIES, Naming};
use super::structure::Survey;
use super::time::Time;
use crate::Warning;
use crate::base::error::{Error, listed};
use crate::data::copies::comparable_values;
use crate::data::rows::{labelled, pick};
use crate::data::split::split;
use crate::data::time::row_times;
use crate::features::select::select;
use crate::spec::{Request, Spec, Split, SplitBy, Task, TimeColumns, merge};

/// A way to split, as settings and in words.
struct Choice {
    split: Value,
    reason: String,
}

impl Survey {
    /// `request` with what this table calls for, wherever it leaves that open. `draft` is its
    /// settings with the task settled.
    pub fn complete(
        &self,
        request: &Request,
        draft: &Spec,
        table: &Table,
        labels: &[f64],
        warnings: &mut Vec<Warning>,
    ) -> Result<Request, Error> {
        let (mut changes, features) = (json!({}), &draft.features);
        let is_open =
            |name: &&String| !features.types.contains_key(*name) && !features.ignore.contains(name);
        for name in self.numbered.iter().filter(is_open) {
            merge(&mut changes, &json!({"features": {"types": {name: "category"}}}));
        }
        for Choice { mut split, reason } in self.choices(&draft.split, table)? {
            if draft.split.as_feature.is_some() {
                split["as_feature"] = json!(draft.split.as_feature);
            }
            let chosen = json!({"split": split});
            if can_train(&Spec { task: draft.task, ..request.with(&chosen)?.draft }, table, labels)
            {
                let detail = format!("{reason} Set `split.by` to `rows` for a plain shuffle.");
                warnings.push(Warning::new("split_chosen", detail));
                merge(&mut changes, &chosen);
                break;
            }
        }
        let is_date = |name: &String| {
            table.position(name).is_some_and(|at| table.columns()[at].kind == ColumnType::Datetime)
        };
        let has_calendar = match draft.split.time_columns() {
            [] => false,
            [only] => is_date(only),
            _ => true,
        };
        if has_calendar && draft.split.as_feature.is_none() {
            merge(&mut changes, &json!({"split": {"as_feature": true}}));
        }
        request.with(&changes)
    }

    /// The best first.
    fn choices(&self, given: &Split, table: &Table) -> Result<Vec<Choice>, Error> {
        let is_open = given.by == SplitBy::Auto
            && given.group.is_none()
            && given.time.is_none()
            && given.validation_dataset.is_none()
            // An image set's column is its folders, which nobody chose.
            && (given.column.is_none() || table.pixel_format().is_some());
        if !is_open {
            return Ok(Vec::new());
        }
        let mut choices = Vec::new();
        let time = self.time.as_ref().filter(|time| time.matters);
        for entity in &self.entities {
            choices.push(by_entity(entity));
        }
        if let Some(time) = time {
            let is_first = match self.entities.first() {
                Some(entity) => is_a_set_of_series(entity, time, table)?,
                None => true,
            };
            choices.insert(if is_first { 0 } else { choices.len() }, by_time(time));
        }
        choices.extend(self.copied_share.map(keeping_copies));
        if let Some(name) = self.sides.as_ref() {
            let mut split = json!({"column": name});
            if self.copied_share.is_some() {
                split["by"] = "copies".into();
            }
            let reason = format!("`{name}` marks each row's side, so the split follows it.");
            choices.insert(0, Choice { split, reason });
        }
        Ok(choices)
    }
}

fn by_entity(Entity { name, reason, .. }: &Entity) -> Choice {
    let reason = format!(
        "`{name}` was taken for an entity with several rows, since {reason}. Each stays on one side of the split, \
         so the scores are those of new ones."
    );
    Choice { split: json!({"group": name, "as_feature": true}), reason }
}

fn by_time(Time { names, .. }: &Time) -> Choice {
    let reason = format!(
        "Rows that are close in {} have alike targets, so the latest rows are held out, and the scores are those of \
         later rows.",
        listed(names)
    );
    Choice { split: json!({"time": TimeColumns::of(names), "as_feature": true}), reason }
}

fn keeping_copies(share: f64) -> Choice {
    let reason = format!(
        "{:.0}% of the rows are copies of others, so copies stay on one side of the split.",
        100.0 * share
    );
    Choice { split: json!({"by": "copies"}), reason }
}

/// A panel is split by its entities, unless it is a few long series, such as some cities' monthly
/// prices: what comes next for those is more months, not more cities.
fn is_a_set_of_series(entity: &Entity, time: &Time, table: &Table) -> Result<bool, Error> {
    let count = |mut values: Vec<f64>| {
        values.sort_unstable_by(f64::total_cmp);
        values.chunk_by(|a, b| a.to_bits() == b.to_bits()).count()
    };
    let n_entities = count(comparable_values(table, entity.column)?);
    let is_a_fixed_set = match entity.naming {
        Naming::Individual => false,
        Naming::Key => n_entities < MANY_ENTITIES,
        Naming::Other => true,
    };
    Ok(is_a_fixed_set && time.is_calendar && count(row_times(table, &time.names)?) > 2 * n_entities)
}

/// Whether such a split leaves features, and training rows that teach what the others ask for. It is
/// tried at the usual shares and seed, so that a refit or a fold makes the same choice.
fn can_train(spec: &Spec, table: &Table, labels: &[f64]) -> bool {
    /// Of the rows, at most this share may be of classes that training lacks.
    const MAX_UNTAUGHT_SHARE: f64 = 0.02;
    let spec = Spec { split: spec.split.at_usual_shares(), ..spec.clone() };
    let ignored = &mut Vec::new();
    let Ok(parts) = split(&spec, table, labels, ignored) else { return false };
    let mut taught: Vec<f64> = pick(labels, &parts.train).collect();
    let varies = taught.iter().any(|&label| label != taught[0]);
    let mut n_untaught = 0;
    if spec.task == Task::Classification {
        taught.sort_unstable_by(f64::total_cmp);
        taught.dedup();
        n_untaught = pick(labels, &labelled(labels)).filter(|one| !taught.contains(one)).count();
    }
    varies
        && n_untaught as f64 <= MAX_UNTAUGHT_SHARE * labels.len() as f64
        && select(&spec, table, ignored).is_ok()
}
