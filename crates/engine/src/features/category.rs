//! A category as the index of its level, which is one of the distinct values in the training rows.

use std::collections::BTreeMap;

use fitwell_dataset::{ALWAYS_MISSING, Labels, MISSING, Reading, Table, Values};
use serde::{Deserialize, Serialize};

use crate::Warning;
use crate::base::error::{Error, counted, listed};
use crate::onnx::graph::{Attribute, Value};

/// Up to this many levels, a one-hot column is cheaper to multiply than to look up.
pub const MAX_ONE_HOT_LEVELS: usize = 32;
/// The code of a label that training never saw.
pub const UNSEEN: f32 = -1.0;
const BOOLEANS: [&str; 8] = ["true", "false", "t", "f", "yes", "no", "1", "0"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Category {
    /// Sorted. "" stands for a missing value.
    pub levels: Vec<String>,
    /// The code of the first level. Looked-up columns share one table, and so one range of codes.
    #[serde(default)]
    pub first: usize,
}

impl Category {
    pub fn fit(labels: &Labels, rows: &[u32], may_be_missing: bool) -> Self {
        let (mut is_seen, mut has_missing) = (vec![false; labels.levels.len()], false);
        for &row in rows {
            match labels.codes[row as usize] {
                MISSING => has_missing = may_be_missing,
                code => is_seen[code as usize] = true,
            }
        }
        let seen = labels.levels.iter().zip(is_seen).filter(|(_, is_seen)| *is_seen);
        let mut levels = Vec::from_iter(
            seen.map(|(level, _)| level.clone()).chain(has_missing.then(String::new)),
        );
        levels.sort();
        Self { levels, first: 0 }
    }

    pub fn code(&self, label: &str) -> f32 {
        let found = self.levels.binary_search_by(|level| (**level).cmp(label));
        found.map_or(UNSEEN, |index| (self.first + index) as f32)
    }

    /// The code of each of `rows` of the column `name`.
    pub fn encode(
        &self,
        name: &str,
        labels: &Labels,
        rows: &[u32],
        warnings: &mut Vec<Warning>,
    ) -> Vec<f32> {
        let codes: Vec<f32> = labels.levels.iter().map(|label| self.code(label)).collect();
        let (of_missing, mut unseen_rows) = (self.code(""), vec![0; codes.len()]);
        let encode = |&row: &u32| match labels.codes[row as usize] {
            MISSING => of_missing,
            label => {
                unseen_rows[label as usize] += usize::from(codes[label as usize] == UNSEEN);
                codes[label as usize]
            }
        };
        let encoded = rows.iter().map(encode).collect();
        let unseen = labels.levels.iter().zip(&unseen_rows).filter(|(_, rows)| **rows > 0);
        if let unseen @ [_, ..] = &Vec::from_iter(unseen.map(|(label, _)| label))[..] {
            let (rows, unseen) = (counted(unseen_rows.iter().sum(), "row"), listed(unseen));
            let detail = format!(
                "In {rows}, `{name}` has a value that training never saw, which counts for nothing: {unseen}."
            );
            warnings.push(Warning::new("unseen_category", detail));
        }
        encoded
    }

    /// From `[n, 1]` strings to their codes, with `unseen` for any other. ONNX can only match a string exactly,
    /// whereas `predict` forgives case, spaces and `1.0` for `1`, so the usual such spellings are listed too.
    pub fn to_onnx<'g>(
        &self,
        labels: Value<'g>,
        reading: &Reading,
        unseen: usize,
    ) -> Result<Value<'g>, Error> {
        let spellings = spellings(reading, &self.levels)?.into_iter();
        let (keys, codes) =
            spellings.map(|(key, index)| (key, (self.first + index) as i64)).unzip();
        let attributes = [
            ("keys_strings", Attribute::Strings(keys)),
            ("values_int64s", Attribute::Ints(codes)),
            ("default_int64", Attribute::Int(unseen as i64)),
        ];
        Ok(labels.graph.node("LabelEncoder", &[labels], attributes))
    }
}

/// The level that each spelling stands for.
fn spellings(reading: &Reading, levels: &[String]) -> Result<BTreeMap<String, usize>, Error> {
    let mut spellings: BTreeMap<_, _> = levels.iter().cloned().zip(0..).collect();
    if spellings.contains_key("") {
        let codes =
            reading.missing_codes.iter().flat_map(|code| other_spellings(&code.to_string()));
        for missing in ALWAYS_MISSING.map(str::to_owned).into_iter().chain(codes) {
            spellings.entry(missing).or_insert(0);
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
