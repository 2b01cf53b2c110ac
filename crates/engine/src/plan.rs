//! All that is settled when a job is submitted: every check, the resolved spec, and what it will need.

use std::sync::Arc;

use fitwell_dataset::{ColumnType, Reading, Table};
use xxhash_rust::xxh3::xxh3_64;

use crate::Warning;
use crate::base::error::{Error, listed};
use crate::data::rows::{labelled, pick};
use crate::data::sources::Sources;
use crate::data::split::{Parts, split};
use crate::data::target::{Target, settle_task};
use crate::features::columns::{find_features, numbers};
use crate::features::select::select;
use crate::kernel::Backend;
use crate::learners::choice::data_shape;
use crate::loss::kind::Loss;
use crate::memory::{Memory, Sizes};
use crate::spec::{EarlyStopping, Penalty, Precision, Regularization, Request, Spec, digest};
use crate::survey::structure::Survey;

/// A class with fewer rows than this cannot be on every side of a split.
const RARE_CLASS_ROWS: usize = 5;

#[derive(Clone, Debug)]
pub struct Plan {
    pub spec: Spec,
    pub warnings: Vec<Warning>,
    /// Losses are comparable between jobs that share it.
    pub split_id: String,
    /// The same for all jobs with the same test rows.
    pub test_id: String,
    pub memory: Memory,
    pub train_rows: usize,
}

pub fn plan(request: &Request, sources: &Sources) -> Result<Plan, Error> {
    let (table, mut warnings) = (&*sources.main, Vec::new());
    let request = &request.completed_for(table)?;
    let draft =
        Spec { task: settle_task(&request.draft, table, &mut warnings)?, ..request.draft.clone() };
    draft.check_for_task()?;
    draft.check_for_features()?;
    let target = Target::new(&draft, sources)?;
    let labels = target.labels(table, "target")?.values;
    let survey = Survey::of(&draft, table, &labels)?;
    let request = &survey.complete(request, &draft, table, &labels, &mut warnings)?;
    let draft = Spec { task: draft.task, ..request.draft.clone() };
    let (target, labels) = (&target, &labels[..]);
    let selected = select(&draft, table, &mut warnings)?;
    let mut rows = table.rows();
    for (field, upload) in sources.with_fields() {
        let labelled_rows = check_upload(field, upload, target, &selected, &mut warnings)?;
        rows += if field == "split.validation_dataset" { labelled_rows } else { 0 };
    }

    let mut parts = split(&draft, table, labels, &mut warnings)?;
    let mut train_rows = parts.train.len();
    if !draft.has_validation() && request.allows_pilot() {
        // The recipe is the pilot's, or its best epoch would be that of another job.
        let pilot = Spec { split: draft.split.of_pilot(), ..draft.clone() };
        train_rows =
            split(&pilot, table, labels, &mut Vec::new()).map_or(train_rows, |own| own.train.len());
    }
    let shape = data_shape(&draft, selected.iter().map(|(_, reading)| reading), train_rows);
    let mut spec = request.resolve(&draft, &shape)?;
    if spec.stops_on_train_dev() != draft.stops_on_train_dev() {
        parts = split(&spec, table, labels, &mut Vec::new())?;
    }
    spec.check_for_task()?;
    check_labels(&mut spec, target, labels, &parts, &mut warnings)?;
    drop_what_cannot_apply(&mut spec, request, &mut warnings);

    let default = spec.probe_key().map(|_| spec.tuned_twin(&shape));
    let has_other_splits = survey.has_structure() || spec.split.group.is_some();
    let sizes = Sizes {
        table,
        selected: &selected,
        loss_fn: target.loss(),
        n_rows: rows,
        parts: &parts,
        has_other_splits,
    };
    let memory = sizes.memory(&spec, default.as_ref())?;
    // By their contents, so that the same file uploaded again is known for the same rows.
    let identify = |upload: &Option<Arc<Table>>, rows: &[u32]| match upload {
        Some(upload) => upload.digest(),
        None => table.digest().map(|all| digest(&(all, xxh3_64(bytemuck::cast_slice(rows))))),
    };
    let scored = identify(
        &sources.validation,
        if spec.has_validation() { &parts.validation } else { &parts.train },
    )?;
    let wants_test_rows =
        spec.split.test > 0.0 && sources.test.is_none() && spec.split.column.is_none();
    if wants_test_rows && parts.test.is_empty() {
        let detail = "No row fell to the test split, since there are too few groups or times; another `split.seed` or a larger `split.test` may give some.";
        warnings.push(Warning::new("no_test_rows", detail));
    }
    Ok(Plan {
        split_id: digest(&(scored, &spec.target, spec.task, spec.target_transform)),
        test_id: identify(&sources.test, &parts.test)?,
        memory,
        train_rows: parts.train.len(),
        spec,
        warnings,
    })
}

