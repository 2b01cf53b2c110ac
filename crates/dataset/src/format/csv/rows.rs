//! Puts the records of a chunk into a grid, leaving out those that are no rows.

use std::collections::VecDeque;

use foldhash::HashSet;
use memchr::memmem;

use super::chunks::Chunk;
use super::footer;
use super::sample::Kind;
use super::split::{Record, Splitter};
use crate::Error;
use crate::cell::label::is_blank;
use crate::delimiter::Delimiter;
use crate::error::counted;
use crate::grid::{Grid, Repair};
use crate::options::Settings;

/// So many lines above a repeat of the header may be its titles.
const MOST_TITLES: usize = 6;

/// What the top of the file settled about all its rows.
pub struct Rows<'a> {
    pub delimiter: Delimiter,
    /// One for each column.
    pub kinds: Vec<Kind>,
    /// The header's filled cells, to know it when it comes again.
    pub header: Vec<(usize, String)>,
    /// Its line as it is written, and the first cell of each title above it.
    pub header_text: String,
    pub titles: HashSet<String>,
    /// The labels of the first column, if it has no others.
    pub first_labels: Option<HashSet<String>>,
    pub first_line: u64,
    /// Saving the file again under another delimiter left some of those at the end of each line.
    pub has_leftovers: bool,
    pub settings: &'a Settings<'a>,
}

