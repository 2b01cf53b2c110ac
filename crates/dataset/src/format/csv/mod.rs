//! Delimited text. The first chunk settles the layout; the rest is streamed through every core.

mod chunks;
mod footer;
mod header;
mod rows;
mod sniff;
mod split;

use std::cell::Cell;
use std::io::Read;

use chunks::{Chunk, Chunks};
use foldhash::HashSet;
use header::{Kind, Top};
use rows::Rows;
pub use split::Delimiter;
use split::{Record, Splitter};

use super::input::Input;
use super::parallel;
use super::text::TextInput;
use crate::grid::names::{name_by_position, name_columns};
use crate::grid::{Custom, Grid, Repair};
use crate::options::Settings;
use crate::{Error, Format, Parsed, Warning, infer};

/// The records, and the cells in all, that are searched for the header.
const TOP_RECORDS: usize = 300;
const TOP_CELLS: usize = 1 << 20;

pub fn read(text: &TextInput, settings: &Settings) -> Result<Parsed, Error> {
    read_from(|| Ok(text.reader()?), text.input.len(), settings)
}

/// A sheet that was written out with tabs, one line to a row, none wider than `width`.
pub fn read_sheet(text: &Input, width: usize, settings: &Settings) -> Result<Parsed, Error> {
    let settings = Settings {
        delimiter: Some(Delimiter::Byte(b'\t')),
        sheet_width: Some(width),
        ..settings.clone()
    };
    let mut parsed = read_from(|| Ok(text.at(0)), text.len(), &settings)?;
    parsed.format.delimiter = None;
    Ok(parsed)
}

fn read_from<R: Read + Send>(
    open: impl Fn() -> Result<R, Error>,
    file_bytes: u64,
    settings: &Settings,
) -> Result<Parsed, Error> {
    let found = Cell::new((Delimiter::None, false));
    let mut parsed = infer::read_table(settings, Format::of("csv"), |keep_as_text| {
        let mut chunks = Chunks::new(open()?, settings.limits)?;
        let declared = sniff::declared(chunks.preview());
        if let Some((_, bytes)) = declared {
            chunks.skip_line(bytes);
        }
        chunks.delimiter = (settings.delimiter.or(declared.map(|(delimiter, _)| delimiter)))
            .unwrap_or_else(|| sniff::detect(chunks.preview(), settings.limits.columns));

        let first = chunks.next().ok_or_else(empty_file)??;
        let (mut grid, rows) = lay_out(&first, chunks.delimiter, settings)?;
        found.set((rows.delimiter, !rows.header.is_empty()));
        rows.read(&first, &mut grid)?;
        grid.check_size(settings.limits)?;
        if first.is_last {
            return Ok(grid);
        }
        infer::type_early(&mut grid, settings, keep_as_text);
        let likely_rows = grid.rows as f64 * file_bytes as f64 / first.text.len() as f64 * 1.05;
        let most_rows = settings.limits.table_bytes / (8 * grid.columns.len() as u64);
        grid.columns
            .iter_mut()
            .for_each(|column| column.reserve(most_rows.min(likely_rows as u64) as usize));
        parallel::read_rest(grid, chunks, settings.limits, |chunk, pattern| {
            let capacity = (chunk.lines as usize).min(chunk.text.len() / pattern.columns.len()) + 1;
            let mut part = pattern.sibling(capacity);
            rows.read(&chunk, &mut part).map(|()| part)
        })
        .map(Grid::without_empty_tail)
    })?;
    let (delimiter, has_header) = found.get();
    (parsed.format.delimiter, parsed.format.header) = (Some(delimiter.name()), Some(has_header));
    Ok(parsed)
}

fn empty_file() -> Error {
    Error::invalid("empty_file", "the file is empty")
}

