//! What is wrong with the rows themselves, whichever model is trained on them.

use std::collections::HashMap;

use super::estimate::Z_90;
use crate::Warning;
use crate::base::error::listed;
use crate::base::random::{Key, Purpose};
use crate::base::statistics::mean_and_std;
use crate::data::likeness::Likeness;
use crate::data::prepared::{Data, Faults};
use crate::data::rows::LabelledRows;
use crate::features::category::Category;
use crate::features::feature::Feature;
use crate::features::transform::Transform;
use crate::survey::structure::COPIES_OVER_CHANCE;

const SAMPLE_ROWS: usize = 1000;
/// A column leaks if neighbours along it differ in their target by under this share of what any two
/// rows do: for classes, then for numbers.
const LEAK_RATIOS: (f64, f64) = (0.06, 0.01);
/// Fewer copies than this share of the validation rows cannot move a score much.
const DUPLICATE_SHARE: f64 = 0.02;
/// With no more rows a level than this, on average, a model can learn rows by their level.
const RARE_LEVEL_ROWS: usize = 15;

/// One feature's values in a sample, sorted, each with its row's target.
type SortedColumn = Vec<(f32, f32)>;

pub fn of(data: &Data) -> &Faults {
    data.faults.get_or_init(|| find(data))
}

fn find(data: &Data) -> Faults {
    let sample = data.train.sample(SAMPLE_ROWS, Key::new(0, Purpose::TrainSample));
    let pixels = data.encoder.images.as_ref().map_or(0, |images| images.format.bytes());
    let mut chance_of_a_match = 0.5f64.powf(pixels as f64);
    let mut leaking = Vec::new();
    for feature in &data.encoder.features {
        let column = sorted_column(data, feature, &sample);
        chance_of_a_match *= chance_of_a_tie(&column);
        let is_one_of_several = data.encoder.features.len() > 1 && feature.entity().is_none();
        if is_one_of_several && gives_away_target(data, &column) {
            leaking.push(&feature.reading.name);
        }
    }
    let leakage = (!leaking.is_empty()).then(|| {
        let detail = format!(
            "The target can be read almost exactly from one column alone: {}. If that is not known at the time of a real \
             prediction, every score here is too good; put it in `features.ignore`.",
            listed(&leaking)
        );
        Warning::new("target_leakage", detail)
    });
    let features = data.encoder.features.iter().filter(|_| data.encoder.features.len() > 1);
    let memorised = features.filter(|feature| can_only_be_memorised(data, feature));
    let memorised_columns: Vec<_> = memorised.map(|feature| feature.reading.name.clone()).collect();
    let memorising = (!memorised_columns.is_empty()).then(|| {
        let detail = format!(
            "Rows that share a value of {} are no more alike than any others, and each value has only a few. A model \
             can only memorise such a column.",
            listed(&memorised_columns)
        );
        Warning::new("memorised_columns", detail)
    });
    let prose = (!data.unread_prose.is_empty()).then(|| {
        let detail = format!(
            "The model does not read the free text in {}. Whatever that says of the target is missing from every \
             figure here.",
            listed(&data.unread_prose)
        );
        Warning::new("unread_text", detail)
    });
    let findings =
        [leakage, duplicates(data, chance_of_a_match), imbalance(data), memorising, prose];
    Faults { findings: findings.into_iter().flatten().collect(), memorised_columns }
}

/// Like a surname: many levels of a few rows each, which share nothing.
fn can_only_be_memorised(data: &Data, feature: &Feature) -> bool {
    let [(place, Transform::Lookup(Category { levels, first }))] = &feature.transforms[..] else {
        return false;
    };
    if data.train_rows() > RARE_LEVEL_ROWS * levels.len() {
        return false;
    }
    let mut targets_of = vec![Vec::new(); levels.len()];
    for (&row, &target) in data.train.rows.iter().zip(&data.train.targets) {
        if let level @ 0.0.. = data.encoded.row(row)[*place] {
            targets_of[level as usize - first].push(f64::from(target));
        }
    }
    Likeness::of(targets_of.into_iter(), !data.class_counts.is_empty()).z < Z_90
}

