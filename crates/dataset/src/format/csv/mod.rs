//! Delimited text. The first chunk settles the layout; the rest is streamed through every core.

mod chunks;
mod footer;
mod header;
mod rows;
mod sample;
mod sniff;
mod split;
mod subtotals;

use std::cell::Cell;
use std::io::Read;

use chunks::{Chunk, Chunks};
use foldhash::HashSet;
use header::Top;
use rows::Rows;
use sample::Kind;
use split::{Record, Splitter};

use super::input::Input;
use super::parallel;
use super::text::TextInput;
use crate::cell::label::is_blank;
use crate::delimiter::Delimiter;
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
pub fn read_sheet(
    text: &Input,
    width: usize,
    total_rows: &[u64],
    settings: &Settings,
) -> Result<Parsed, Error> {
    let settings = Settings {
        delimiter: Some(Delimiter::Byte(b'\t')),
        sheet_width: Some(width),
        total_rows,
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
    let mut grid = infer::scan_until_sure(|keep_as_text| {
        let mut chunks = Chunks::new(open()?, settings.limits)?;
        let declared = sniff::declared(chunks.preview());
        let above =
            settings.header_line.map(|line| start_of_line(chunks.preview(), line)).transpose()?;
        chunks.skip_lines(above.unwrap_or(0).max(declared.map_or(0, |(_, bytes)| bytes)));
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
        if settings.limits.has_room((likely_rows * 8.0 * grid.columns.len() as f64) as u64) {
            grid.columns.iter_mut().for_each(|column| column.reserve(likely_rows as usize));
        }
        parallel::read_rest(grid, chunks, settings.limits, |chunk, pattern| {
            let capacity = (chunk.lines as usize).min(chunk.text.len() / pattern.columns.len()) + 1;
            let mut part = pattern.sibling(capacity);
            rows.read(&chunk, &mut part).map(|()| part)
        })
    })?;
    if !settings.is_predicting() {
        let subtotals = subtotals::find(&grid);
        if !subtotals.is_empty() {
            grid.skip_rows(&subtotals, Repair::Total);
        }
    }
    let mut parsed = infer::finish(grid, settings, Format::of("csv"))?;
    let (delimiter, has_header) = found.get();
    (parsed.format.delimiter, parsed.format.header) = (Some(delimiter.name()), Some(has_header));
    Ok(parsed)
}

/// Where the line that `header_line` names begins.
fn start_of_line(text: &str, line: u64) -> Result<usize, Error> {
    let mut ends =
        text.match_indices(['\r', '\n']).filter(|&(at, _)| !text[at..].starts_with("\r\n"));
    let start = if line == 1 { Some(0) } else { ends.nth(line as usize - 2).map(|(at, _)| at + 1) };
    let is_filled = |&start: &usize| {
        text[start..].split(['\r', '\n']).next().is_some_and(|line| !is_blank(line))
    };
    start.filter(is_filled).ok_or_else(|| {
        let detail = format!(
            "`header_line` is {line}, but that line is empty, or not within the first 128 KiB"
        );
        Error::invalid("invalid_option", detail).on("header_line")
    })
}

fn empty_file() -> Error {
    Error::invalid("empty_file", "the file is empty")
}

/// An empty grid with the columns that the top of the file shows, and the rules for its rows.
fn lay_out<'a>(
    chunk: &Chunk,
    delimiter: Delimiter,
    settings: &'a Settings<'a>,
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
    let mut names = match header {
        Some(header) => {
            header.check_quotes()?;
            match &top.joined {
                Some((_, names)) => name_columns(names, settings.expected),
                None => name_columns(
                    &headings(header, chunk, &records[top.first_row..], &top, delimiter),
                    settings.expected,
                ),
            }
        }
        None => name_by_position(top.width.max(records[top.first_row].extent()), settings.expected),
    };
    limits.check_columns(names.len())?;
    let has_subheading =
        top.header.is_some_and(|header| top.first_row > header + 1) || top.joined.is_some();
    names.iter_mut().for_each(|name| name.declared.has_subheading = has_subheading);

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
            _ if top.joined.as_ref().is_some_and(|&(other, _)| other == at) => {
                grid.repairs.add(Repair::JoinedHeader, record.line)
            }
            _ if record.is_blank() => grid.repairs.add(Repair::Empty, record.line),
            Some(header) if at > header => grid.repairs.add(Repair::SecondHeader, record.line),
            _ => grid.repairs.add(Repair::Title, record.line),
        }
    }
    let first_line = records[..top.first_row].last().map_or(0, |above| above.line + 1);
    if header.is_none() && settings.header.is_none() && !settings.is_predicting() {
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
    let header_text =
        header.map_or("", |header| chunk.text[header.start..header.end].trim_end()).to_owned();
    let titles = records[..top.header.unwrap_or(0)].iter().map(|title| title.cell(0).to_owned());
    let titles = titles.filter(|title| !title.is_empty()).collect();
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
            header_text,
            titles,
            first_labels: top.first_labels,
            first_line,
            has_leftovers,
            settings,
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
    chunk: &'r Chunk,
    rows: &[Record],
    top: &Top,
    delimiter: Delimiter,
) -> Vec<&'r str> {
    let mut headings: Vec<&str> = header.cells.iter().map(|cell| cell.trim()).collect();
    // Tabs between the names and spaces between the values: then a name may hold a space.
    let by_tabs = chunk.text[header.start..header.end]
        .trim()
        .split('\t')
        .map(|name| name.trim().trim_matches('"'));
    if delimiter == Delimiter::Spaces
        && headings.len() > top.width
        && by_tabs.clone().count() == top.width
    {
        headings = by_tabs.collect();
    }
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
