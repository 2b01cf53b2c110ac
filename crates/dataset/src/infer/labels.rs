//! Columns of words: which are missing, which are one label, and whether they are categories at all.

use foldhash::{HashMap, HashSet};

use super::distinct::Respelling;
use super::{Context, Distinct};
use crate::cell::label::{fold, respace};
use crate::cell::missing::{is_always_missing, is_spreadsheet_error};
use crate::grid::names::{DeclaredKind, Name};
use crate::table::is_id_name;
use crate::{ColumnType, Reading};

/// Returns whether every missing cell said `NA`.
pub fn drop_missing(name: &Name, distinct: &mut Distinct, context: &mut Context) -> bool {
    let trained = context.trained.get(name.text.as_str()).copied();
    // A column that is asked for as text is to be echoed as it is.
    if trained.is_some_and(|reading| reading.kind == ColumnType::Text) {
        return false;
    }
    let is_trained =
        |level: &str| trained.is_some_and(|one| one.spellings.iter().any(|label| label == level));
    let is_error = |level: &str| is_spreadsheet_error(level) && !is_trained(level);
    let errors = distinct.examples(|at| is_error(distinct.levels.get(at)));
    context.warn(
        "spreadsheet_errors",
        &name.text,
        &errors,
        "read as missing, being a formula's error",
    );
    // A format that has types has a null too, so its strings mean what they say.
    let has_nulls = matches!(name.declared.kind, DeclaredKind::Strings | DeclaredKind::Categories);
    let is_missing = |level: &str| {
        is_always_missing(level) && !is_trained(level) && !(has_nulls && trained.is_none())
    };
    if errors.count == 0 && !distinct.levels.iter().any(is_missing) {
        return false;
    }
    // Among other two-letter codes or sales regions, `NA` is Namibia or North America.
    let is_code =
        |level: &str| level.len() == 2 && level.bytes().all(|byte| byte.is_ascii_uppercase());
    let others = || distinct.levels.iter().filter(|level| !is_always_missing(level));
    let keeps_na = trained.and_then(Reading::has_na).unwrap_or_else(|| {
        let are_codes = others().count() >= 2 && others().all(is_code);
        are_codes || others().any(|level| ["EMEA", "APAC", "LATAM", "EU"].contains(&level))
    });
    let n_na = distinct.iter().find(|(level, _)| *level == "NA").map_or(0, |(_, count)| count);
    distinct.respell(|_, level| {
        match is_error(level) || (is_missing(level) && !(keeps_na && level == "NA")) {
            true => Respelling::Missing,
            false => Respelling::Same,
        }
    });
    !keeps_na && distinct.filled() + n_na == distinct.codes.len()
}

/// Category, or text: values that hardly ever recur can teach a model nothing.
pub fn kind(name: &str, distinct: &Distinct) -> ColumnType {
    const FEWEST_ROWS: usize = 10;
    const PROSE_WORDS: usize = 5;
    let (filled, levels) = (distinct.filled(), distinct.levels.len());
    let is_prose = || {
        let sample = distinct.levels.iter().take(1000);
        sample.clone().map(|level| level.split(' ').count()).sum::<usize>()
            >= PROSE_WORDS * sample.count()
    };
    let is_mostly_distinct =
        levels * 2 > filled && (filled >= FEWEST_ROWS || (levels == filled && filled >= 3));
    let is_nearly_distinct = filled >= FEWEST_ROWS && levels * 10 > filled * 9;
    match levels {
        0 => ColumnType::Empty,
        _ if is_nearly_distinct || (is_mostly_distinct && (is_id_name(name) || is_prose())) => {
            ColumnType::Text
        }
        _ => ColumnType::Category,
    }
}

/// Merges a label into one that differs only in case or spaces, where that one clearly dominates.
pub fn merge_variants(name: &str, distinct: &mut Distinct, context: &mut Context) {
    let mut groups: HashMap<String, Vec<usize>> = HashMap::default();
    for (at, level) in distinct.levels.iter().enumerate() {
        groups.entry(fold(level)).or_default().push(at);
    }
    // Where case is all that tells the labels apart, it means something.
    let is_only_difference = groups.len() == 1;
    groups.retain(|_, members| members.len() > 1);
    if groups.is_empty() {
        return;
    }
    let mut targets: HashMap<usize, usize> = HashMap::default();
    let mut kept_apart: HashSet<usize> = HashSet::default();
    for (key, members) in &groups {
        let commonest = members
            .iter()
            .copied()
            .rev()
            .max_by_key(|&at| distinct.counts[at])
            .unwrap_or(members[0]);
        let usual = distinct.counts[commonest];
        let others = members.iter().map(|&at| distinct.counts[at]).sum::<usize>() - usual;
        let dominates = usual >= 4 * others || (others == 1 && usual >= 2);
        let is_genotype = matches!(key.as_bytes(), [one, other] if one == other);
        let case_matters = is_genotype || is_only_difference;
        let merges = matches!(key.as_str(), "true" | "false") || (dominates && !case_matters);
        // Where a space stands among digits is no slip: `1 23` and `12 3` differ.
        let gap = if key.contains(|character: char| character.is_ascii_digit()) { " " } else { "" };
        let respaced = |at: usize| respace(distinct.levels.get(at), gap);
        for &at in members.iter().filter(|&&at| at != commonest) {
            // Nobody types `mW` for `MW` by a slip.
            let is_symbol = |label: &str| {
                label.len() == 2
                    && label.starts_with(char::is_lowercase)
                    && label.contains(char::is_uppercase)
            };
            let has_symbol = [at, commonest].iter().any(|&at| is_symbol(distinct.levels.get(at)));
            if (merges && !has_symbol) || respaced(at) == respaced(commonest) {
                targets.insert(at, commonest);
            } else if !case_matters {
                kept_apart.insert(at);
            }
        }
    }
    let similar = distinct.examples(|at| kept_apart.contains(&at));
    context.warn("similar_labels", name, &similar, "kept apart from a label that differs only in case or a full stop, as neither spelling dominates");
    let merged = distinct.examples(|at| targets.contains_key(&at));
    context.warn(
        "merged_labels",
        name,
        &merged,
        "merged with the usual spelling of the same label",
    );
    distinct.respell(|at, _| {
        targets.get(&at).map_or(Respelling::Same, |&target| Respelling::Like(target))
    });
}

/// Spells each label as the training file did.
pub fn respell(distinct: &mut Distinct, trained: &Reading, source: &Reading) {
    let levels: Vec<String> = distinct.levels.iter().map(str::to_owned).collect();
    let spellings = trained.respell(&levels, source);
    if spellings != levels {
        distinct.respell(|at, _| Respelling::As(&spellings[at]));
    }
}
