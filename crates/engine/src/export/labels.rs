//! From a column of strings to level numbers.
//!
//! ONNX can only match a string exactly, whereas `predict` forgives case, spaces and `1.0` for `1`.
//! So the usual such spellings are listed beside each level's own.

use std::collections::BTreeMap;

use fitwell_dataset::{ALWAYS_MISSING, Reading, Table, Values};

use super::graph::{Attribute, Value};
use crate::Error;

const BOOLEANS: [&str; 8] = ["true", "false", "t", "f", "yes", "no", "1", "0"];

/// `first` plus each label's place in `levels`, or else `none`.
pub fn level_numbers<'g>(
    labels: Value<'g>,
    reading: &Reading,
    levels: &[String],
    first: usize,
    none: usize,
) -> Result<Value<'g>, Error> {
    let (keys, numbers) = spellings(reading, levels)?
        .into_iter()
        .map(|(spelling, level)| (spelling, (first + level) as i64))
        .unzip();
    let attributes = [
        ("keys_strings", Attribute::Strings(keys)),
        ("values_int64s", Attribute::Ints(numbers)),
        ("default_int64", Attribute::Int(none as i64)),
    ];
    Ok(labels.graph.node("LabelEncoder", &[labels], attributes))
}

/// The level that each spelling stands for. `levels` is sorted, and "" is a gap.
fn spellings(reading: &Reading, levels: &[String]) -> Result<BTreeMap<String, usize>, Error> {
    let mut spellings: BTreeMap<_, _> = levels.iter().cloned().zip(0..).collect();
    if spellings.contains_key("") {
        let codes =
            reading.missing_codes.iter().flat_map(|code| other_spellings(&code.to_string()));
        for gap in ALWAYS_MISSING.map(str::to_owned).into_iter().chain(codes) {
            spellings.entry(gap).or_insert(0);
        }
    }
    // The reader decides what each guess means, so that none is taken that `predict` would not take.
    let booleans = BOOLEANS.iter().filter(|_| levels.len() <= 3).map(|&word| word.to_owned());
    let written: Vec<String> = levels.iter().cloned().chain(booleans).collect();
    let guesses: Vec<String> = written.iter().flat_map(|level| other_spellings(level)).collect();
    let column = (reading.name.clone(), Values::Category(guesses.iter().collect()));
    let meanings = Table::from_columns(vec![column]).labels_as(0, reading)?;
    for (row, guess) in guesses.into_iter().enumerate() {
        let level = meanings.get(row).map(|label| levels.binary_search_by(|at| (**at).cmp(label)));
        if let Some(Ok(level)) = level {
            spellings.entry(guess).or_insert(level);
        }
    }
    // pandas keeps the space of `a, b`, which our reader trims.
    let spaced = spellings.iter().map(|(spelling, &level)| (format!(" {spelling}"), level));
    Ok(spaced.chain(spellings.clone()).collect())
}

fn other_spellings(level: &str) -> Vec<String> {
    if let Ok(number) = level.parse::<f64>() {
        return vec![format!("{number}"), format!("{number:?}")];
    }
    let mut letters = level.chars();
    let initial = letters.next().into_iter().flat_map(char::to_uppercase);
    let capitalized = initial.chain(letters.flat_map(char::to_lowercase)).collect();
    vec![level.to_lowercase(), level.to_uppercase(), capitalized]
}
