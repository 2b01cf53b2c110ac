//! What deciding about one column needs to know, and what comes of it.

use foldhash::HashMap;

use super::Distinct;
use crate::cell::date::DateFormat;
use crate::cell::number::{Decimal, unbounded};
use crate::cell::zone::Offsets;
use crate::error::{counted, listed, quoted};
use crate::grid::names::{DeclaredKind, Name};
use crate::grid::{Custom, Examples, Places};
use crate::options::Settings;
use crate::table::Notation;
use crate::{ColumnType, Error, Reading, Warning};

/// What the levels of a column of numbers or dates stand for.
pub struct LevelValues {
    /// NaN where a level has none.
    pub of_levels: Vec<f64>,
    pub offsets: Offsets,
    /// Each was read by itself, so that later cells can be too.
    pub are_self_evident: bool,
}

/// What all columns have in common.
pub struct Context<'a> {
    pub settings: &'a Settings<'a>,
    pub trained: HashMap<&'a str, &'a Reading>,
    pub places: &'a Places,
    pub custom: Custom,
    /// What other columns prove, if they agree.
    pub decimal: Option<Decimal>,
    pub date_order: Option<DateFormat>,
    pub warnings: Vec<Warning>,
}

impl<'a> Context<'a> {
    pub fn subject<'s>(&self, name: &'s Name, distinct: &'s Distinct) -> Subject<'s>
    where
        'a: 's,
    {
        let (declared, name) = (name.declared.kind, name.text.as_str());
        Subject { name, declared, distinct, trained: self.trained.get(name).copied() }
    }

    /// Reports that `what` happened to these cells, if there are any.
    pub fn warn(&mut self, code: &str, column: &str, cells: &Examples, what: &str) {
        if cells.count > 0 {
            let (count, examples) = (counted(cells.count, "cell"), self.list(cells));
            let detail = format!("{count} of column {} {what}: {examples}.", quoted(column));
            self.warnings.push(Warning::new(code, detail));
        }
    }

    pub fn warn_of_strays(&mut self, column: &str, kind: ColumnType, cells: &Examples) {
        let (code, value) = words_for(kind);
        self.warn(code, column, cells, &format!("read as missing, not being a {value}"));
    }

    /// For a file to predict whose column is mostly not what the model was trained on.
    pub fn refuse_strays(&self, column: &str, kind: ColumnType, cells: &Examples) -> Error {
        let ((code, value), examples) = (words_for(kind), self.list(cells));
        let detail = format!("column {} must hold {value}s, but has {examples}", quoted(column));
        Error::invalid(code, detail).on("rows")
    }

    fn list(&self, cells: &Examples) -> String {
        let locate =
            |(row, text): &(usize, String)| format!("{} on {}", quoted(text), self.places.of(*row));
        listed(cells.first.iter().map(locate), cells.count)
    }
}

/// The code for a cell that is no value of this kind, and the word for one that is.
fn words_for(kind: ColumnType) -> (&'static str, &'static str) {
    if kind == ColumnType::Datetime { ("not_a_date", "date") } else { ("not_a_number", "number") }
}

/// The column that is being decided.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub name: &'a str,
    pub declared: DeclaredKind,
    pub distinct: &'a Distinct,
    /// How it was read in training, if this file is to be predicted.
    pub trained: Option<&'a Reading>,
}

impl Subject<'_> {
    /// "`1,234` on line 2".
    pub fn locate(&self, level: &str, context: &Context) -> String {
        let cells = self.distinct.examples(|at| unbounded(self.distinct.levels.get(at)) == level);
        format!(
            "{} on {}",
            quoted(level),
            context.places.of(cells.first.first().map_or(0, |&(row, _)| row))
        )
    }
}

/// A notation, and what to tell the user if it rests on custom rather than on the file.
pub struct Choice {
    pub notation: Notation,
    pub doubt: Option<Warning>,
}

impl Choice {
    pub fn sure(notation: Notation) -> Self {
        Self { notation, doubt: None }
    }

    pub fn doubted(self, code: &str, detail: String) -> Self {
        Self { doubt: Some(Warning::new(code, detail)), ..self }
    }
}
