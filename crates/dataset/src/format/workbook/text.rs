//! A sheet as tab-separated text, with a line for each row.

use std::collections::BTreeMap;
use std::fmt::Write;

use calamine::{Data, ExcelDateTime};
use foldhash::HashMap;

use super::book::{Book, Cell};
use crate::cell::duration::{self, DAY_S};
use crate::cell::label::LINE_SEPARATOR;
use crate::cell::number::write_unambiguously;
use crate::error::{EXAMPLES, counted, listed};
use crate::format::input::{Input, Spool};
use crate::options::Settings;
use crate::{Error, Warning};

/// Excel's own limit.
const MOST_ROWS: u32 = 1 << 20;

pub struct SheetText {
    pub text: Input,
    /// Of its widest row.
    pub width: usize,
    /// From 1, the rows whose formulas sum up others.
    pub total_rows: Vec<u64>,
    pub uncalculated: Option<Warning>,
}

pub fn write_out(
    book: &mut dyn Book,
    sheet: &str,
    settings: &Settings,
) -> Result<SheetText, Error> {
    // Only downwards: a cell that is merged across is a title or a heading over several columns.
    let tall = book.merged_cells(sheet)?.into_iter().filter(|cells| cells.end.0 > cells.start.0);
    let mut writer = Writer {
        spool: Spool::new(settings),
        last_rows: tall.map(|cells| (cells.start, cells.end.0)).collect(),
        reaching: BTreeMap::new(),
        line: 0,
        total_rows: Vec::new(),
        uncalculated: (0, Vec::new()),
    };
    let (mut row, mut width) = (Vec::<Cell>::new(), 0);
    book.each_cell(sheet, &mut |cell| {
        let last = row.last().map(|last| (last.row, last.column));
        if last >= Some((cell.row, cell.column)) || cell.row >= MOST_ROWS {
            return Err(Error::damaged(
                "workbook",
                &format!("a cell of row {} is out of place", u64::from(cell.row) + 1),
            ));
        }
        width = width.max(cell.column as usize + 1);
        settings.limits.check_columns(width)?;
        if last.is_some_and(|(last_row, _)| last_row < cell.row) {
            writer.write(&std::mem::take(&mut row))?;
        }
        row.push(cell);
        Ok(true)
    })?;
    writer.write(&row)?;
    let Writer { spool, total_rows, uncalculated: (count, examples), .. } = writer;
    let detail = format!(
        "{} with a formula but no stored result read as missing: {}. To calculate them, open the workbook in a spreadsheet program and save it.",
        counted(count, "cell"),
        listed(examples, count)
    );
    let uncalculated = (count > 0).then(|| Warning::new("uncalculated_formulas", detail));
    Ok(SheetText { text: spool.finish()?, width, total_rows, uncalculated })
}

struct Writer<'a> {
    spool: Spool<'a>,
    /// Of each merged cell, by its first row and column.
    last_rows: HashMap<(u32, u32), u32>,
    /// By column, the last row and the text of a merged cell that started above.
    reaching: BTreeMap<u32, (u32, String)>,
    /// From 0, the one that is being written.
    line: u32,
    total_rows: Vec<u64>,
    /// How many cells are, and the names of the first.
    uncalculated: (usize, Vec<String>),
}

impl Writer<'_> {
    fn write(&mut self, cells: &[Cell]) -> Result<(), Error> {
        let Some(&Cell { row, .. }) = cells.first() else { return Ok(()) };
        let is_total = is_total(cells);
        self.total_rows.extend(is_total.then_some(u64::from(row) + 1));
        self.reaching.retain(|_, (last_row, _)| *last_row >= row);
        let mut text = "\n".repeat((row - std::mem::replace(&mut self.line, row)) as usize);
        let mut cells = cells.iter().peekable();
        let last_reaching = self.reaching.last_key_value().map_or(0, |(&column, _)| column);
        for column in 0.. {
            let start = text.len();
            let own = cells.next_if(|cell| cell.column == column);
            match (self.reaching.get(&column), own) {
                (Some((_, above)), _) => text.push_str(above),
                (None, Some(Cell { value: Data::Empty, .. })) if !is_total => {
                    let (count, examples) = &mut self.uncalculated;
                    *count += 1;
                    examples.extend(
                        (*count <= EXAMPLES).then(|| format!("{}{}", letters(column), row + 1)),
                    );
                }
                (None, Some(cell)) => write_value(&mut text, &cell.value),
                (None, None) => {}
            }
            if let Some(&last_row) = own.and_then(|_| self.last_rows.get(&(row, column))) {
                self.reaching.insert(column, (last_row, text[start..].to_owned()));
            }
            if cells.peek().is_none() && column >= last_reaching {
                break;
            }
            text.push('\t');
        }
        self.spool.push(text.as_bytes())
    }
}

/// Whether no number of a row was typed in, and one of its formulas sums up its own column.
fn is_total(cells: &[Cell]) -> bool {
    let is_typed_in =
        |cell: &Cell| cell.formula.is_none() && !matches!(cell.value, Data::String(_));
    let sums_column = |cell: &Cell| {
        let Some(formula) = cell.formula.as_ref().filter(|formula| !formula.contains('!')) else {
            return false;
        };
        // Without OpenDocument's `of:=SUM([.B2:.B5])`.
        let formula =
            formula.trim_start_matches("of:").replace(['=', '$', '[', ']', '.'], "").to_uppercase();
        let own = letters(cell.column);
        let is_own =
            |name: &str| name.trim_end_matches(|character: char| character.is_ascii_digit()) == own;
        formula.split_once('(').is_some_and(|(function, arguments)| match function {
            "SUM" | "AVERAGE" => arguments.trim_end_matches(')').split([':', ',', ';']).all(is_own),
            function => function == "SUBTOTAL",
        })
    };
    !cells.iter().any(is_typed_in) && cells.iter().any(sums_column)
}

/// A, B, … Z, AA.
fn letters(column: u32) -> String {
    let first = if column < 26 { String::new() } else { letters(column / 26 - 1) };
    format!("{first}{}", char::from(b'A' + (column % 26) as u8))
}

fn write_value(text: &mut String, value: &Data) {
    match value {
        Data::Int(number) => write_unambiguously(text, number),
        Data::Float(number) => write_unambiguously(text, number),
        Data::Bool(truth) => _ = write!(text, "{truth}"),
        Data::Error(error) => _ = write!(text, "{error}"),
        Data::DateTime(moment) => write_moment(text, moment),
        Data::String(words) | Data::DateTimeIso(words) | Data::DurationIso(words) => {
            write_words(text, words)
        }
        Data::Empty => {}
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
        return text
            .push_str(&duration::render((moment.as_f64() * DAY_S * 1000.0).round() / 1000.0));
    }
    let (year, month, day, hour, minute, second, millisecond) = moment.to_ymd_hms_milli();
    if moment.as_f64() >= 1.0 {
        _ = write!(text, "{year:04}-{month:02}-{day:02}");
    }
    if moment.as_f64() < 1.0 || moment.as_f64().fract() != 0.0 {
        _ = write!(text, " {hour:02}:{minute:02}:{second:02}.{millisecond:03}");
    }
}
