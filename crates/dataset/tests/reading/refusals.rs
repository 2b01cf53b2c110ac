//! Broken, ambiguous and oversized files are refused, and the refusal names the cause.

use fitwell_dataset::ErrorKind;

use crate::*;

#[track_caller]
fn check_refusal(file: impl AsRef<[u8]>, code: &str, says: &str) -> Error {
    let error = try_read(file, &ReadOptions::default()).unwrap_err();
    assert!(
        error.code == code && error.detail.contains(says) && error.kind == ErrorKind::Invalid,
        "{error:?}"
    );
    error
}

#[test]
fn broken_text_is_refused_with_its_line() {
    check_refusal("", "empty_file", "empty");
    check_refusal(" \n,,\n", "empty_file", "empty");
    check_refusal("\"a,b\"\n\"1,2\"\n", "quoted_rows", "delimiter=none");
    check_refusal("a,b\n", "no_rows", "no rows");
    check_refusal(r#"{"rows": []}"#, "no_rows", "no rows");
    check_refusal("a,b\n1,2\n3,4,5\n6,7\n", "ragged_row", "line 3 has 3 cells");
    check_refusal("a,b\n1,5,2,5\n3,5,4,5\n", "ragged_row", "line 2 has 4 cells");
    check_refusal("a b c\n1 2 3\n4 5\n6 7 8\n7 8 9\n", "ragged_row", "line 3 has 2 cells");
    check_refusal("a,b\n1,x\n2,\"y\n3,z\n", "unclosed_quote", "line 3");
    check_refusal("a,b\n1,\"x\n2,\"y\"\n", "unclosed_quote", "line 2");
    check_refusal("a,b\n1,x\n\"2,y", "unclosed_quote", "line 3");
    check_refusal("{\"a\": 1}\n{\"a\":\n{\"a\": 3}\n", "invalid_json", "line 2");
    check_refusal("{\"a\": 1}\n{\"a\": 1, \"a\": 2}\n", "invalid_json", "line 2");
    check_refusal(r#"{"a": {"0": 1}, "b": {"0": 2}}"#, "invalid_json", "orient=\"records\"");
    check_refusal(format!("[{}", "{\"a\":".repeat(5000)), "invalid_json", "recursion limit");
}

#[test]
fn an_ambiguous_file_is_refused_with_the_option_that_settles_it() {
    let error = check_refusal(
        "d,v\n01/02/2024,1\n03/04/2024,2\n",
        "ambiguous_date",
        "`01/02/2024` on line 2",
    );
    assert_eq!(error.field.unwrap(), "date_format");
    check_refusal("d,v\n13/02/2024,1\n02/13/2024,2\n", "ambiguous_date", "`02/13/2024` on line 3");
    for file in ["a;b\n1.234;x\n", "a;b\n1,234;x\n", "a\tb\n1,234\tx\n"] {
        assert_eq!(check_refusal(file, "ambiguous_number", "1234").field.unwrap(), "decimal");
    }
}

#[test]
fn other_kinds_of_file_are_named() {
    check_refusal(fitwell_dataset::png([1, 1, 1], &[0]), "unsupported_format", "a single image");
    check_refusal("<stata_dta><header><release>118", "unsupported_format", "Stata");
    check_refusal(b"\x72\x02\x01\0\x02\0", "unsupported_format", "Stata");
    check_refusal(
        [&[0; 12][..], b"\xc2\xea\x81\x60SAS FILE"].concat(),
        "unsupported_format",
        "SAS",
    );
    check_refusal("$FL2@(#) SPSS DATA FILE", "unsupported_format", "SPSS");
    check_refusal(gzip(b"X\n\0\0\0\x03"), "unsupported_format", "R's own");
    let letter = "Dear all,\n\nThank you for the figures that you sent, which came on Monday.\nWe will look at them this week and write again.\n\nYours,\nThe office\n";
    check_refusal(letter, "unsupported_format", "running text");
    assert_eq!(try_read(letter, &options(json!({"delimiter": "none"}))).unwrap().table.rows(), 4);
    let reviews =
        "stars, text\n5, it was the best that we have had\n1, we will not be coming here again\n";
    assert_eq!(read(reviews).table.rows(), 2);
    check_refusal(b"GIF89a", "unsupported_format", "a GIF");
    check_refusal("<!DOCTYPE html>\n<p>a,b</p>", "unsupported_format", "a web page");
    check_refusal(b"a\0,\0b\0\n\x001\0,\x002\0\n\0", "unsupported_format", "encoding=utf-16le");
    check_refusal(zip(&[("cat/1.png", b"x"), ("dog/1.png", b"x")]), "damaged_file", "`cat/1.png`");
    let deep_header = [b"\x93NUMPY\x01\x00\x60\xea".as_slice(), &[b'['; 60_000]].concat();
    check_refusal(zip(&[("x.npy", &deep_header)]), "unsupported_format", "damaged header");
    check_refusal(fixture("pickled.npz"), "unsupported_format", "pickled");
    check_refusal(
        (0..4).fold(b"x\n1\n".to_vec(), |file, _| gzip(&file)),
        "unsupported_format",
        "compressed more than",
    );
}

#[test]
fn a_file_cut_short_is_damaged() {
    for file in [
        gzip(b"x\n1\n2\n3\n"),
        fixture("pandas.parquet"),
        fixture("report.xlsx"),
        fixture("rows.npz"),
    ] {
        check_refusal(&file[..file.len() - 9], "damaged_file", "the file is cut short");
    }
}

#[test]
fn a_deeply_nested_parquet_schema_does_not_overflow_the_stack() {
    // In Thrift's compact form: 20,001 nodes, each but the last a group with one child; no rows.
    let groups = b"\x35\x00\x18\x01g\x15\x02\x00".repeat(20_000);
    let leaf = b"\x15\x02\x25\x00\x18\x01x\x00";
    let footer =
        [b"\x15\x02\x19\xfc\xa1\x9c\x01".as_slice(), &groups, leaf, b"\x16\x00\x19\x0c\x00"]
            .concat();
    let file =
        [b"PAR1".as_slice(), &footer, &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat();
    check_refusal(file, "no_rows", "no rows");
}

#[test]
fn a_bad_option_is_named() {
    for field in
        ["delimiter", "decimal", "encoding", "date_format", "time_zone", "missing_codes", "sheet"]
    {
        let error =
            try_read(fixture("report.xlsx"), &options(json!({field: "nonsense"}))).unwrap_err();
        assert_eq!(error.field.unwrap(), field);
    }
}

#[test]
fn each_limit_holds_for_each_format() {
    let check_limit = |limits: Limits, code, files: &[Vec<u8>]| {
        for (at, file) in files.iter().enumerate() {
            read(file);
            let error = read_bytes(file, &ReadOptions::default(), &limits).unwrap_err();
            assert_eq!((error.code, error.kind), (code, ErrorKind::TooLarge), "file {at}");
        }
    };
    let csv = b"a,b,c\ncat,2,3\ndog,5,6\n";
    let [xlsx, parquet, npz, json, xls, ods] =
        ["report.xlsx", "pandas.parquet", "rows.npz", "pandas.jsonl", "regions.xls", "regions.ods"]
            .map(fixture);
    let arff = b"@relation r\n@attribute a {cat,dog}\n@attribute b real\n@attribute c real\n@data\ncat,1,2\ndog,3,4\n";
    let all =
        [csv.to_vec(), xlsx.clone(), parquet.clone(), npz.clone(), json, xls, ods, arff.to_vec()];
    let roomy = Limits::default;
    check_limit(Limits { columns: 2, ..roomy() }, "too_many_columns", &all);
    check_limit(Limits { cell_bytes: 2, ..roomy() }, "cell_too_long", &all);
    check_limit(Limits { categories: 1, ..roomy() }, "too_many_categories", &all);
    check_limit(Limits { table_bytes: 16, ..roomy() }, "table_too_large", &all);
    let packed = [gzip(csv), zip(&[("a.csv", csv)]), xlsx, parquet, npz];
    check_limit(Limits { decompressed_bytes: 16, ..roomy() }, "decompressed_too_large", &packed);
}

#[test]
fn an_endless_line_is_refused_by_its_cause() {
    let refusal = |unit: &str| {
        try_read(
            format!("a,b\n1,{}", unit.repeat((17 << 20) / unit.len())),
            &ReadOptions::default(),
        )
        .unwrap_err()
        .code
    };
    assert_eq!([refusal("x"), refusal("1,")], ["cell_too_long", "too_many_columns"]);
}

#[test]
fn a_workbook_that_repeats_a_cell_a_billion_times_is_refused_before_it_is_held() {
    let content = r#"<office:document-content><table:table table:name="a"><table:table-row table:number-rows-repeated="1000000"><table:table-cell table:number-columns-repeated="1000" office:value-type="float" office:value="1"/></table:table-row></table:table></office:document-content>"#;
    let kind = b"application/vnd.oasis.opendocument.spreadsheet";
    let file = zip(&[("mimetype", kind), ("content.xml", content.as_bytes())]);
    assert_eq!(try_read(file, &ReadOptions::default()).unwrap_err().code, "table_too_large");
}
