//! OpenDocument's `.ods`.

use std::io::BufReader;

use calamine::{Dimensions, Ods, OdsError, Reader};
use quick_xml::events::{BytesStart, Event};

use super::book::{BYTES_PER_PLACE, WholeBook};
use crate::format::Input;
use crate::format::archive::Zip;
use crate::options::Settings;
use crate::{Error, Limits};

pub fn open(
    input: &Input,
    zip: &mut Zip,
    settings: &Settings,
) -> Result<WholeBook<Ods<BufReader<Input>>>, Error> {
    zip.check_workbook(settings.limits, &mut |_| {})?;
    let merged = survey(zip.unpack("content.xml", settings)?, settings.limits)?;
    let reader = Ods::new(BufReader::new(input.at(0))).map_err(|cause| match cause {
        OdsError::Password => Error::unsupported("a workbook with a password; save it without one"),
        OdsError::InvalidMime(_) | OdsError::Io(_) => {
            Error::unsupported("an office document, but no workbook; save the table as .ods or CSV")
        }
        _ => Error::corrupt("ods"),
    })?;
    let merged = reader.sheet_names().into_iter().zip(merged).collect();
    Ok(WholeBook { reader, kind: "ods", merged })
}

/// The merged cells of each sheet, which the library does not tell. It also measures what the library
/// will hold: a few bytes can repeat a cell a billion times.
fn survey(content: Input, limits: &Limits) -> Result<Vec<Vec<Dimensions>>, Error> {
    let (mut xml, mut buffer) =
        (quick_xml::Reader::from_reader(BufReader::new(content)), Vec::new());
    xml.config_mut().expand_empty_elements = true;
    let mut sheets: Vec<Vec<Dimensions>> = Vec::new();
    let (mut row, mut n_rows, mut column, mut n_columns) = (0u32, 0, 0u32, 0);
    let (mut height, mut width, mut bytes, mut cell_start) = (0, 0, 0u64, None);
    loop {
        buffer.clear();
        let position = xml.buffer_position();
        // What is no XML is encrypted or corrupt, and the library stops there too and tells which.
        match xml.read_event_into(&mut buffer).unwrap_or(Event::Eof) {
            Event::Start(tag) => match tag.name().as_ref() {
                "table:table" => {
                    sheets.push(Vec::new());
                    bytes = bytes.saturating_add(area_bytes(height, width));
                    (row, n_rows, height, width) = (0, 0, 0, 0);
                }
                "table:table-row" => {
                    (row, column, n_columns) = (row.saturating_add(n_rows), 0, 0);
                    n_rows = count(&tag, "table:number-rows-repeated");
                }
                "table:table-cell" | "table:covered-table-cell" => {
                    column = column.saturating_add(n_columns);
                    n_columns = count(&tag, "table:number-columns-repeated");
                    let is_filled = tag.attributes().flatten().any(|one| {
                        one.key.as_ref().contains("value") || one.key.as_ref() == "table:formula"
                    });
                    cell_start = is_filled.then_some(position);
                    if is_filled {
                        (height, width) = (
                            row.saturating_add(n_rows),
                            column.saturating_add(n_columns).max(width),
                        );
                    }
                    if let (Some(merged), more @ 1..) =
                        (sheets.last_mut(), count(&tag, "table:number-rows-spanned") - 1)
                    {
                        merged.push(Dimensions::new(
                            (row, column),
                            (row.saturating_add(more), column),
                        ));
                    }
                }
                _ => {}
            },
            Event::End(tag) if tag.name().as_ref().ends_with("table-cell") => {
                let copies = (u64::from(n_rows) * u64::from(n_columns)).saturating_sub(1);
                let text_bytes = cell_start.take().map_or(0, |start| position - start);
                bytes = bytes.saturating_add(copies.saturating_mul(text_bytes));
                limits.check_table(bytes.saturating_add(area_bytes(height, width)))?;
            }
            Event::Eof => return Ok(sheets),
            _ => {}
        }
    }
}

fn area_bytes(height: u32, width: u32) -> u64 {
    (u64::from(height) * u64::from(width)).saturating_mul(BYTES_PER_PLACE)
}

/// An attribute that is at least 1.
fn count(tag: &BytesStart, name: &str) -> u32 {
    let given = tag.try_get_attribute(name).ok().flatten();
    given.map_or(1, |attribute| attribute.value.parse().unwrap_or(u32::MAX).max(1))
}
