//! Excel workbooks. One sheet is written out as delimited text, so that its titles, footnotes and
//! typed-in numbers get the same reading as those of a CSV file.

use std::fmt::Write;
use std::io::BufReader;

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx};

use super::csv;
use super::input::{Input, Spool};
use crate::cell::label::LINE_SEPARATOR;
use crate::cell::number::write_unambiguously;
use crate::error::{listed, quoted};
use crate::options::Settings;
use crate::{Error, Parsed, Warning};

/// How many cells of each sheet are counted, to tell a table from a page of notes.
const SURVEYED_CELLS: usize = 2000;
/// Excel's own limit.
const MOST_ROWS: u32 = 1 << 20;

type Workbook = Xlsx<BufReader<Input>>;

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::damaged("xlsx", cause)
}

pub fn read(input: &Input, settings: &Settings) -> Result<Parsed, Error> {
    let mut workbook = Xlsx::new(BufReader::new(input.at(0))).map_err(damaged)?;
    let (sheet, warning) = match settings.sheet {
        Some(asked) => (find_sheet(&workbook, asked)?, None),
        None => choose_sheet(&mut workbook)?,
    };
    let (text, width) = write_out(&mut workbook, &sheet, settings)?;
    let mut parsed = csv::read_sheet(&text, width, settings)?;
    parsed.warnings.extend(warning);
    (parsed.format.kind, parsed.format.sheet) = ("xlsx".to_owned(), Some(sheet));
    Ok(parsed)
}

fn find_sheet(workbook: &Workbook, asked: &str) -> Result<String, Error> {
    let names = workbook.sheet_names();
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
fn choose_sheet(workbook: &mut Workbook) -> Result<(String, Option<Warning>), Error> {
    let is_shown = |sheet: &&calamine::Sheet| {
        sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible
    };
    let names: Vec<String> = workbook
        .sheets_metadata()
        .iter()
        .filter(is_shown)
        .map(|sheet| sheet.name.clone())
        .collect();
    let mut sheets = Vec::new();
    for name in names {
        // Cells that have a neighbour to their left weigh more: notes run down one column.
        let (mut weight, mut previous_row) = (0, None);
        let mut cells = workbook.worksheet_cells_reader(&name).map_err(damaged)?;
        for _ in 0..SURVEYED_CELLS {
            let Some(cell) = cells.next_cell().map_err(damaged)? else { break };
            if *cell.get_value() != DataRef::Empty {
                let row = Some(cell.get_position().0);
                weight += if std::mem::replace(&mut previous_row, row) == row { 8 } else { 1 };
            }
        }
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

/// The sheet as tab-separated text with a line for each row, and the width of its widest row.
fn write_out(
    workbook: &mut Workbook,
    sheet: &str,
    settings: &Settings,
) -> Result<(Input, usize), Error> {
    let mut cells = workbook.worksheet_cells_reader(sheet).map_err(damaged)?;
    let mut spool = Spool::new(settings);
    let mut text = String::new();
    let (mut last, mut width) = (None, 0);
    while let Some(cell) = cells.next_cell().map_err(damaged)? {
        let (row, column) = cell.get_position();
        if *cell.get_value() == DataRef::Empty {
            continue;
        }
        if last >= Some((row, column)) || row >= MOST_ROWS {
            return Err(damaged(format!("a cell of row {} is out of place", u64::from(row) + 1)));
        }
        width = width.max(column as usize + 1);
        settings.limits.check_columns(width)?;
        let (last_row, last_column) = last.replace((row, column)).unwrap_or((0, 0));
        text.clear();
        text.extend((last_row..row).map(|_| '\n'));
        text.extend((if row == last_row { last_column } else { 0 }..column).map(|_| '\t'));
        write_cell(&mut text, cell.get_value());
        spool.push(text.as_bytes())?;
    }
    Ok((spool.finish()?, width))
}

fn write_cell(text: &mut String, value: &DataRef) {
    match value {
        DataRef::Int(number) => write_unambiguously(text, number),
        DataRef::Float(number) => write_unambiguously(text, number),
        DataRef::Bool(truth) => _ = write!(text, "{truth}"),
        DataRef::Error(error) => _ = write!(text, "{error}"),
        DataRef::DateTime(moment) => write_moment(text, moment),
        DataRef::SharedString(words) => write_words(text, words),
        DataRef::String(words) | DataRef::DateTimeIso(words) | DataRef::DurationIso(words) => {
            write_words(text, words)
        }
        DataRef::Empty => {}
    }
}

/// With no line break of their own, so that lines stay rows.
fn write_words(text: &mut String, words: &str) {
    let words = words.replace('"', "\"\"").replace("\r\n", "\n");
    text.push('"');
    text.extend(words.chars().map(|character| {
        if matches!(character, '\r' | '\n') { LINE_SEPARATOR } else { character }
    }));
    text.push('"');
}

fn write_moment(text: &mut String, moment: &ExcelDateTime) {
    if moment.is_duration() {
        return write_unambiguously(text, (moment.as_f64() * 86_400_000.0).round() / 1000.0);
    }
    let (year, month, day, hour, minute, second, millisecond) = moment.to_ymd_hms_milli();
    if moment.as_f64() >= 1.0 {
        _ = write!(text, "{year:04}-{month:02}-{day:02}");
    }
    if moment.as_f64() < 1.0 || moment.as_f64().fract() != 0.0 {
        _ = write!(text, " {hour:02}:{minute:02}:{second:02}.{millisecond:03}");
    }
}
