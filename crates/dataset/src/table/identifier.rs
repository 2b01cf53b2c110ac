//! Whether a number column only names its row. Being distinct or sorted is not enough: so are
//! prices, times and doses.

use super::{Cells, LARGEST_EXACT};
use crate::cell::label::words;

/// A column with one of these names may count 1, 2, 3, … and still measure something.
const MEASURES: &[&str] = &[
    "x",
    "y",
    "t",
    "time",
    "second",
    "minute",
    "hour",
    "day",
    "week",
    "month",
    "quarter",
    "year",
    "age",
    "period",
    "step",
    "epoch",
    "cycle",
    "trial",
    "round",
    "dose",
    "depth",
    "distance",
    "size",
    "length",
    "level",
    "rank",
    "position",
    "count",
    "target",
    "temperature",
];

/// A column with one of these names and distinct whole numbers numbers its rows.
const COUNTERS: &[&str] = &[
    "index",
    "idx",
    "row",
    "rowid",
    "rownum",
    "rowname",
    "rownames",
    "rownumber",
    "no",
    "nr",
    "sno",
    "slno",
    "srno",
    "serialno",
    "serialnumber",
];

/// What pandas calls its index, which repeats where tables were joined.
const INDEXES: &[&str] = &["", "Unnamed: 0", "__index_level_0__"];

/// Fewer rows than this count up by chance too easily.
const FEWEST_UNNAMED_ROWS: usize = 20;

/// Whether a name says "identifier": `id`, `customerID`, `order_no`, `Row`, `#`.
pub fn is_id_name(name: &str) -> bool {
    is_key_name(name)
        || matches!(name, "#" | "№")
        || INDEXES.contains(&name)
        || COUNTERS.contains(&words(name).concat().as_str())
}

/// Whether a name says which thing a row is about, as `customerID` does and a mere `Row` does not.
pub fn is_key_name(name: &str) -> bool {
    let words = words(name);
    let is_id =
        |word: &String| matches!(word.as_str(), "id" | "qid" | "uid" | "uuid" | "guid" | "key");
    let is_numbered = |thing: &str| {
        [
            "account", "case", "customer", "employee", "invoice", "order", "patient", "phone",
            "record", "user",
        ]
        .contains(&thing)
    };
    let names_a_record = match words.as_slice() {
        [.., _, last] if last == "nr" => true,
        [.., thing, last] => is_numbered(thing) && ["no", "num", "number"].contains(&&**last),
        [only] => only.strip_suffix("id").is_some_and(is_numbered),
        [] => false,
    };
    names_a_record
        || words.first().is_some_and(|first| first == "id")
        || words.last().is_some_and(is_id)
}

/// Whether a name says that its numbers measure something: `age`, `dose_mg`, `years`.
pub fn is_measure_name(name: &str) -> bool {
    is_named_like(name, MEASURES)
}

fn is_named_like(name: &str, names: &[&str]) -> bool {
    let is_listed =
        |word: &str| names.contains(&word) || names.contains(&word.trim_end_matches('s'));
    words(name).iter().any(|word| is_listed(word))
}

/// Whether a name says that its digits are no quantity: `zip`, `postal_code`, `PLZ`.
pub fn is_code_name(name: &str) -> bool {
    const PLACES: &[&str] =
        &["zip", "zipcode", "postcode", "postalcode", "plz", "postleitzahl", "fips"];
    let words = words(name);
    let stem = words.strip_suffix(&["code".to_owned()]).unwrap_or(&words);
    stem.last().is_some_and(|last| PLACES.contains(&&**last) || (last == "postal" && stem != words))
}

pub(super) fn is_identifier(name: &str, cells: &Cells, values: &[f64]) -> bool {
    let filled = values.iter().copied().filter(|value| !value.is_nan());
    if values.len() < 3 || !filled.clone().all(|value| value.trunc() == value) {
        return false;
    }
    let is_nearly_distinct = || {
        let distinct = match cells {
            Cells::Coded { levels, .. } => levels.len(),
            _ => count_distinct(filled.clone().collect()),
        };
        distinct >= 3 && distinct * 10 >= filled.clone().count() * 9
    };
    if is_id_name(name) {
        return INDEXES.contains(&name) || is_nearly_distinct();
    }
    if is_measure_name(name) || is_named_like(name, &["timestamp", "ts", "date", "at", "ns"]) {
        return false;
    }
    let is_long =
        matches!(cells, Cells::Coded { .. }) && filled.clone().all(|x| x >= LARGEST_EXACT);
    let counts_rows = (values[0] == 0.0 || values[0] == 1.0)
        && values.windows(2).all(|pair| pair[1] == pair[0] + 1.0);
    (counts_rows && values.len() >= FEWEST_UNNAMED_ROWS) || (is_long && is_nearly_distinct())
}

fn count_distinct(mut values: Vec<f64>) -> usize {
    values.sort_unstable_by(f64::total_cmp);
    values.dedup();
    values.len()
}
