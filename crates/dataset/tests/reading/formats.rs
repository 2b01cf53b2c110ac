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
fn parquet_types_become_numbers() {
    let parsed = read(fixture("types.parquet"));
    let expected = json!([
        ["decimal", "half", "unsigned", "date", "point.x", "list.0", "list.1"],
        [-12.34, 0.5, 4_000_000_000_u32, "1969-12-31", 1, 1, 2]
    ]);
    assert_eq!((contents(&parsed), codes(&parsed)), (expected, vec![]));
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

#[test]
fn zstd_and_bzip2_are_unpacked_alone_and_in_a_zip() {
    let mut bzip2 = Vec::new();
    let mut encoder = bzip2::read::BzEncoder::new(CSV.as_bytes(), bzip2::Compression::fast());
    std::io::Read::read_to_end(&mut encoder, &mut bzip2).unwrap();
    let zipped = [zip::CompressionMethod::Bzip2, zip::CompressionMethod::Zstd].map(|method| {
        let mut writer = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
        let options = zip::write::SimpleFileOptions::default().compression_method(method);
        writer.start_file("a.csv", options).unwrap();
        std::io::Write::write_all(&mut writer, CSV.as_bytes()).unwrap();
        writer.finish().unwrap().into_inner()
    });
    for file in [zstd::encode_all(CSV.as_bytes(), 1).unwrap(), bzip2].into_iter().chain(zipped) {
        assert_eq!(contents(&read(&file)), contents(&read(CSV)));
        let cut = try_read(&file[..file.len() - 9], &ReadOptions::default()).unwrap_err();
        assert!(cut.detail.contains("cut short"), "{cut}");
    }
}

#[test]
fn arff_has_the_types_that_it_declares() {
    let head = "% By Doe, Roe\n@RELATION demo\n@attribute 'sepal length' REAL\n@attribute grade{1,2,'a, b'}\n@attribute note string\n@attribute day date 'yyyy-MM-dd'\n\n@data\n";
    let names = ["sepal length", "grade", "note", "day"];
    let full = "1.125,2,'it\\'s',2024-01-31\n% Later\n?, 'a, b', '?', ? % gaps\n";
    let expected = json!([names, [1.125, "2", "it's", "2024-01-31"], [null, "a, b", "?", null]]);
    check(&format!("{head}{full}"), &expected, &[]);
    let sparse = "{0 3, 3 2024-01-31}\n{1 2, 2 \"x y\"}, {5}\n";
    let expected = json!([names, [3, "1", null, "2024-01-31"], [0, "2", "x y", null]]);
    check(&format!("{head}{sparse}"), &expected, &["ignored_weights"]);
    for (rows, code) in [
        ("1,2\n", "ragged_row"),
        ("x,2,a,?\n", "invalid_arff"),
        ("{9 1}\n", "invalid_arff"),
        ("{0 1", "invalid_arff"),
        ("1,'2\n", "unclosed_quote"),
    ] {
        let error = try_read(format!("{head}{rows}"), &ReadOptions::default()).unwrap_err();
        assert!(error.code == code && error.detail.contains("line 9"), "{error:?}");
    }
}

#[test]
fn libsvm_is_a_label_and_numbers_that_are_otherwise_zero() {
    let expected =
        json!([["x1", "x2", "x3", "y"], [0.125, 0, 2, 1], [0, 0, -0.5, -1], [0, 0, 0, -1]]);
    let file = "# made up\n+1 1:0.125 3:2 # first\n-1 3:-5e-1\n-1\n";
    check(file, &expected, &[]);
    let options = ReadOptions { expected: vec![read(file).table.reading(2)], ..Default::default() };
    assert_eq!(contents(&try_read("0 1:4.5\n", &options).unwrap())[1], json!([4.5, 0, 0, 0]));
    assert_eq!(read("1 09:30 17:45\n2 10:15 18:00\n").format.kind, "csv");
    assert_eq!(
        try_read("1,2 1:0.5\n", &ReadOptions::default()).unwrap_err().code,
        "invalid_libsvm"
    );
}