/// Checks that `upload` has the features and labels, and returns its number of labelled rows.
fn check_upload(
    field: &str,
    upload: &Table,
    target: &Target,
    selected: &[(usize, Reading)],
    warnings: &mut Vec<Warning>,
) -> Result<usize, Error> {
    let is_main = field == "dataset";
    let columns = find_features(upload, field, selected.iter().map(|(_, reading)| reading))?;
    for (column, (_, reading)) in columns.into_iter().zip(selected) {
        if reading.kind != ColumnType::Category && reading.kind != upload.columns()[column].kind {
            numbers(
                upload,
                column,
                reading,
                if is_main { "features.types" } else { field },
                warnings,
            )?;
        }
    }
    let (name, count) =
        (&target.reading.name, labelled(&target.labels(upload, field)?.values).len());
    if count == 0 {
        return Err(Error::at(field, "empty_target", format!("no row has a `{name}`")));
    }
    let place = if is_main { String::new() } else { format!(" of `{field}`") };
    warnings.extend(target.unlabelled(upload.rows() - count, &place));
    Ok(count)
}

/// Checks that there is something to learn, and settles the positive class.
fn check_labels(
    spec: &mut Spec,
    target: &Target,
    labels: &[f64],
    parts: &Parts,
    warnings: &mut Vec<Warning>,
) -> Result<(), Error> {
    let first = labels[parts.train[0] as usize];
    // A resample may be unlucky, and its study must still get its result.
    if spec.split.bootstrap.is_none() && pick(labels, &parts.train).all(|label| label == first) {
        let code = if target.classes.is_empty() { "constant_target" } else { "one_class" };
        return Err(Error::at(
            "target",
            code,
            format!("every training row has the same `{}`", spec.target),
        ));
    }
    let in_training = target.count_classes(pick(labels, &parts.train));
    target.class_weights(spec.class_weights.as_ref(), &in_training)?;
    let in_all = target.count_classes(labels.iter().copied().filter(|label| !label.is_nan()));
    let classes_where = |is_chosen: &dyn Fn(usize) -> bool| -> Vec<&String> {
        target
            .classes
            .iter()
            .enumerate()
            .filter(|(class, _)| is_chosen(*class))
            .map(|(_, name)| name)
            .collect()
    };
    let rare = classes_where(&|class| in_training[class] > 0 && in_all[class] < RARE_CLASS_ROWS);
    if !rare.is_empty() {
        let detail = format!(
            "Kept for training, but with fewer than {RARE_CLASS_ROWS} rows too rare to learn or score well: {}.",
            listed(&rare)
        );
        warnings.push(Warning::new("rare_classes", detail));
    }
    let absent = classes_where(&|class| in_training[class] == 0);
    if !absent.is_empty() {
        let detail = format!(
            "No training row has these classes, so the model cannot learn them: {}.",
            listed(&absent)
        );
        warnings.push(Warning::new("classes_not_in_training", detail));
    }

    spec.positive_class = match (&spec.positive_class, target.loss()) {
        (Some(name), Loss::Binary) => {
            Some(target.classes[target.find_class("positive_class", name)?].clone())
        }
        (None, _) => target.default_positive(labels),
        (Some(_), _) => {
            let detail =
                format!("this setting needs two classes, but there are {}", target.classes.len());
            return Err(Error::at("positive_class", "conflicting_settings", detail));
        }
    };
    Ok(())
}

/// Makes the spec say what will really happen.
fn drop_what_cannot_apply(spec: &mut Spec, request: &Request, warnings: &mut Vec<Warning>) {
    if !spec.has_validation() && !request.allows_pilot() {
        if spec.early_stopping.rule().is_some() && request.gives("early_stopping") {
            let detail =
                "With no validation rows there is nothing to stop on, so every epoch runs.";
            warnings.push(Warning::new("early_stopping_off", detail));
        }
        spec.early_stopping = EarlyStopping::OFF;
    }
    if spec.model.hidden.is_empty()
        && spec.regularization.dropout > 0.0
        && request.gives("regularization.dropout")
    {
        let detail = "Dropout follows hidden dense layers, and this model has none.";
        warnings.push(Warning::new("dropout_off", detail));
    }
    let Regularization { penalty, l1_ratio, .. } = spec.regularization;
    // A resolved spec that is posted again has the usual ratio under any penalty.
    if penalty != Penalty::ElasticNet && l1_ratio != 0.5 {
        let detail = "`l1_ratio` counts only under `\"penalty\": \"elastic_net\"`.";
        warnings.push(Warning::new("l1_ratio_off", detail));
    }
    if spec.model.residual && spec.model.hidden.len() < 2 {
        let detail = "A skip connection goes round a hidden layer that follows another, and this model has none.";
        warnings.push(Warning::new("residual_off", detail));
    }
    spec.calibration &= spec.can_calibrate();
    if spec.compute_precision == Precision::Bf16 && Backend::bf16().is_none() {
        warnings.push(Warning::new(
            "no_bf16",
            "The server's CPU has no bf16 products, so it trains in f32.",
        ));
    }
    if spec.compute_precision == Precision::Int16 && Backend::int16().is_none() {
        let detail =
            "The server's CPU has no AVX2, which int16 products need, so it trains in f32.";
        warnings.push(Warning::new("no_int16", detail));
    }
}