/// An empty grid with the columns that the top of the file shows, and the rules for its rows.
fn lay_out<'a>(
    chunk: &Chunk,
    delimiter: Delimiter,
    settings: &Settings<'a>,
) -> Result<(Grid, Rows<'a>), Error> {
    let limits = settings.limits;
    let place = if settings.is_sheet() { "row" } else { "line" };
    let mut records = top_records(chunk, delimiter, settings)?;
    let has_leftovers = !settings.is_sheet()
        && records.first().cloned().is_some_and(|mut first| first.drop_leftovers());
    if has_leftovers {
        records.iter_mut().for_each(|record| _ = record.drop_leftovers());
    }
    if settings.delimiter.is_none() {
        sniff::check_not_wrapped(&records)?;
    }
    let top = header::find(&records, settings).ok_or_else(empty_file)?;
    let header = top.header.map(|at| &records[at]);
    let names = match header {
        Some(header) => {
            header.check_quotes()?;
            name_columns(
                &headings(header, &records[top.first_row..], &top, delimiter),
                settings.expected,
            )
        }
        None => name_by_position(top.width.max(records[top.first_row].extent()), settings.expected),
    };
    limits.check_columns(names.len())?;

    let mut grid = Grid::new(names, place);
    grid.custom = match delimiter {
        Delimiter::Byte(b',') => Custom::DecimalPoint,
        Delimiter::Byte(b';') => Custom::Either,
        _ => Custom::Unknown,
    };
    for (at, record) in records[..top.first_row].iter().enumerate() {
        record.check_lengths(limits, place)?;
        match top.header {
            Some(header) if at == header => {}
            _ if record.is_blank() => grid.repairs.add(Repair::Empty, record.line),
            Some(header) if at > header => grid.repairs.add(Repair::SecondHeader, record.line),
            _ => grid.repairs.add(Repair::Title, record.line),
        }
    }
    let first_line = records[..top.first_row].last().map_or(0, |above| above.line + 1);
    if header.is_none() && settings.header.is_none() && settings.expected.is_empty() {
        let line = records[top.first_row].line;
        let detail = format!(
            "The first row ({place} {line}) looks like data, so the columns are named `column_1`, `column_2` and so on; if it holds their names, set `header=true`."
        );
        grid.warnings.push(Warning::new("no_header", detail));
    }
    let is_numeric =
        |header: &&Record| header.filled().all(|(_, name)| Kind::of(name) == Kind::Number);
    if let Some(Record { line, .. }) =
        header.filter(|_| settings.header.is_none()).filter(is_numeric)
    {
        let detail = format!(
            "The numbers in the first row ({place} {line}) look like the names of the columns; if they are data, set `header=false`."
        );
        grid.warnings.push(Warning::new("numeric_header", detail));
    }
    let mut kinds = top.kinds;
    kinds.resize(grid.columns.len(), Kind::Missing);
    let header = header
        .iter()
        .flat_map(|header| header.filled())
        .map(|(at, name)| (at, name.to_owned()))
        .collect();
    Ok((
        grid,
        Rows {
            delimiter,
            kinds,
            header,
            first_line,
            is_sheet: settings.is_sheet(),
            expected: settings.expected,
            has_leftovers,
            limits,
        },
    ))
}

fn top_records<'c>(
    chunk: &'c Chunk,
    delimiter: Delimiter,
    settings: &Settings,
) -> Result<Vec<Record<'c>>, Error> {
    let (mut records, mut cells) = (Vec::<Record>::new(), 0);
    for mut record in
        Splitter::new(&chunk.text, chunk.first_line, delimiter, settings.limits.columns)
    {
        if records.len() >= TOP_RECORDS && record.is_blank() && records.iter().all(Record::is_blank)
        {
            continue;
        }
        settings.limits.check_columns(record.cells.len())?;
        record.cells.resize(settings.sheet_width.unwrap_or(record.cells.len()), "".into());
        cells += record.cells.len();
        let is_enough = (records.len() >= TOP_RECORDS || cells >= TOP_CELLS)
            && records.iter().filter(|record| !record.is_blank()).nth(1).is_some();
        records.push(record);
        if is_enough || records.len() >= 2 * TOP_RECORDS {
            break;
        }
    }
    Ok(records)
}

/// The header's cells, one for each column.
fn headings<'r>(
    header: &'r Record,
    rows: &[Record],
    top: &Top,
    delimiter: Delimiter,
) -> Vec<&'r str> {
    let mut headings: Vec<&str> = header.cells.iter().map(|cell| cell.trim()).collect();
    // numpy.savetxt writes its header as a comment.
    if delimiter == Delimiter::Spaces && headings[0] == "#" && headings.len() == top.width + 1 {
        headings.remove(0);
    } else if let Some(name) =
        headings[0].strip_prefix("# ").filter(|name| !name.starts_with("of "))
    {
        headings[0] = name;
    }
    // R's write.table has no heading above the names of the rows.
    let rows = || rows.iter().filter(|row| !row.is_blank());
    let are_row_names = || {
        let are_quoted_or_words = rows().all(|row| row.has_quotes) || top.kinds[0] == Kind::Word;
        let names: HashSet<&str> = rows().map(|row| row.cell(0)).collect();
        are_quoted_or_words
            && names.len() == rows().count()
            && rows().all(|row| row.cells.len() == top.width)
    };
    if headings.len() + 1 == top.width
        && rows().any(|row| row.extent() == top.width)
        && are_row_names()
    {
        headings.insert(0, "");
    }
    headings
}
