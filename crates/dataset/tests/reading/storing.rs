//! A stored table is the table that was saved.

use std::io::ErrorKind::{InvalidData, Unsupported};

use fitwell_dataset::{ErrorKind, Table};

use crate::*;

fn saved() -> (Table, Vec<u8>) {
    let row =
        |row| format!("{row}.5,ü{},id-{row},2024-01-{:02},00{},\n", row % 3, row % 28 + 1, row % 4);
    let table =
        read("n,c,t,d,code,e\n,,,,001,\n".to_owned() + &(0..50).map(row).collect::<String>()).table;
    let mut bytes = Vec::new();
    table.save(&mut bytes).unwrap();
    (table, bytes)
}

/// The file is deleted before the table is used.
fn open(bytes: &[u8]) -> Result<Table, Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Table::open(file.path())
}

#[test]
fn every_view_survives() {
    let (table, bytes) = saved();
    let stored = open(&bytes).unwrap();
    assert_eq!(stored.columns(), table.columns());
    for column in 0..table.columns().len() {
        assert_eq!(stored.reading(column), table.reading(column));
        assert_eq!(stored.labels(column), table.labels(column));
        assert_eq!(format!("{:?}", stored.numbers(column)), format!("{:?}", table.numbers(column)));
    }
    for rows in [0..51, 0..1, 7..12, 49..99, 70..80] {
        assert_eq!(stored.row_values(rows.clone()), table.row_values(rows));
    }
    assert_eq!(
        json!(stored.row_values(2..3).unwrap()),
        json!([[1.5, "ü1", "id-1", "2024-01-02", 1, null]])
    );
}

#[test]
fn a_damaged_or_newer_file_is_not_opened() {
    let (_, mut bytes) = saved();
    assert_eq!(open(&bytes[..bytes.len() - 1]).unwrap_err().kind, ErrorKind::Io(InvalidData));
    bytes[8] += 1;
    assert_eq!(open(&bytes).unwrap_err().kind, ErrorKind::Io(Unsupported));
}
