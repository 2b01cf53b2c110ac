//! What the three kinds of workbook have in common.

use std::io::BufReader;

use calamine::{Data, Dimensions, Reader, Sheet};
use foldhash::HashMap;

use crate::Error;
use crate::format::Input;

pub struct Cell {
    /// From 0.
    pub row: u32,
    pub column: u32,
    /// Empty only if it has a formula with no result.
    pub value: Data,
    pub formula: Option<String>,
}

/// Answers whether to go on.
pub type Take<'a> = &'a mut dyn FnMut(Cell) -> Result<bool, Error>;

pub trait Book {
    fn sheets(&self) -> Vec<Sheet>;
    /// Those with a value or a formula, by row and then by column.
    fn each_cell(&mut self, sheet: &str, take: Take) -> Result<(), Error>;
    fn merged_cells(&mut self, sheet: &str) -> Result<Vec<Dimensions>, Error>;
}

/// A workbook that its library holds whole, each sheet as a full rectangle of values and one of formulas.
pub struct WholeBook<R> {
    pub reader: R,
    pub kind: &'static str,
    pub merged: HashMap<String, Vec<Dimensions>>,
}

/// For each place in such a rectangle, which is copied once to be read.
pub const BYTES_PER_PLACE: u64 = (size_of::<Data>() + size_of::<String>()) as u64;

impl<R: Reader<BufReader<Input>>> Book for WholeBook<R> {
    fn sheets(&self) -> Vec<Sheet> {
        self.reader.sheets_metadata().to_vec()
    }

    fn each_cell(&mut self, sheet: &str, take: Take) -> Result<(), Error> {
        let values = self.reader.worksheet_range(sheet).map_err(|_| Error::corrupt(self.kind))?;
        let formulas = self.reader.worksheet_formula(sheet).unwrap_or_default();
        let corners = || {
            [values.start(), values.end(), formulas.start(), formulas.end()].into_iter().flatten()
        };
        let span = |side: fn((u32, u32)) -> u32| {
            corners().map(side).min().unwrap_or(1)..=corners().map(side).max().unwrap_or(0)
        };
        let columns = span(|(_, column)| column);
        for (row, column) in
            span(|(row, _)| row).flat_map(|row| columns.clone().map(move |column| (row, column)))
        {
            let value = values.get_value((row, column)).cloned().unwrap_or_default();
            let formula =
                formulas.get_value((row, column)).filter(|text| !text.is_empty()).cloned();
            if (value != Data::Empty || formula.is_some())
                && !take(Cell { row, column, value, formula })?
            {
                break;
            }
        }
        Ok(())
    }

    fn merged_cells(&mut self, sheet: &str) -> Result<Vec<Dimensions>, Error> {
        Ok(self.merged.remove(sheet).unwrap_or_default())
    }
}
