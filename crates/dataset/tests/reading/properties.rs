//! Seeded property tests.

use fitwell_dataset::{ErrorKind, Table, Values};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::*;

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    }
}

#[derive(Clone, Debug)]
enum Cell {
    Missing,
    Hundredths(i64),
    Label(&'static str),
    /// A day of March 2024, after the 12th so that its order is plain.
    Day(u8),
}

#[derive(Clone, Debug)]
struct Dialect {
    delimiter: &'static str,
    line_end: &'static str,
    /// The decimal mark, and the mark between thousands.
    marks: (&'static str, &'static str),
    date: &'static str,
    missing: &'static str,
    /// Quote every cell, add a title, add a footnote, end rows with a delimiter, use UTF-16, gzip.
    flags: [bool; 6],
}

fn table() -> impl Strategy<Value = Vec<Vec<Cell>>> {
    let labels = ["red", "None", "New York", "a,b", "x;y", "p|q", "5\" disk", "two\nlines", "Zoë"];
    let kinds = [
        (-99_999_999..99_999_999_i64).prop_map(Cell::Hundredths).boxed(),
        (-999..999_i64).prop_map(Cell::Hundredths).boxed(),
        select(labels.to_vec()).prop_map(Cell::Label).boxed(),
        (13..=31_u8).prop_map(Cell::Day).boxed(),
    ];
    (vec(0..kinds.len(), 1..6), 1..25_usize).prop_flat_map(move |(columns, rows)| {
        // The first column is never missing, so that no row is empty.
        let mut row = vec![kinds[0].clone()];
        row.extend(
            columns.iter().map(|&kind| {
                prop_oneof![1 => Just(Cell::Missing), 6 => kinds[kind].clone()].boxed()
            }),
        );
        vec(row, rows)
    })
}

fn dialect() -> impl Strategy<Value = Dialect> {
    let choices = (
        select(vec![",", ", ", ";", "\t", "|", "   "]),
        select(vec!["\n", "\r\n", "\r"]),
        select(vec![(".", ""), (".", ","), (".", "'"), (",", ""), (",", "."), (",", "\u{a0}")]),
        select(vec![
            "2024-03-D",
            "D/03/2024",
            "3/D/2024",
            "D.03.2024",
            "D Mar 2024",
            "March D, 2024",
        ]),
        select(vec!["", "NA", "n/a", "?", "NULL"]),
        any::<[bool; 6]>(),
    );
    choices.prop_map(|(delimiter, line_end, marks, date, missing, flags)| Dialect {
        delimiter,
        line_end,
        marks,
        date,
        missing,
        flags,
    })
}

impl Dialect {
    fn spell(&self, cell: &Cell) -> String {
        match *cell {
            Cell::Missing => self.missing.to_owned(),
            Cell::Label(label) => label.to_owned(),
            Cell::Day(day) => self.date.replace('D', &day.to_string()),
            Cell::Hundredths(hundredths) => {
                let (sign, size) = (if hundredths < 0 { "-" } else { "" }, hundredths.abs());
                let whole = match size / 100 {
                    whole @ ..1000 => whole.to_string(),
                    whole => format!("{}{}{:03}", whole / 1000, self.marks.1, whole % 1000),
                };
                format!("{sign}{whole}{}{:02}", self.marks.0, size % 100)
            }
        }
    }

