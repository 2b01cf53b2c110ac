//! Finding the columns that say which patient, firm or machine a row is about.
//!
//! A plain category repeats its values too, so it takes more: a name that says so, or several signs
//! together with targets that are alike within each value.

use fitwell_dataset::{ColumnType, is_key_name, is_measure_name};

use super::sample::{Column, Sample, equal_runs, sorted_places};
use super::time::is_time_name;

/// A column of one of these, and nothing more but a word such as `id`, names individuals.
const INDIVIDUALS: &[&str] = &[
    "subject",
    "subj",
    "patient",
    "participant",
    "person",
    "individual",
    "respondent",
    "user",
    "customer",
    "client",
    "student",
    "employee",
    "household",
    "speaker",
    "player",
    "animal",
];
const ID_WORDS: &[&str] = &["id", "no", "nr", "num", "number", "code", "name", "key"];
/// These are as often a plain category, so such a name is only one sign.
const ESTABLISHMENTS: &[&str] = &[
    "firm", "company", "store", "shop", "school", "hospital", "site", "station", "device",
    "machine", "engine", "unit", "sensor", "session", "batch", "lot", "plant", "family", "ticker",
];
/// Fewer cannot be split three ways.
const MIN_ENTITIES: usize = 6;
/// With fewer values than this, a column is more likely a plain category.
pub const MANY_ENTITIES: usize = 20;
/// A pattern among pairs of rows counts once chance would have broken it this often.
const MIN_EXPECTED_BREAKS: f64 = 10.0;

pub struct Entity {
    pub column: usize,
    pub name: String,
    pub naming: Naming,
    /// Why it was taken for one, as the end of a sentence.
    pub reason: &'static str,
    signs: usize,
    correlation: f64,
}

#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
pub enum Naming {
    Other,
    Key,
    Individual,
}

/// The likeliest first.
pub fn find(sample: &Sample) -> Vec<Entity> {
    let mut found: Vec<_> = sample.columns.iter().filter_map(|one| examine(sample, one)).collect();
    let rank =
        |one: &Entity| (one.signs + 2 * usize::from(one.naming != Naming::Other), one.naming);
    found.sort_by(|a, b| rank(b).cmp(&rank(a)).then(b.correlation.total_cmp(&a.correlation)));
    found
}

pub fn naming(column: &Column) -> Naming {
    let stem = |word: &String| word.strip_suffix("id").unwrap_or(word).to_owned();
    let stems: Vec<_> =
        column.words.iter().filter(|word| !ID_WORDS.contains(&&***word)).map(stem).collect();
    match &stems[..] {
        [only] if INDIVIDUALS.contains(&&**only) => Naming::Individual,
        _ if is_key_name(&column.profile.name) => Naming::Key,
        _ => Naming::Other,
    }
}

