//! A typed file's types are the truth. `tests/fixtures/make_typed.py` wrote the files.

use ColumnType::{Category, Datetime, Number};

use crate::*;

#[test]
fn a_duration_is_seconds_in_every_format_and_spelling() {
    let parquet =
        ["ns", "s", "fastparquet", "polars", "duckdb"].map(|kind| format!("wait-{kind}.parquet"));
    let typed = parquet.iter().map(String::as_str).chain(["wait.npz", "wait.xlsx"]).map(fixture);
    let spelled = [
        ["0 days 20:00:00", "1 days 12:30:00"],
        ["20:00:00", "1 day, 12:30:00"],
        ["20:00:00", "36:30:00"],
        ["20:00:00", "1.12:30:00"],
        ["PT20H", "P1DT12H30M0S"],
        ["20h", "36h 30m"],
        ["20 hours", "2190 min"],
    ];
    for (at, file) in
        typed.chain(spelled.map(|cells| column_file("wait", &cells).into_bytes())).enumerate()
    {
        let parsed = read(file);
        assert_eq!(
            (first_column(&parsed), codes(&parsed)),
            (json!([72_000, 131_400]), vec![]),
            "{at}"
        );
        assert_eq!(parsed.table.columns()[0].unit.as_deref(), Some("s"));
    }
    let early = read(column_file("v", &["-1 days +23:00:00", "-00:00:01.5"]));
    assert_eq!(first_column(&early), json!([-3600, -1.5]));
    assert_eq!(kinds(&read(column_file("v", &["2d", "3d", "P1D"])))[0], Category);
}

#[test]
fn a_model_of_the_first_release_still_gets_ticks_and_its_index() {
    let as_it_was = |name: &str, file: &str| {
        let old =
            json!({"name": name, "kind": "number", "notation": {"number": {"decimal": null}}});
        let options = ReadOptions {
            expected: vec![serde_json::from_value(old).unwrap()],
            ..Default::default()
        };
        let table = try_read(fixture(file), &options).unwrap().table;
        table
            .numbers_as(table.position(name).unwrap(), &options.expected[0], &mut Vec::new())
            .unwrap()
            .to_vec()
    };
    assert_eq!(as_it_was("wait", "wait-ns.parquet"), [72e12, 131.4e12]);
    assert_eq!(as_it_was("wait", "wait.xlsx"), [72e3, 131.4e3]);
    assert_eq!(as_it_was("__index_level_0__", "declared.parquet"), [0.0, 1.0, 0.0]);
    assert_eq!(as_it_was("version", "declared.parquet")[..2], [3.1, 3.1]);
}

#[test]
fn strings_categories_zones_lists_and_the_index_are_what_the_file_says() {
    let parsed = read(fixture("declared.parquet"));
    let seen = "2024-01-10T11:00:00Z";
    let expected = json!([
        ["version", "grade", "seen", "day", "vector.0", "vector.1", "__index_level_0__"],
        ["3.1", "1", seen, "2024-01-31", 0.5, 1.5, 0],
        ["3.10", "2", seen, "2024-02-01", null, null, 1],
        ["NA", "1", seen, null, 2.5, null, 0],
    ]);
    assert_eq!(contents(&parsed), expected);
    assert_eq!(kinds(&parsed)[..5], [Category, Category, Datetime, Datetime, Number]);
    let columns = parsed.table.columns();
    assert_eq!(
        (columns[2].time_zone.as_deref(), columns[6].identifier),
        (Some("Europe/Berlin"), true)
    );
    assert!(detail(&parsed, "nested_values").starts_with("`ragged`:"));
    assert!(read(",x\n0,5\n1,6\n0,7\n1,8\n").table.columns()[0].identifier);

    assert_eq!(*read(fixture("decimal256.parquet")).table.numbers(0).unwrap(), [-12.34, 1e50]);
    let dates =
        json!([["day", "month", "y"], ["2024-01-31", "2024-01-01", "3.1"], [null, null, "3.10"]]);
    assert_eq!(contents(&read(fixture("dates.npz"))), dates);
}

#[test]
fn lists_of_one_length_are_columns_in_text_too() {
    let expected =
        json!([["v.0", "v.1", "k"], [0.125, -1, "a"], [null, null, "b"], [2, null, "c"]]);
    for file in [
        r#"[{"v": [0.125, -1], "k": "a"}, {"v": null, "k": "b"}, {"v": [2, NaN], "k": "c"}]"#,
        "v,k\n\"[0.125, -1]\",a\n,b\n\"[2, None]\",c\n",
        "v,k\n[ 0.125 -1. ],a\n,b\n[ 2. nan],c\n",
        "v,k\n\"{0.125,-1}\",a\nNULL,b\n\"{2,NULL}\",c\n",
    ] {
        check(file, &expected, &[]);
    }
    check(
        r#"[{"v": [1], "w": ["a"]}, {"v": [1, 2]}]"#,
        &json!([["v", "w"], [null, null], [null, null]]),
        &["nested_values"],
    );
}

#[test]
fn a_flipped_bit_fails_its_pages_checksum() {
    let mut file = fixture("checked.parquet");
    assert_eq!(first_column(&read(&file)), json!([1234.5]));
    let at = file.windows(8).position(|bytes| bytes == 1234.5f64.to_le_bytes()).unwrap();
    file[at + 6] ^= 0x40;
    let error = try_read(file, &ReadOptions::default()).unwrap_err();
    assert!(error.code == "damaged_file" && error.detail.contains("column `x`"), "{error}");
}

#[test]
fn merged_cells_reach_down_and_sums_are_no_rows_in_any_workbook() {
    let expected = json!([
        ["region", "town", "sales"],
        ["North", "Oslo", 10],
        ["North", "Bergen", 20],
        ["South", "Rome", 5],
        ["South", "Bari", 7]
    ]);
    for (kind, warnings) in [("xlsx", &["total_row"][..]), ("xls", &["total_row"]), ("ods", &[])] {
        let parsed = read(fixture(&format!("regions.{kind}")));
        assert_eq!(
            (&contents(&parsed), &codes(&parsed)[..], &*parsed.format.kind),
            (&expected, warnings, kind)
        );
    }
}

#[test]
fn a_formula_with_no_result_or_an_error_is_missing_and_named() {
    for name in ["formulas.xlsx", "formulas-zero.xlsx"] {
        let parsed = read(fixture(name));
        assert_eq!(
            contents(&parsed),
            json!([["x", "twice", "kind"], [1, null, "a"], [2, null, null], [3, 6, "b"]])
        );
        assert!(detail(&parsed, "uncalculated_formulas").contains(": B2, B3."));
        assert!(detail(&parsed, "spreadsheet_errors").contains("`#REF!` on row 3"));
    }
}