    fn write(&self, names: &[String], rows: &[Vec<Cell>]) -> Vec<u8> {
        let [quotes_all, has_title, has_footnote, trails, is_utf16, is_gzip] = self.flags;
        let quote = |cell: &String| {
            let is_special = cell.contains(['"', '\n'])
                || cell.contains(&self.delimiter[..1])
                || (cell.is_empty() && self.delimiter == "   ");
            if quotes_all || is_special {
                format!("\"{}\"", cell.replace('"', "\"\""))
            } else {
                cell.clone()
            }
        };
        let line = |cells: &[String]| {
            cells.iter().map(quote).collect::<Vec<_>>().join(self.delimiter)
                + if trails { self.delimiter } else { "" }
        };
        let mut lines =
            if has_title { vec!["Measurements".to_owned(), String::new()] } else { vec![] };
        lines.push(line(names));
        lines.extend(
            rows.iter()
                .map(|row| line(&row.iter().map(|cell| self.spell(cell)).collect::<Vec<_>>())),
        );
        lines.extend(has_footnote.then(|| "Source: a survey of 2024".to_owned()));
        let text = lines.join(self.line_end);
        let bytes = match is_utf16 {
            true => format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            false => text.into_bytes(),
        };
        if is_gzip { gzip(&bytes) } else { bytes }
    }
}

fn value(cell: &Cell) -> Value {
    match *cell {
        Cell::Missing => Value::Null,
        Cell::Hundredths(hundredths) if hundredths % 100 == 0 => json!(hundredths / 100),
        Cell::Hundredths(hundredths) => json!(hundredths as f64 / 100.0),
        Cell::Label(label) => json!(label),
        Cell::Day(day) => json!(format!("2024-03-{day}")),
    }
}

/// Either a table that can be shown, or a refusal that blames the file.
fn read_or_refuse(file: &[u8]) -> Result<(), TestCaseError> {
    match try_read(file, &ReadOptions::default()) {
        Ok(parsed) => {
            prop_assert_eq!(contents(&parsed).as_array().unwrap().len(), parsed.table.rows() + 1)
        }
        Err(error) => prop_assert!(!matches!(error.kind, ErrorKind::Io(_)), "{error:?}"),
    }
    Ok(())
}

const PIECES: &[&str] = &[
    ",", ";", "\t", "|", " ", "\n", "\n", "\r", "\"", "1", "23", "2024", ".", "-", "/", ":", "e",
    "é", "€", "%", "(", ")", "NA", "Jan", "pm", "T", "sep=", "#", "Total", "CAD", "１", "\0",
    "\u{feff}", "{", "}", "[", "]", "\"a\":", "\\",
];

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn a_table_written_in_any_dialect_reads_back_the_same(rows in table(), dialect in dialect()) {
        let names: Vec<String> = (0..rows[0].len()).map(|column| format!("c{column}")).collect();
        let mut expected = vec![json!(names)];
        expected.extend(rows.iter().map(|row| row.iter().map(value).collect::<Value>()));
        let parsed = try_read(dialect.write(&names, &rows), &ReadOptions::default())?;
        prop_assert_eq!(contents(&parsed), json!(expected));
    }

    #[test]
fn stored_numbers_are_exact(digits in vec(any::<i32>(), 1..9), shift in 0..32, decimals in 0..12, late in any::<f64>()) {
    let number = |&digits: &i32| format!("{}e-{decimals}", digits >> shift).parse::<f64>().unwrap();
    let mut values: Vec<f64> = digits.iter().map(number).cycle().take(1100).collect();
    values.push(if shift % 2 == 0 { late } else { 0.125 });
    let mut file = tempfile::NamedTempFile::new()?;
    Table::from_columns(vec![("x".into(), Values::Number(values.clone()))]).save(&mut file)?;
    let stored = Table::open(file.path())?;
    prop_assert_eq!(stored.numbers(0)?, values);
}

#[test]
fn arbitrary_bytes_never_panic(bytes in vec(any::<u8>(), 0..200)) {
        read_or_refuse(&bytes)?;
    }

    #[test]
    fn arbitrary_text_never_panics(pieces in vec(select(PIECES), 0..60)) {
        read_or_refuse(pieces.concat().as_bytes())?;
    }

    #[test]
    fn arbitrary_cells_never_panic(cells in vec(vec(select(PIECES), 0..8), 1..4)) {
        let cells: Vec<String> = cells.iter().map(|pieces| pieces.concat()).collect();
        read_or_refuse(column_file("date", &cells).as_bytes())?;
    }

    #[test]
    fn damaged_files_never_panic(
        name in select(vec!["pandas.parquet", "polars.parquet", "types.parquet", "report.xlsx", "rows.npz", "pandas.json"]),
        damage in vec(any::<(Index, u8)>(), 1..4),
    ) {
        let mut file = fixture(name);
        for (at, byte) in damage {
            *at.get_mut(&mut file) = byte;
        }
        read_or_refuse(&file)?;
    }
}
