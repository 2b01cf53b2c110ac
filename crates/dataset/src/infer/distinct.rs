//! A text column as its distinct values and their counts, from which every decision is made.

use std::borrow::Cow;

use crate::cell::label;
use crate::grid::{Dictionary, Examples, Text};
use crate::table::{MISSING, Strings, recode};

pub struct Distinct {
    /// Tidy, and none of them empty.
    pub levels: Strings,
    pub counts: Vec<usize>,
    pub codes: Vec<u32>,
    /// Cells that differed from a commoner spelling only in spaces or invisible characters.
    pub respaced: Examples,
}

impl Distinct {
    pub fn new(text: Text) -> Self {
        let Text { dictionary, codes } = text;
        let levels = dictionary.into_levels();
        let mut counts = vec![0; levels.len()];
        for &code in codes.iter().filter(|&&code| code != MISSING) {
            counts[code as usize] += 1;
        }
        let mut distinct = Self { levels, counts, codes, respaced: Examples::default() };
        // A level has no cells if its rows were skipped.
        if distinct.iter().any(|(level, count)| count == 0 || label::tidy(level) != level) {
            distinct.tidy();
        }
        distinct
    }

    fn tidy(&mut self) {
        let (levels, new_codes) =
            self.respelled(|at, level| label::tidy(if self.counts[at] > 0 { level } else { "" }));
        let mut commonest = vec![None::<usize>; levels.len()];
        for (old, &new) in new_codes.iter().enumerate().filter(|&(_, &new)| new != MISSING) {
            let best = &mut commonest[new as usize];
            if best.is_none_or(|best| self.counts[old] > self.counts[best]) {
                *best = Some(old);
            }
        }
        let is_rarer = |old: usize| {
            commonest.get(new_codes[old] as usize).is_some_and(|&best| best != Some(old))
        };
        self.respaced = self.examples(is_rarer);
        self.replace(levels, &new_codes);
    }

    /// Each level with its count.
    pub fn iter(&self) -> impl Iterator<Item = (&str, usize)> + Clone {
        self.levels.iter().zip(self.counts.iter().copied())
    }

    /// How many cells are not empty.
    pub fn filled(&self) -> usize {
        self.counts.iter().sum()
    }

    /// The cells whose level is picked.
    pub fn examples(&self, is_picked: impl Fn(usize) -> bool) -> Examples {
        let picked: Vec<bool> = (0..self.levels.len()).map(is_picked).collect();
        let mut examples = Examples::default();
        if picked.contains(&true) {
            for (row, &code) in self.codes.iter().enumerate() {
                if picked.get(code as usize) == Some(&true) {
                    examples.add(row, self.levels.get(code as usize));
                }
            }
        }
        examples
    }

    /// Gives each level a new spelling. Levels spelled alike merge, and an empty one is missing.
    pub fn respell<'a>(&mut self, spell: impl for<'s> Fn(usize, &'s str) -> Respelling<'a>) {
        let (levels, new_codes) = self.respelled(|index, level| match spell(index, level) {
            Respelling::Same => Cow::Borrowed(level),
            Respelling::Like(other) => Cow::Borrowed(self.levels.get(other)),
            Respelling::As(text) => Cow::Owned(text.to_owned()),
            Respelling::Missing => Cow::Borrowed(""),
        });
        self.replace(levels, &new_codes);
    }

    fn respelled<'s>(
        &'s self,
        spell: impl Fn(usize, &'s str) -> Cow<'s, str>,
    ) -> (Strings, Vec<u32>) {
        let mut dictionary = Dictionary::default();
        let code = |(index, level)| match spell(index, level) {
            spelling if spelling.is_empty() => MISSING,
            spelling => dictionary.code(&spelling),
        };
        let new_codes = self.levels.iter().enumerate().map(code).collect();
        (dictionary.into_levels(), new_codes)
    }

    fn replace(&mut self, levels: Strings, new_codes: &[u32]) {
        let mut counts = vec![0; levels.len()];
        for (&new, count) in new_codes.iter().zip(&self.counts).filter(|&(&new, _)| new != MISSING)
        {
            counts[new as usize] += count;
        }
        recode(&mut self.codes, new_codes);
        (self.levels, self.counts) = (levels, counts);
    }
}

pub enum Respelling<'a> {
    Same,
    /// As the level with this index.
    Like(usize),
    As(&'a str),
    Missing,
}
