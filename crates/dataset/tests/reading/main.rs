//! Files as people have them, through the crate's public functions.

mod cells;
mod codes;
mod dialects;
mod formats;
mod headings;
mod images;
mod large;
mod layout;
mod notations;
mod predicting;
mod properties;
mod refusals;
mod storing;
mod typed;

use fitwell_dataset::{ColumnType, Error, Limits, Parsed, ReadOptions, read_bytes};
use serde_json::{Value, json};

fn options(options: Value) -> ReadOptions {
    serde_json::from_value(options).unwrap()
}

fn try_read(file: impl AsRef<[u8]>, options: &ReadOptions) -> Result<Parsed, Error> {
    read_bytes(file.as_ref(), options, &Limits::default())
}

#[track_caller]
fn read(file: impl AsRef<[u8]>) -> Parsed {
    try_read(file, &ReadOptions::default()).unwrap()
}

/// The names, then each row.
fn contents(parsed: &Parsed) -> Value {
    let table = &parsed.table;
    let names = table.columns().iter().map(|column| json!(column.name)).collect();
    json!([vec![names], table.row_values(0..table.rows()).unwrap()].concat())
}

fn kinds(parsed: &Parsed) -> Vec<ColumnType> {
    parsed.table.columns().iter().map(|column| column.kind).collect()
}

fn codes(parsed: &Parsed) -> Vec<&str> {
    parsed.warnings.iter().map(|warning| warning.code.as_str()).collect()
}

#[track_caller]
fn detail<'a>(parsed: &'a Parsed, code: &str) -> &'a str {
    let warning = parsed.warnings.iter().find(|warning| warning.code == code);
    &warning.unwrap_or_else(|| panic!("no {code} in {:?}", parsed.warnings)).detail
}

#[track_caller]
fn check(file: &str, expected: &Value, warnings: &[&str]) {
    let parsed =
        try_read(file, &ReadOptions::default()).unwrap_or_else(|error| panic!("{file}: {error}"));
    assert_eq!((&contents(&parsed), codes(&parsed).as_slice()), (expected, warnings), "{file}");
}

/// A file with these cells in its first column, beside another so that no row is empty.
fn column_file(name: &str, cells: &[impl AsRef<str>]) -> String {
    let rows = cells.iter().map(|cell| format!("\"{}\",1.5\n", cell.as_ref().replace('"', "\"\"")));
    format!("{name},other\n") + &rows.collect::<String>()
}

/// The values of the first column.
fn first_column(parsed: &Parsed) -> Value {
    let rows = parsed.table.row_values(0..parsed.table.rows()).unwrap();
    rows.into_iter().map(|mut row| row.swap_remove(0)).collect()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut encoder, bytes).unwrap();
    encoder.finish().unwrap()
}

fn zip(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, bytes) in files {
        writer.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        std::io::Write::write_all(&mut writer, bytes).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

/// A file that a script in `tests/fixtures` wrote with pandas, polars, openpyxl or the like.
fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}
