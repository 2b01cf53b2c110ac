//! Files of many chunks: the last rows count as much as the first.

use crate::*;

const ROWS: usize = 120_000;

/// About 2 MB, in which one late cell of the first column is replaced.
fn file_with(delimiter: char, cell: impl Fn(usize) -> String, late: &str) -> String {
    let row = |row| {
        format!(
            "{}{delimiter}group {}\n",
            if row == ROWS - 9000 { late.to_owned() } else { cell(row) },
            row % 7
        )
    };
    format!("v{delimiter}g\n") + &(0..ROWS).map(row).collect::<String>()
}

fn late_value(parsed: &Parsed) -> Value {
    parsed.table.row_values(ROWS - 9000..ROWS - 8999).unwrap()[0][0].clone()
}

#[test]
fn a_late_typo_is_named_with_its_line() {
    let parsed = read(file_with(',', |row| format!("{row}.5"), "12x"));
    assert_eq!((parsed.table.columns()[0].missing, kinds(&parsed)[0]), (1, ColumnType::Number));
    assert!(detail(&parsed, "not_a_number").ends_with(&format!("`12x` on line {}.", ROWS - 8998)));
}

#[test]
fn a_late_cell_settles_the_notation_of_all_before_it() {
    let parsed = read(file_with(';', |row| format!("{},125", 1 + row % 900), "3,5"));
    assert_eq!((&first_column(&parsed)[0], late_value(&parsed)), (&json!(1.125), json!(3.5)));
    let parsed = read(file_with(';', |row| (row % 900).to_string(), "3,5"));
    assert_eq!((late_value(&parsed), codes(&parsed)), (json!(3.5), vec![]));
    let parsed = read(file_with(',', |_| "01/02/2024".to_owned(), "01/13/2024"));
    assert_eq!(first_column(&parsed)[0], "2024-01-02");
    let parsed = read(file_with(',', |row| (row * 3).to_string(), "12345678901234567891"));
    assert_eq!(late_value(&parsed), 12_345_678_901_234_567_891_u64);
}

#[test]
fn numbers_that_turn_out_to_be_labels_keep_their_spelling() {
    let cell =
        |row| if row < ROWS / 2 { format!("{}.50", row % 500) } else { format!("K{}", row % 500) };
    let parsed = read(file_with(',', cell, "K1"));
    assert_eq!(
        (kinds(&parsed)[0], &first_column(&parsed)[3]),
        (ColumnType::Category, &json!("3.50"))
    );
}

#[test]
fn a_late_accent_decides_the_encoding() {
    let file = file_with(',', |_| "plain".to_owned(), "Müller-Lüdenscheidt");
    assert_eq!(late_value(&read(encoding_rs::WINDOWS_1252.encode(&file).0)), "Müller-Lüdenscheidt");
}

#[test]
fn quoted_line_breaks_survive_the_cuts_between_chunks() {
    let file =
        file_with(',', |row| format!("\"é\r\n{}\"\"\r\n,\"", row % 5), "late") + "\nSource: here\n";
    let parsed = read(file);
    assert_eq!((parsed.table.rows(), parsed.table.columns()[0].distinct), (ROWS, Some(6)));
    assert!(detail(&parsed, "footer_rows").ends_with(&format!("line {}.", 3 * ROWS + 1)));
}

#[test]
fn the_first_fault_is_the_one_reported() {
    let file = file_with(
        ',',
        |row| if row == 30_000 { "1,2".to_owned() } else { row.to_string() },
        "\"open",
    );
    let error = try_read(file, &ReadOptions::default()).unwrap_err();
    assert!(error.detail.starts_with("line 30002 has 3 cells"), "{error}");
}

#[test]
fn json_lines_change_their_mind_too() {
    let line = |row| match row {
        ..3000 => format!("{{\"a\": {row}, \"b\": {row}.125}}\n"),
        _ => format!("{{\"b\": {row}.125, \"a\": \"k{}\", \"c\": 1}}\n", row % 9),
    };
    let parsed = read((0..9000).map(line).collect::<String>());
    let rows = contents(&parsed);
    assert_eq!([&rows[2], &rows[9000]], [&json!(["1", 1.125, null]), &json!(["k8", 8999.125, 1])]);
}

#[test]
fn json_lines_on_every_core_give_what_one_array_gives() {
    let usual = r#"{"a": 1, "b": "x", "c": {"d": "2024-01-31"}}"#;
    for late in [
        usual,
        "",
        r#"{"b": "y"}"#,
        r#"{"a": "word", "b": 7}"#,
        r#"{"a": 1, "new": 2}"#,
        r#"{"a": NaN, "b": [1]}"#,
        r#"{"a": 123456789012345678901234567}"#,
        r#"{"a": 1, "a": 2}"#,
        r#"{"a": 1,, "b"}"#,
    ] {
        let row = |row| {
            if row == 35_000 {
                late.to_owned()
            } else {
                usual.replacen('1', &format!("{row}.5"), 1)
            }
        };
        let rows: Vec<String> = (0..40_000).map(row).collect();
        let commas = |(at, row): (usize, &String)| {
            if at == 0 || row.is_empty() { row.clone() } else { format!(",{row}") }
        };
        let array =
            format!("[{}]", rows.iter().enumerate().map(commas).collect::<Vec<_>>().join("\r\n"));
        let [lines, array] = [rows.join("\r\n"), array].map(|file| {
            let parsed = try_read(file, &ReadOptions::default()).map_err(|error| error.code);
            parsed.map(|parsed| (parsed.table.digest().unwrap(), parsed.warnings))
        });
        assert_eq!(lines, array, "{late}");
    }
}