fn examine(sample: &Sample, column: &Column) -> Option<Entity> {
    let (naming, values, profile) = (naming(column), &column.values, column.profile);
    let is_number = profile.kind == ColumnType::Number;
    let is_quantity =
        !column.is_whole() || (naming == Naming::Other && is_measure_name(&profile.name));
    if profile.kind == ColumnType::Datetime
        || is_time_name(column)
        || (is_number && is_quantity)
        || column.tie_chance > 0.25
    {
        return None;
    }
    let places = sorted_places(values);
    let groups: Vec<&[u32]> = equal_runs(&places, values).collect();
    // Each pair is a row and the next one with its value.
    let pairs: Vec<&[u32]> = groups.iter().flat_map(|rows| rows.windows(2)).collect();
    // A sample of a shuffled file has only its share of each row's fellows.
    let repeated_share = pairs.len() as f64 / places.len() as f64 / sample.share;
    if groups.len() < MIN_ENTITIES
        || groups.iter().any(|rows| 3 * rows.len() > values.len())
        || 5 * places.len() < 4 * values.len()
        || repeated_share < if naming == Naming::Other { 0.4 } else { 0.1 }
    {
        return None;
    }

    let n_adjacent = pairs.iter().filter(|pair| pair[1] == pair[0] + 1).count();
    let lie_together = 10 * n_adjacent >= 9 * pairs.len();
    let Companions { constant, has_counter, has_varying } = companions(sample, column, &pairs);
    let likeness = sample.likeness(groups.iter().copied());
    let is_establishment = column.is_named_with(ESTABLISHMENTS);
    let signs = [lie_together, constant >= 1, constant >= 2, has_counter, is_establishment];
    let signs = signs.into_iter().filter(|&sign| sign).count();
    let are_many = groups.len() >= MANY_ENTITIES;
    let is_entity = match naming {
        Naming::Individual => true,
        Naming::Key => are_many || lie_together,
        // Where nothing varies within a value, its rows are copies.
        Naming::Other if !has_varying => false,
        Naming::Other if is_number && !is_establishment && !counts_up(values, &groups) => false,
        // A strong trend within each entity can hide how alike its targets are.
        Naming::Other if are_many && signs >= 4 => true,
        Naming::Other if !likeness.is_clear() => false,
        Naming::Other if is_number && !is_establishment && constant < 2 => {
            are_many && signs >= 2 && !changes_smoothly(sample, &groups)
        }
        Naming::Other if are_many => signs >= 2 || lie_together,
        Naming::Other => signs >= 3,
    };
    let reason = match naming {
        Naming::Key | Naming::Individual => "its name says so",
        Naming::Other if lie_together => "the rows of each lie together",
        Naming::Other => "other columns go with it, and the rows of each have alike targets",
    };
    is_entity.then(|| Entity {
        column: column.index,
        name: profile.name.clone(),
        naming,
        reason,
        signs,
        correlation: likeness.correlation,
    })
}

/// How the other columns behave among the rows of one value.
#[derive(Default)]
struct Companions {
    /// Those that stay the same, as a patient's sex does.
    constant: usize,
    /// One never repeats, though it has few values, as a panel's year does.
    has_counter: bool,
    has_varying: bool,
}

fn companions(sample: &Sample, column: &Column, pairs: &[&[u32]]) -> Companions {
    const MAX_PAIRS: usize = 2000;
    let pairs: Vec<_> = pairs.iter().step_by(pairs.len().div_ceil(MAX_PAIRS)).collect();
    let (n_pairs, mut found) = (pairs.len() as f64, Companions::default());
    let others = sample.columns.iter().filter(|one| one.index != column.index);
    for other in others.filter(|one| !one.profile.identifier) {
        let bits = |place: u32| other.values[place as usize].to_bits();
        let n_equal = pairs.iter().filter(|pair| bits(pair[0]) == bits(pair[1])).count() as f64;
        let (ties, changes) = (other.tie_chance * n_pairs, (1.0 - other.tie_chance) * n_pairs);
        let is_constant = n_pairs - n_equal <= 0.01 * changes;
        found.constant += usize::from(is_constant && changes >= MIN_EXPECTED_BREAKS);
        found.has_counter |= n_equal <= 0.01 * ties && ties >= MIN_EXPECTED_BREAKS;
        found.has_varying |= !is_constant;
    }
    found
}

/// Whether numbers were handed out in turn: they fill their range, or rise through the file. A
/// quantity that each entity has one of, such as a patient's days in a study, does neither.
fn counts_up(values: &[f64], groups: &[&[u32]]) -> bool {
    let range = values[groups[groups.len() - 1][0] as usize] - values[groups[0][0] as usize];
    let n_in_order = groups.windows(2).filter(|pair| pair[0][0] < pair[1][0]).count();
    range < 2.0 * groups.len() as f64 || 10 * n_in_order >= 8 * groups.len()
}

/// Whether neighbouring values have alike targets, as those of a quantity do and those of ids do not.
fn changes_smoothly(sample: &Sample, groups: &[&[u32]]) -> bool {
    let mean = |rows: &&[u32]| {
        rows.iter().map(|&row| sample.targets[row as usize]).sum::<f64>() / rows.len() as f64
    };
    let means: Vec<f64> = groups.iter().map(mean).collect();
    let (_, std_dev) = crate::base::statistics::mean_and_std(&means);
    // Von Neumann's ratio, which is 2 for independent values.
    let steps: f64 = means.windows(2).map(|pair| (pair[1] - pair[0]).powi(2)).sum();
    steps / (means.len() as f64) < std_dev.powi(2)
}
