//! What the folders of a zip say of each image in it: its class, and its side of a split.

use std::collections::{BTreeMap, BTreeSet};

use crate::cell::label::side_named;
use crate::error::{listed, quoted};
use crate::{Labels, Warning};

/// The folders that an image is in, outermost first.
type Folders<'a> = &'a [&'a str];

pub struct Placement {
    pub labels: Labels,
    /// If there are folders such as `train` and `test`. An image outside them has no side or label.
    pub sides: Option<Labels>,
    pub doubt: Option<Warning>,
    /// A folder named `0.5` is a class, but such a label in a table is not.
    pub may_be_quantity: bool,
}

/// The class is the outermost folder that is neither around all the others nor a side of a split.
pub fn place(paths: &[&str]) -> Placement {
    let all: Vec<Vec<&str>> = paths.iter().map(|path| folders_of(path)).collect();
    let rest = unwrapped(all.iter().map(Vec::as_slice).collect());
    let swapped = with_sides_outermost(&rest);
    let mut rest = swapped.as_ref().map_or(rest, |all| all.iter().map(Vec::as_slice).collect());
    let sides = is_split(&rest).then(|| rest.iter().map(|path| side(path)).collect::<Vec<_>>());
    if let Some(sides) = &sides {
        let within = rest.iter().zip(sides).map(|(path, side)| match side {
            // An archive of each side, unpacked, often repeats the side's name.
            Some(_) => &path[path.iter().take_while(|name| **name == path[0]).count()..],
            None => &[],
        });
        rest = unwrapped(within.collect());
    }
    let sides = sides.map(|sides| sides.into_iter().map(Option::unwrap_or_default).collect());
    Placement {
        labels: rest.iter().map(|path| path.first().unwrap_or(&"")).collect(),
        sides: sides.filter(|sides: &Labels| sides.levels.len() > 1),
        doubt: doubt(&rest),
        may_be_quantity: false,
    }
}

fn folders_of(path: &str) -> Vec<&str> {
    let mut names: Vec<&str> = path.split('/').collect();
    names.pop();
    names.retain(|name| !matches!(*name, "" | "."));
    names
}

/// Without the folders that hold all the others. A stray image beside one does not make it a class.
fn unwrapped(mut paths: Vec<Folders>) -> Vec<Folders> {
    loop {
        let mut outermost = paths.iter().filter_map(|path| path.first());
        let first = outermost.next();
        // The last folder is no wrapper, but the class of a set that has only one.
        if !(outermost.all(|name| Some(name) == first) && paths.iter().any(|path| path.len() > 1)) {
            return paths;
        }
        paths.iter_mut().for_each(|path| *path = path.get(1..).unwrap_or_default());
    }
}

/// With no folders below it, `train` is a class like any other.
fn is_split(paths: &[Folders]) -> bool {
    let sides: BTreeSet<_> = paths.iter().filter_map(|path| side(path)).collect();
    let nested: BTreeSet<_> =
        paths.iter().filter(|path| path.len() > 1).map(|path| side(path)).collect();
    nested.contains(&Some("train")) && (sides.len() > 1 || nested.len() == 1)
}

fn side(path: Folders) -> Option<&'static str> {
    side_in(path.first()?)
}

/// The side that a word of a name or a path stands for, as in `seg_train` or `data/test.csv`.
pub fn side_in(name: &str) -> Option<&'static str> {
    name.split(|character: char| !character.is_ascii_alphabetic()).find_map(side_named)
}

/// Turns `cat/train` into `train/cat`, if every class has only such folders.
fn with_sides_outermost<'a>(paths: &[&[&'a str]]) -> Option<Vec<Vec<&'a str>>> {
    let swap = |path: &&[&'a str]| match path {
        [class, inner, rest @ ..] => side(&[inner]).map(|_| [&[*inner, *class], rest].concat()),
        _ => Some(Vec::new()),
    };
    let is_beside_no_sides = paths.iter().all(|path| path.len() != 1);
    let swapped: Vec<Vec<&str>> = paths.iter().map(swap).collect::<Option<_>>()?;
    let has_sides = is_split(&swapped.iter().map(Vec::as_slice).collect::<Vec<_>>());
    (is_beside_no_sides && has_sides && !is_split(paths)).then_some(swapped)
}

/// If every class has the same folders, those may be what was meant.
fn doubt(paths: &[Folders]) -> Option<Warning> {
    let mut below: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for path in paths.iter().filter(|path| !path.is_empty()) {
        below.entry(path[0]).or_default().extend(path.get(1));
    }
    let inner = below.values().next().filter(|inner| inner.len() > 1)?;
    below.values().all(|other| other == inner).then(|| {
        let classes = listed(below.keys().map(|name| quoted(name)), below.len());
        let inner = listed(inner.iter().map(|name| quoted(name)), inner.len());
        let detail = format!(
            "The classes are {classes}, but each holds {inner}. If those are the classes, zip them as the outer folders."
        );
        Warning::new("nested_folders", detail)
    })
}
