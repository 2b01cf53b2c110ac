//! Gives every column a name that is tidy and its own.

use foldhash::{HashMap, HashSet};

use crate::Reading;
use crate::cell::label::{fold, is_blank, position_in, positional, tidy};
use crate::cell::zone::Zone;

#[derive(Clone)]
pub struct Name {
    pub text: String,
    pub origin: NameOrigin,
    pub declared: Declared,
}

impl Name {
    pub fn new(text: String, origin: NameOrigin) -> Self {
        Self { text, origin, declared: Declared::default() }
    }
}

/// What a file says of a column beside its values.
#[derive(Clone, Default)]
pub struct Declared {
    pub kind: DeclaredKind,
    pub zone: Option<Zone>,
    /// It only names the rows.
    pub is_index: bool,
    /// If it is one item of a column of lists, their length.
    pub list_len: Option<usize>,
    /// The header has a second row.
    pub has_subheading: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum DeclaredKind {
    #[default]
    Unknown,
    /// Never numbers, but dates are often left as strings.
    Strings,
    Categories,
    /// Some cells were lists, and are written in brackets.
    Lists,
}

#[derive(Clone, Copy, PartialEq)]
pub enum NameOrigin {
    Given,
    /// The file gave none.
    Missing,
    /// An earlier column has the name that the file gave.
    Repeated,
}

/// Names for these headings. One that matches a training column but for case takes its name.
pub fn name_columns(headings: &[impl AsRef<str>], expected: &[Reading]) -> Vec<Name> {
    let one_line = |heading: &str| tidy(heading).split_whitespace().collect::<Vec<_>>().join(" ");
    let headings: Vec<String> = headings.iter().map(|heading| one_line(heading.as_ref())).collect();
    let given: HashSet<&str> = headings.iter().map(String::as_str).collect();
    let absent = expected.iter().filter(|reading| !given.contains(reading.name.as_str()));
    let mut absent: HashMap<String, &str> =
        absent.map(|reading| (fold(&reading.name), &*reading.name)).collect();
    let wanted: HashSet<&str> = expected.iter().map(|reading| reading.name.as_str()).collect();
    let mut uses: HashMap<String, usize> = HashMap::default();
    let mut names = Vec::with_capacity(headings.len());
    for (position, heading) in headings.iter().enumerate() {
        let mut name = Name::new(heading.to_string(), NameOrigin::Given);
        if is_blank(heading) {
            name = Name::new(positional(position + 1), NameOrigin::Missing);
        } else if !absent.is_empty() && !wanted.contains(heading.as_str()) {
            name.text = absent.remove(&fold(heading)).map_or(name.text, str::to_owned);
        }
        let is_reserved = name.origin == NameOrigin::Missing && given.contains(name.text.as_str());
        let stem = name.text.clone();
        let mut count = uses.get(&stem).copied().unwrap_or(usize::from(is_reserved));
        while count > 0 && (uses.contains_key(&name.text) || given.contains(name.text.as_str())) {
            count += 1;
            name.text = format!("{stem}_{count}");
        }
        if count > 0 && name.origin == NameOrigin::Given {
            name.origin = NameOrigin::Repeated;
        }
        uses.insert(name.text.clone(), 1);
        uses.insert(stem, count.max(1));
        names.push(name);
    }
    names
}

/// Names for a file with no header. If it has exactly as many columns as a model has features, and
/// so too few to be laid out like the training file, they are the features in order.
pub fn name_by_position(width: usize, expected: &[Reading]) -> Vec<Name> {
    let positions: Option<Vec<usize>> =
        expected.iter().map(|reading| position_in(&reading.name)).collect();
    let mut positions =
        positions.filter(|all| all.len() == width).unwrap_or_else(|| (1..=width).collect());
    positions.sort_unstable();
    let name = |position: usize| Name::new(positional(position), NameOrigin::Missing);
    positions.into_iter().map(name).collect()
}