impl Rows<'_> {
    /// Of a file to predict only empty lines and a footnote that says it is one are skipped: without
    /// any other, predictions would stand beside the wrong rows.
    pub fn read(&self, chunk: &Chunk, grid: &mut Grid) -> Result<(), Error> {
        let footer = if chunk.is_last { self.footer(chunk) } else { Vec::new() };
        let footer_start = footer.first().map_or(chunk.text.len(), |(record, _)| record.start);
        let is_predicting = self.settings.is_predicting();
        let first_note = footer.iter().find(|(_, repair)| *repair != Repair::Empty);
        let keeps_footer = is_predicting
            && !first_note.is_some_and(|(note, repair)| {
                *repair == Repair::Footer && footer::starts_like_note(note)
            });
        let end = match keeps_footer && chunk.is_last {
            true => chunk.text.trim_end_matches(['\r', '\n', ' ', '\0', '\u{1a}']).len(),
            false => footer_start,
        };
        let titles = self.titles_of_blocks(&chunk.text);
        let (mut splitter, mut record) = (self.splitter(chunk), Record::default());
        while splitter.at < end && splitter.read(&mut record) {
            if self.has_leftovers {
                record.drop_leftovers();
            }
            if record.line < self.first_line {
                continue;
            }
            self.check(&record, grid)?;
            let is_note = titles.binary_search(&record.start).is_ok()
                || (record.start >= footer_start && !record.is_blank());
            match is_note
                .then_some(Repair::Note)
                .or_else(|| self.reason_to_skip(&record, &chunk.text))
            {
                None => self.add(&record, grid)?,
                Some(repair) if is_predicting && repair != Repair::Empty => {
                    grid.repairs.add(Repair::Answered, record.line);
                    self.add(&record, grid)?;
                }
                Some(repair) => grid.repairs.add(repair, record.line),
            }
        }
        for (record, repair) in footer.into_iter().filter(|_| !keeps_footer) {
            // Bare line ends at the end of a file are not worth a word.
            if repair != Repair::Empty || record.cells.len() > 1 {
                grid.repairs.add(repair, record.line);
            }
        }
        Ok(())
    }

    /// Where the lines start, in order, that stand above a repeat of the header and are no rows.
    fn titles_of_blocks(&self, text: &str) -> Vec<usize> {
        let is_title = |record: &Record| {
            let in_values = || {
                record
                    .filled()
                    .filter(|&(at, _)| self.kinds.get(at).is_some_and(|kind| kind.is_value()))
            };
            let has =
                |wanted: &[Kind]| in_values().any(|(_, cell)| wanted.contains(&Kind::of(cell)));
            let is_lone = record.filled().count() == 1 && self.kinds.len() > 2;
            record.unclosed_quote.is_none()
                && (self.titles.contains(record.cell(0))
                    || ((is_lone || has(&[Kind::Word])) && !has(&[Kind::Number, Kind::Date])))
        };
        let mut starts = Vec::new();
        let repeats =
            (self.header.len() > 1).then(|| memmem::find_iter(text.as_bytes(), &self.header_text));
        for repeat in repeats.into_iter().flatten().filter(|&at| text[..at].ends_with(['\r', '\n']))
        {
            let mut end = repeat;
            for line in text[..repeat].split_inclusive(['\r', '\n']).rev().take(2 * MOST_TITLES) {
                end -= line.len();
                match Splitter::new(line, 0, self.delimiter, self.kinds.len()).next() {
                    Some(record) if record.is_blank() => {}
                    Some(record) if is_title(&record) => starts.push(end),
                    _ => break,
                }
            }
        }
        starts.sort_unstable();
        starts
    }

    fn splitter<'c>(&self, chunk: &'c Chunk) -> Splitter<'c> {
        Splitter::new(&chunk.text, chunk.first_line, self.delimiter, self.settings.limits.columns)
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
        let repairs = footer::find(tail.make_contiguous(), &self.kinds, self.settings.expected);
        tail.drain(tail.len() - repairs.len()..).zip(repairs).collect()
    }

    #[inline]
    fn check(&self, record: &Record, grid: &mut Grid) -> Result<(), Error> {
        if record.end - record.start > self.settings.limits.cell_bytes {
            record.check_lengths(self.settings.limits, grid.places.word)?;
        }
        if record.has_quotes { self.check_quotes(record, grid) } else { Ok(()) }
    }

    #[inline]
    fn add(&self, record: &Record, grid: &mut Grid) -> Result<(), Error> {
        if record.cells.len() != self.kinds.len() {
            self.check_width(record, grid)?;
            grid.columns.iter_mut().skip(record.cells.len()).for_each(|column| column.push(""));
        }
        for (column, cell) in grid.columns.iter_mut().zip(&record.cells) {
            column.push(cell);
        }
        grid.end_row(record.line);
        Ok(())
    }

    /// `text` is the chunk that the record is from.
    fn reason_to_skip(&self, record: &Record, text: &str) -> Option<Repair> {
        let (width, is_sheet) = (self.kinds.len(), self.settings.is_sheet());
        if self.settings.total_rows.binary_search(&record.line).is_ok() {
            return Some(Repair::Total);
        }
        if record.is_blank() {
            // In a file of one column, `""` is how a missing value is told from an empty line.
            let is_marked = width == 1 && record.has_quotes;
            let holds_a_place =
                self.settings.is_predicting() && (record.cells.len() > 1 || width == 1 || is_sheet);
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
        let is_whole = record.cells.len() == width;
        let is_remark = !is_whole && !is_sheet && record.is_comment();
        let is_lone = width > 1 && record.cells.iter().skip(1).all(|cell| cell.is_empty());
        (is_remark || (is_lone && self.is_heading(record, text))).then_some(Repair::Note)
    }

    /// Whether a record with only its first cell is a heading, rather than a row with no other value.
    #[cold]
    fn is_heading(&self, record: &Record, text: &str) -> bool {
        let cell = record.cell(0);
        let is_known = self.first_labels.as_ref().map(|labels| labels.contains(cell));
        let is_undivided =
            record.cells.len() == 1 && !self.settings.is_sheet() && cell.contains(' ');
        let is_set_off = || {
            let (before, after) = (&text[..record.start], &text[record.end..]);
            before.lines().next_back().into_iter().chain(after.lines().next()).any(is_blank)
        };
        Kind::of(cell) == Kind::Word
            && (self.kinds[0].is_value()
                || (self.kinds.len() > 2
                    && is_known.map_or_else(|| is_undivided || is_set_off(), |is_known| !is_known)))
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
        self.settings.limits.check_columns(cells)?;
        // Short rows take more memory than their text, so the check after each chunk would be late.
        self.settings.limits.check_table(8 * (grid.rows * width) as u64)?;
        let hint = match self.delimiter {
            _ if record.extent() > width => {
                "a cell that holds the delimiter needs quotes around it"
            }
            Delimiter::Spaces if cells < width => {
                "between spaces, a missing value must be written, as NA"
            }
            _ => {
                if cells < width && !self.settings.is_sheet() {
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
