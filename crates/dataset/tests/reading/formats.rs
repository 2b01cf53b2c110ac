//! Every format gives the table that the plain CSV gives.

use crate::*;

const CSV: &str = "\
name,count,price,day,ok,big
Ann,1,1.125,2024-01-31,true,1234567890123456789
Zoë,,-2.5,2024-02-01 10:30:00,false,7
,3,,,true,8
";

#[test]
fn typed_formats_match_the_csv() {
    let expected = contents(&read(CSV));
    let files = [
        "pandas.parquet",
        "polars.parquet",
        "spark-style.parquet",
        "report.xlsx",
        "pandas.jsonl",
        "pandas.json",
    ];
    for name in files {
        let file = fixture(name);
        for file in [gzip(&file), zip(&[("folder/table", &file), ("__MACOSX/._table", b"x")]), file]
        {
            assert_eq!(contents(&read(file)), expected, "{name}");
        }
    }
}

#[test]
fn parquet_types_become_numbers_and_lists_are_reported() {
    let parsed = read(fixture("types.parquet"));
    let expected = json!([
        ["decimal", "half", "unsigned", "date", "point.x"],
        [-12.34, 0.5, 4_000_000_000_u32, "1969-12-31", 1]
    ]);
    assert_eq!((contents(&parsed), codes(&parsed)), (expected, vec!["nested_values"]));
}

#[test]
fn a_workbook_gives_its_table_rather_than_its_notes() {
    let parsed = read(fixture("report.xlsx"));
    assert_eq!(parsed.format.sheet.as_deref(), Some("Data"));
    assert_eq!(detail(&parsed, "footer_rows"), "1 row below the table skipped: row 8.");
    assert!(detail(&parsed, "other_sheets").contains("`Notes`"));
    for sheet in ["notes", "1"] {
        let parsed = try_read(fixture("report.xlsx"), &options(json!({"sheet": sheet}))).unwrap();
        assert_eq!(contents(&parsed), json!([["About"], ["two\nlines"]]));
    }
}

#[test]
fn npz_arrays_become_columns_in_either_order() {
    let expected = json!([["x0", "x1", "y"], [1, 2.5, "cat"], [3, null, "dog"], [5, 6, "cat"]]);
    assert_eq!(contents(&read(fixture("rows.npz"))), expected);
    assert_eq!(contents(&read(fixture("columns.npz"))), expected);
}

#[test]
fn json_is_read_in_each_of_its_shapes() {
    let expected = json!([["a", "b.c"], [1.234, "x"], [null, "y"]]);
    let (one, two) = (r#"{"a": 1.234, "b": {"c": "x"}}"#, r#"{"b": {"c": "y"}, "a": NaN}"#);
    check(&format!("{one}\r\n \r\n{two}"), &expected, &[]);
    check(&format!("[\n{one},\n{two}\n]\n"), &expected, &[]);
    check(&format!(r#"{{"rows": [{one}, {two}]}}"#), &expected, &[]);
    check(&format!(r#"{{"total": 2, "data": [{one}, {two}]}}"#), &expected, &["ignored_keys"]);
    check(&format!("// exported\n[{one}, {two},]"), &expected, &["loose_json"]);
    check(
        r#"{"a": 1, "parts": [{"p": 1}]} {"a": 2}"#,
        &json!([["a", "parts"], [1, null], [2, null]]),
        &["nested_values"],
    );
    check("[id],[x]\n1,2\n", &json!([["[id]", "[x]"], [1, 2]]), &[]);
}

#[test]
fn a_zip_gives_its_one_table_or_asks_which() {
    let parsed = read(zip(&[("README.txt", b"Read me."), ("table.csv", CSV.as_bytes())]));
    assert_eq!((parsed.table.rows(), codes(&parsed)), (3, vec!["other_files"]));
    let both = zip(&[("a/train.csv", CSV.as_bytes()), ("a/test.csv", b"x\n1\n")]);
    assert_eq!(try_read(&both, &ReadOptions::default()).unwrap_err().code, "ambiguous_archive");
    assert_eq!(try_read(&both, &options(json!({"sheet": "test.csv"}))).unwrap().table.rows(), 1);
}

#[test]
fn gzip_members_are_joined() {
    assert_eq!(contents(&read([gzip(b"x\n1\n"), gzip(b"2\n")].concat())), json!([["x"], [1], [2]]));
}
