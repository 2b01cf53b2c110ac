//! Puts the records of a chunk into a grid, leaving out those that are no rows.

use std::collections::VecDeque;

use super::chunks::Chunk;
use super::footer;
use super::header::Kind;
use super::split::{Delimiter, Record, Splitter};
use crate::error::counted;
use crate::grid::{Grid, Repair};
use crate::{Error, Limits, Reading};

/// What the top of the file settled about all its rows.
pub struct Rows<'a> {
    pub delimiter: Delimiter,
    /// One for each column.
    pub kinds: Vec<Kind>,
    /// The header's filled cells, to know it when it comes again.
    pub header: Vec<(usize, String)>,
    pub first_line: u64,
    /// A sheet's rows end at their last value, so a short one is no fault.
    pub is_sheet: bool,
    /// Saving the file again under another delimiter left some of those at the end of each line.
    pub has_leftovers: bool,
    /// The training columns, if the rows are to be predicted.
    pub expected: &'a [Reading],
    pub limits: &'a Limits,
}

impl Rows<'_> {
    pub fn read(&self, chunk: &Chunk, grid: &mut Grid) -> Result<(), Error> {
        let footer = if chunk.is_last { self.footer(chunk) } else { Vec::new() };
        let end = footer.first().map_or(chunk.text.len(), |(record, _)| record.start);
        let mut splitter = self.splitter(chunk);
        let mut record = Record::default();
        while splitter.at < end && splitter.read(&mut record) {
            if self.has_leftovers {
                record.drop_leftovers();
            }
            if record.line >= self.first_line {
                self.add(&record, grid)?;
            }
        }
        for (record, repair) in footer {
            // Bare line ends at the end of a file are not worth a word.
            if repair != Repair::Empty || record.cells.len() > 1 {
                grid.repairs.add(repair, record.line);
            }
        }
        Ok(())
    }

    fn splitter<'c>(&self, chunk: &'c Chunk) -> Splitter<'c> {
        Splitter::new(&chunk.text, chunk.first_line, self.delimiter, self.limits.columns)
    }

    fn footer<'c>(&self, chunk: &'c Chunk) -> Vec<(Record<'c>, Repair)> {
        let mut splitter = self.splitter(chunk);
        let (mut tail, mut record) = (VecDeque::<Record>::new(), Record::default());
        while splitter.read(&mut record) {
            // Thousands of empty rows often trail a sheet; one of each run is enough to judge by.
            let repeats_blank = record.is_blank() && tail.back().is_some_and(Record::is_blank);
            if record.line >= self.first_line
                && (!repeats_blank || tail.len() < footer::TAIL_RECORDS / 2)
            {
                let spare =
                    if tail.len() == footer::TAIL_RECORDS { tail.pop_front() } else { None };
                tail.push_back(std::mem::replace(&mut record, spare.unwrap_or_default()));
            }
        }
        let repairs = footer::find(tail.make_contiguous(), &self.kinds, self.expected);
        tail.drain(tail.len() - repairs.len()..).zip(repairs).collect()
    }

    #[inline]
    fn add(&self, record: &Record, grid: &mut Grid) -> Result<(), Error> {
        let width = self.kinds.len();
        if record.end - record.start > self.limits.cell_bytes {
            record.check_lengths(self.limits, grid.places.word)?;
        }
        if record.has_quotes {
            self.check_quotes(record, grid)?;
        }
        if let Some(repair) = self.reason_to_skip(record) {
            grid.repairs.add(repair, record.line);
            return Ok(());
        }
        if record.cells.len() != width {
            self.check_width(record, grid)?;
            grid.columns.iter_mut().skip(record.cells.len()).for_each(|column| column.push(""));
        }
        for (column, cell) in grid.columns.iter_mut().zip(&record.cells) {
            column.push(cell);
        }
        grid.end_row(record.line);
        let is_filler = !self.expected.is_empty() && !record.has_quotes && record.is_blank();
        grid.empty_tail = if is_filler { grid.empty_tail + 1 } else { 0 };
        Ok(())
    }

    fn reason_to_skip(&self, record: &Record) -> Option<Repair> {
        let width = self.kinds.len();
        if record.is_blank() {
            // In a file of one column, `""` is how a missing value is told from an empty line.
            let is_marked = width == 1 && record.has_quotes;
            // Skipping it would set every later prediction beside the wrong row.
            let holds_a_place =
                !self.expected.is_empty() && (record.cells.len() == width || self.is_sheet);
            return (!is_marked && !holds_a_place).then_some(Repair::Empty);
        }
        // Files joined end to end keep their byte order marks.
        let is_name = |(at, name): &(usize, String)| {
            let cell = record.cell(*at);
            cell == name
                || cell.strip_prefix('\u{feff}').is_some_and(|rest| rest.trim_matches('"') == name)
        };
        let could_be_row = self.header.len() < 2 && !self.kinds.iter().any(|kind| kind.is_value());
        if !could_be_row && !self.header.is_empty() && self.header.iter().all(is_name) {
            return Some(Repair::RepeatedHeader);
        }
        if record.cells.len() == width {
            return None;
        }
        let is_lone_text = record.cells.len() == 1 && Kind::of(record.cell(0)) == Kind::Word;
        let is_heading = is_lone_text
            && (self.kinds[0].is_value()
                || (!self.is_sheet && width > 2 && record.cell(0).contains(' ')));
        (is_heading || (record.is_comment() && !self.is_sheet)).then_some(Repair::Note)
    }

    fn check_quotes(&self, record: &Record, grid: &mut Grid) -> Result<(), Error> {
        record.check_quotes()?;
        if record.has_stray_quote {
            grid.repairs.add(Repair::StrayQuote, record.line);
        }
        // Two stray quotes make a well-formed cell of every row between them.
        if let (Delimiter::Byte(delimiter), 1.., width @ 3..) =
            (self.delimiter, record.inner_lines, self.kinds.len())
        {
            let delimiters = |cell: &str| cell.bytes().filter(|&byte| byte == delimiter).count();
            if record
                .cells
                .iter()
                .any(|cell| delimiters(cell) == (width - 1) * record.inner_lines as usize)
            {
                self.refuse_if_rows(record, delimiter.into())?;
                grid.repairs.add(Repair::SwallowedRows, record.line);
            }
        }
        Ok(())
    }

    /// Refuses a record each of whose lines would by itself be a row, with values in their columns.
    fn refuse_if_rows(&self, record: &Record, delimiter: char) -> Result<(), Error> {
        let text = record.cells.join(&delimiter.to_string());
        let is_row = |line: &str| {
            let cells = line.split(delimiter).zip(&self.kinds).filter(|(_, kind)| kind.is_value());
            let found: Vec<Kind> = cells.map(|(cell, _)| Kind::of(cell)).collect();
            line.split(delimiter).count() == self.kinds.len()
                && found.iter().any(|kind| kind.is_value())
                && !found.contains(&Kind::Word)
        };
        if !text.lines().all(is_row) {
            return Ok(());
        }
        let (first, last) = (record.line, record.line + record.inner_lines);
        let detail = format!(
            "a stray quote on line {first} pairs up with one on line {last}, and makes one cell of the rows between; remove or double them"
        );
        Err(Error::invalid("unclosed_quote", detail))
    }

    #[cold]
    fn check_width(&self, record: &Record, grid: &mut Grid) -> Result<(), Error> {
        let (cells, width) = (record.cells.len(), self.kinds.len());
        self.limits.check_columns(cells)?;
        // Short rows take more memory than their text, so the check after each chunk would be late.
        self.limits.check_table(8 * (grid.rows * width) as u64)?;
        let hint = match self.delimiter {
            _ if record.extent() > width => {
                "a cell that holds the delimiter needs quotes around it"
            }
            Delimiter::Spaces if cells < width => {
                "between spaces, a missing value must be written, as NA"
            }
            _ => {
                if cells < width && !self.is_sheet {
                    grid.repairs.add(Repair::Short, record.line);
                }
                return Ok(());
            }
        };
        let (cells, width) = (counted(cells, "cell"), counted(width, "column"));
        let detail = format!(
            "line {} has {cells}, but the table has {width}: {hint}; or set `delimiter`, if it is not `{}`",
            record.line,
            self.delimiter.name().escape_debug()
        );
        Err(Error::invalid("ragged_row", detail))
    }
}
