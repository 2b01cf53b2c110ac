//! Workbooks: `.xlsx`, `.xls` and `.ods`. One sheet is written out as delimited text, so that its
//! titles, footnotes and typed-in numbers get the same reading as those of a CSV file.

mod book;
mod ods;
mod text;
mod xls;
mod xlsx;

use book::Book;
use calamine::{Sheet, SheetType, SheetVisible};

use super::archive::Zip;
use super::{Input, csv};
use crate::error::{listed, quoted};
use crate::options::Settings;
use crate::{Error, Parsed, Warning};

/// How many cells of each sheet are counted, to tell a table from a page of notes.
const SURVEYED_CELLS: usize = 2000;

pub fn read_xlsx(input: &Input, zip: &mut Zip, settings: &Settings) -> Result<Parsed, Error> {
    read(&mut xlsx::open(input, zip, settings.limits)?, "xlsx", settings)
}

pub fn read_xls(input: &Input, settings: &Settings) -> Result<Parsed, Error> {
    read(&mut xls::open(input, settings.limits)?, "xls", settings)
}

pub fn read_ods(input: &Input, zip: &mut Zip, settings: &Settings) -> Result<Parsed, Error> {
    read(&mut ods::open(input, zip, settings)?, "ods", settings)
}

fn read(book: &mut dyn Book, kind: &str, settings: &Settings) -> Result<Parsed, Error> {
    let (sheet, warning) = match settings.sheet {
        Some(asked) => (find_sheet(book, asked)?, None),
        None => choose_sheet(book)?,
    };
    let text::SheetText { text, width, total_rows, uncalculated } =
        text::write_out(book, &sheet, settings)?;
    let mut parsed =
        csv::read_sheet(&text, width, &total_rows, settings).map_err(
            |error| match &uncalculated {
                Some(warning) if error.code == "no_rows" => {
                    Error { detail: warning.detail.clone(), ..error }
                }
                _ => error,
            },
        )?;
    parsed.warnings.extend(uncalculated.into_iter().chain(warning));
    (parsed.format.kind, parsed.format.sheet) = (kind.to_owned(), Some(sheet));
    Ok(parsed)
}

fn find_sheet(book: &dyn Book, asked: &str) -> Result<String, Error> {
    let names: Vec<String> = book.sheets().into_iter().map(|sheet| sheet.name).collect();
    let by_position = || names.get(asked.parse::<usize>().ok()?.checked_sub(1)?);
    let found =
        names.iter().find(|name| name.to_lowercase() == asked.to_lowercase()).or_else(by_position);
    found.cloned().ok_or_else(|| {
        let all = listed(names.iter().map(|name| quoted(name)), names.len());
        let detail = format!("no sheet is named {}; the workbook has {all}", quoted(asked));
        Error::invalid("unknown_sheet", detail).on("sheet")
    })
}

/// The first visible sheet that is not dwarfed by another, as a cover or a page of notes is.
fn choose_sheet(book: &mut dyn Book) -> Result<(String, Option<Warning>), Error> {
    let is_shown =
        |sheet: &Sheet| sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible;
    let mut sheets = Vec::new();
    for Sheet { name, .. } in book.sheets().into_iter().filter(is_shown) {
        // Cells that have a neighbour to their left weigh more: notes run down one column.
        let (mut weight, mut previous_row, mut n_cells) = (0, None, 0);
        book.each_cell(&name, &mut |cell| {
            weight += if previous_row.replace(cell.row) == Some(cell.row) { 8 } else { 1 };
            n_cells += 1;
            Ok(n_cells < SURVEYED_CELLS)
        })?;
        sheets.push((name, weight));
    }
    let heaviest = sheets.iter().map(|&(_, weight)| weight).max().unwrap_or(0);
    sheets.retain(|&(_, weight)| weight > 0 || heaviest == 0);
    let chosen = sheets.iter().position(|&(_, weight)| weight * 5 >= heaviest);
    let (name, _) =
        sheets
            .remove(chosen.ok_or_else(|| {
                Error::invalid("empty_file", "the workbook has no visible sheet")
            })?);
    let warning = (!sheets.is_empty()).then(|| {
        let others = listed(sheets.iter().map(|(name, _)| quoted(name)), sheets.len());
        Warning::new(
            "other_sheets",
            format!("Sheet {} was read, and not {others}; `sheet` chooses another.", quoted(&name)),
        )
    });
    Ok((name, warning))
}
