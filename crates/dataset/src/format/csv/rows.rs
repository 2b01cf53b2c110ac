//! Puts the records of a chunk into a grid, leaving out those that are no rows.

use std::collections::VecDeque;

use super::chunks::Chunk;
use super::footer;
use super::header::Kind;
use super::split::{Delimiter, Record, Splitter};
use crate::error::counted;
use crate::grid::{Grid, Repair};
use crate::{Error, Limits};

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
        let repairs = footer::find(tail.make_contiguous(), &self.kinds);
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
        Ok(())
    }

    fn reason_to_skip(&self, record: &Record) -> Option<Repair> {
        let width = self.kinds.len();
        // In a file of one column, `""` is how a missing value is told from an empty line.
        if record.is_blank() {
            return (width > 1 || !record.has_quotes).then_some(Repair::Empty);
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
                grid.repairs.add(Repair::SwallowedRows, record.line);
            }
        }
        Ok(())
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