fn sorted_column(data: &Data, feature: &Feature, sample: &LabelledRows) -> SortedColumn {
    let (place, transform) = &feature.transforms[0];
    let mut column: SortedColumn = sample
        .rows
        .iter()
        .zip(&sample.targets)
        .map(|(&row, &target)| (transform.read(&data.encoded.row(row)[*place..]), target))
        .collect();
    // Stable, so that ties stay in the sample's random order.
    column.sort_by(|a, b| a.0.total_cmp(&b.0));
    column
}

/// That two rows have the same value.
fn chance_of_a_tie(column: &SortedColumn) -> f64 {
    let pairs = |count: usize| (count * (count - 1)) as f64;
    column.chunk_by(|a, b| a.0 == b.0).map(|tied| pairs(tied.len())).sum::<f64>()
        / pairs(column.len())
}

fn gives_away_target(data: &Data, column: &SortedColumn) -> bool {
    let neighbours = column.windows(2).map(|pair| f64::from(pair[0].1 - pair[1].1));
    let rows = column.len() as f64;
    if data.class_counts.is_empty() {
        let (_, std_dev) =
            mean_and_std(&column.iter().map(|row| f64::from(row.1)).collect::<Vec<_>>());
        let spread = neighbours.map(|step| step * step).sum::<f64>() / (2.0 * rows);
        return rows >= 30.0 && spread < LEAK_RATIOS.1 * std_dev * std_dev;
    }
    let total = data.train_rows() as f64;
    let by_chance = rows
        * (1.0
            - data.class_counts.iter().map(|&count| (count as f64 / total).powi(2)).sum::<f64>());
    // Even a perfect column changes class once between each two.
    let changes =
        neighbours.filter(|&step| step != 0.0).count().saturating_sub(data.class_counts.len() - 1);
    by_chance >= 15.0 && (changes as f64) < LEAK_RATIOS.0 * by_chance
}

/// `chance_of_a_match` is that of two unrelated rows having the same features.
fn duplicates(data: &Data, chance_of_a_match: f64) -> Option<Warning> {
    let sample = data.validation.as_ref()?.sample(SAMPLE_ROWS, Key::new(0, Purpose::TrainSample));
    let mut unmatched: HashMap<u64, usize> = HashMap::new();
    sample.hashes(&data.encoded).for_each(|hash| *unmatched.entry(hash).or_default() += 1);
    let training = data.train.hashes(&data.encoded);
    let copies: usize = training.filter_map(|hash| unmatched.remove(&hash)).sum();
    let (share, by_chance) =
        (copies as f64 / sample.rows.len() as f64, chance_of_a_match * data.train_rows() as f64);
    // With a few coarse columns, equal rows are just what sampling gives.
    (copies >= 3 && share >= DUPLICATE_SHARE.max(COPIES_OVER_CHANCE * by_chance)).then(|| {
        let detail = format!(
            "{:.0}% of the validation rows are exact copies of training rows. Unless new rows repeat old ones as often, \
             the validation scores are too good; remove the copies, or keep them together with a `split.by` of `copies`.",
            100.0 * share
        );
        Warning::new("duplicate_rows", detail)
    })
}

fn imbalance(data: &Data) -> Option<Warning> {
    let even_share = data.train_rows() as f64 / data.class_counts.len() as f64;
    let counts = data.target.classes.iter().zip(&data.class_counts);
    let rare: Vec<_> = counts
        .filter(|(_, count)| (**count as f64) < even_share / 5.0)
        .map(|(class, _)| class)
        .collect();
    (!rare.is_empty()).then(|| {
        let detail = format!(
            "Under a fifth of an even share of the training rows: {}. Accuracy hides how such a class fares, so read its \
             recall and precision; `class_weights` makes it count for more.",
            listed(&rare)
        );
        Warning::new("class_imbalance", detail)
    })
}
