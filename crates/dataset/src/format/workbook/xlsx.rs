//! Excel's `.xlsx`, whose sheets are streamed.

use std::io::BufReader;

use calamine::{Data, Dimensions, Reader, Sheet, Xlsx};
use memchr::memmem;

use super::book::{Book, Cell, Take};
use crate::format::Input;
use crate::format::archive::Zip;
use crate::{Error, Limits};

pub struct XlsxBook {
    reader: Xlsx<BufReader<Input>>,
    /// They are listed after the cells, so that finding them takes a pass of its own.
    has_merged_cells: bool,
    /// Its writer could not calculate, and may have stored 0 for every result, as XlsxWriter does.
    is_uncalculated: bool,
}

fn corrupt<Cause>(_: Cause) -> Error {
    Error::corrupt("xlsx")
}

pub fn open(input: &Input, zip: &mut Zip, limits: &Limits) -> Result<XlsxBook, Error> {
    let (mut has_merged_cells, mut asks_for_calculation, mut has_zeros) = (false, false, false);
    zip.check_workbook(limits, &mut |xml| {
        // The word comes at least three times, so it is found even if a block's end splits it once.
        has_merged_cells |= memmem::find(xml, b"mergeCell").is_some();
        asks_for_calculation |= memmem::find(xml, b"fullCalcOnLoad=\"1\"").is_some();
        has_zeros |= memmem::find(xml, b"</f><v>0</v>").is_some();
    })?;
    let reader = Xlsx::new(BufReader::new(input.at(0))).map_err(corrupt)?;
    Ok(XlsxBook { reader, has_merged_cells, is_uncalculated: asks_for_calculation && has_zeros })
}

impl XlsxBook {
    /// Whether a formula has a result other than 0, which shows that the results are real.
    fn has_results(&mut self, sheet: &str) -> Result<bool, Error> {
        let mut cells = self.reader.worksheet_cells_reader(sheet).map_err(corrupt)?;
        while let Some(cell) = cells.next_cell_with_formula_metadata().map_err(corrupt)? {
            if cell.formula.is_some() && !is_zero(&cell.value.into()) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn is_zero(value: &Data) -> bool {
    matches!(value, Data::Float(0.0) | Data::Empty)
        || matches!(value, Data::DateTime(time) if time.as_f64() == 0.0)
}

impl Book for XlsxBook {
    fn sheets(&self) -> Vec<Sheet> {
        self.reader.sheets_metadata().to_vec()
    }

    fn each_cell(&mut self, sheet: &str, take: Take) -> Result<(), Error> {
        let has_results = !self.is_uncalculated || self.has_results(sheet)?;
        let mut cells = self.reader.worksheet_cells_reader(sheet).map_err(corrupt)?;
        while let Some(cell) = cells.next_cell_with_formula().map_err(corrupt)? {
            let ((row, column), formula, mut value) = (cell.pos, cell.formula, cell.value.into());
            if !has_results && formula.is_some() {
                value = Data::Empty;
            }
            if (value != Data::Empty || formula.is_some())
                && !take(Cell { row, column, value, formula })?
            {
                break;
            }
        }
        Ok(())
    }

    fn merged_cells(&mut self, sheet: &str) -> Result<Vec<Dimensions>, Error> {
        match self.has_merged_cells {
            true => self.reader.merge_cells_by_sheet_name(sheet).map_err(corrupt),
            false => Ok(Vec::new()),
        }
    }
}
