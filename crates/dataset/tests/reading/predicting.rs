//! A file to predict is read as the training file was.

use ColumnType::{Category, Datetime, Number};

use crate::*;

/// Reads `file` by the given columns of `training`, each used as the given type.
fn read_as(training: &str, used: &[(usize, ColumnType)], file: &str) -> Parsed {
    try_read_as(training, used, file).unwrap()
}

fn try_read_as(
    training: &str,
    used: &[(usize, ColumnType)],
    file: impl AsRef<[u8]>,
) -> Result<Parsed, Error> {
    let table = read(training).table;
    let reading = |&(column, kind)| {
        let mut reading = table.reading(column);
        reading.kind = kind;
        // A model stores its readings as JSON.
        serde_json::from_value(json!(reading)).unwrap()
    };
    try_read(
        file,
        &ReadOptions { expected: used.iter().map(reading).collect(), ..Default::default() },
    )
}

#[test]
fn one_row_is_enough() {
    let training =
        "code;size;day;ok\nA7;1,5;13/01/2024;True\n007;2;14/01/2024;False\nB;3;15/01/2024;True\n";
    let used = [(0, Category), (1, Number), (2, Datetime), (3, Category)];
    let expected = json!([["code", "size", "day", "ok"], ["007", 1.234, "2024-02-01", "True"]]);
    for file in [
        "code;size;day;ok\n007;1,234;01/02/2024;TRUE\n",
        "Code,Size,day,ok\n007,1.234,2024-02-01,true\n",
        r#"{"rows": [{"code": "007", "size": 1.234, "day": "01/02/2024", "ok": true}]}"#,
        r#"{"code": "007", "size": "1,234", "day": 1706745600, "ok": "True"}"#,
    ] {
        assert_eq!(contents(&read_as(training, &used, file)), expected, "{file}");
    }
    assert_eq!(
        contents(&read_as(training, &used, "code,size,day,ok\n,,,True\n"))[1],
        json!([null, null, null, "True"])
    );
}

#[test]
fn a_word_in_a_number_column_is_named_and_mostly_words_are_refused() {
    let training = "x,y\n1,2\n3,4\n";
    let parsed = read_as(training, &[(0, Number)], r#"{"rows": [{"x": "many"}, {"x": 1}]}"#);
    assert_eq!(kinds(&parsed), [Number]);
    assert!(detail(&parsed, "not_a_number").contains("`many`"));
    let options =
        ReadOptions { expected: vec![read(training).table.reading(0)], ..Default::default() };
    let error = try_read(r#"{"rows": [{"x": "many"}]}"#, &options).unwrap_err();
    assert_eq!(error.detail, "column `x` must hold numbers, but has `many` on line 1");
}

#[test]
fn numbers_used_as_labels_take_the_training_spelling() {
    let label = |training, file| {
        read_as(training, &[(0, Category)], file).table.labels(0).unwrap().levels.clone()
    };
    assert_eq!(label("k,y\n1.0,2\n2.0,4\n", r#"[{"k": 2}]"#), ["2.0"]);
    assert_eq!(label("k,y\n1,2\n2,4\n", "k\n2.0\n"), ["2"]);
    assert_eq!(label("k,y\n007,2\n010,4\n", r#"[{"k": 7}]"#), ["007"]);
    let trained = read("k\n1.0\n2.0\n").table.reading(0);
    assert_eq!(read("k\n2\n1\n").table.labels_as(0, &trained).unwrap().levels, ["2.0", "1.0"]);
}

#[test]
fn a_headerless_model_takes_headerless_files() {
    let (training, used) = ("yes,red,1.5\nno,red,2.5\nno,blue,3.5\n", [(1, Category), (2, Number)]);
    let features = json!([["column_2", "column_3"], ["green", 4.5]]);
    assert_eq!(contents(&read_as(training, &used, "green,4.5\n")), features);
    assert_eq!(contents(&read_as(training, &used, "column_2,column_3\ngreen,4.5\n")), features);
    assert_eq!(
        contents(&read_as(training, &used, "no,green,4.5\n"))[1],
        json!(["no", "green", 4.5])
    );
    assert_eq!(
        read_as(training, &[(0, Category), (1, Category)], "yes,blue\nno,red\n").table.rows(),
        2
    );
}

#[test]
fn no_row_loses_its_place() {
    let training = "k,x\ngood,1\naverage,2\npoor,3\n";
    let used = [(0, Category), (1, Number)];
    let rows = |used, file| first_column(&read_as(training, used, file));
    assert_eq!(
        rows(&used, "k,x\n,\ngood,1\n,\n\naverage,2\n\n"),
        json!([null, "good", null, "average"])
    );
    assert_eq!(rows(&used, "k,x\ngood,1\npoor,3\nTotal,4\n"), json!(["good", "poor", "Total"]));
    assert_eq!(rows(&used, "k,x\ngood,1\n\nSource: the shop\n"), json!(["good"]));
    assert_eq!(rows(&used, "k,x\n,none yet\ngood,1\npoor,2\n"), json!([null, "good", "poor"]));
    let padded = format!("k,x\ngood,1\n{}", ",\n".repeat(500_000));
    assert_eq!(read_as(training, &used, &padded).table.rows(), 500_001);
    let odd = "k,x,z\ngood,1,2\nNew York\n# a,\nk,x,z\npoor,3,4\ngood,5,6\n,,\nThe last of all\n";
    let parsed = read_as(training, &used, odd);
    assert_eq!(
        first_column(&parsed),
        json!(["good", "New York", "# a", "k", "poor", "good", null, "The last of all"])
    );
    assert!(detail(&parsed, "doubtful_rows").ends_with("line 3, line 4, line 5, line 9."));
    assert_eq!(rows(&used[1..], "x\n1\n\n3\n\n"), json!([1, null, 3]));
}

#[test]
fn one_odd_date_does_not_turn_the_others_round() {
    let dates = |file: &str| try_read_as("d\n13/01/2020\n", &[(0, Datetime)], file);
    let error = dates("d\n02/03/2020\n03/14/2020\n").unwrap_err();
    assert_eq!(error.code, "ambiguous_date");
    assert!(error.detail.contains("`03/14/2020` on line 3"), "{error}");
    assert_eq!(first_column(&dates("d\n03/14/2020\n").unwrap()), json!(["2020-03-14"]));
    let proofs: String = (14..19).map(|day| format!("03/{day}/2020\n")).collect();
    assert_eq!(first_column(&dates(&format!("d\n02/03/2020\n{proofs}")).unwrap())[0], "2020-02-03");
}

#[test]
fn a_key_that_only_some_rows_have_is_named() {
    let read = |file| read_as("a,b\n1,2\n", &[(0, Number)], file);
    let misspelled = read("{\"a\": 1}\n{\"A\": 1}\n");
    assert!(
        detail(&misspelled, "absent_keys").contains("`a` is absent from 1 row, first on line 2")
    );
    assert!(read("{\"a\": 1, \"b\": 2}\n{\"a\": null}\n").warnings.is_empty());
}

#[test]
fn percentages_and_fractions_are_put_as_training_had_them() {
    let used = [(0, Number)];
    assert_eq!(first_column(&read_as("p\n0.25\n0.9\n", &used, "p\n80%\n")), json!([0.8]));
    assert_eq!(first_column(&read_as("p\n25\n90\n", &used, "p\n80%\n")), json!([80]));
    assert_eq!(first_column(&read_as("p;q\n2,5;1\n", &used, "p;q\n<1,250;3\n")), json!([1.25]));
    let workbook = try_read_as("share\n25%\n90%\n", &used, fixture("shares.xlsx")).unwrap();
    assert_eq!(first_column(&workbook), json!([50, 75]));
}

#[test]
fn another_upload_agrees_with_training_on_what_na_is() {
    let levels = |training: &str, other: &str| {
        let labels = read(other).table.labels_as(0, &read(training).table.reading(0)).unwrap();
        [0, 1].map(|row| labels.get(row).map(str::to_owned))
    };
    assert_eq!(json!(levels("k\nNA\nUS\nDE\n", "k\nNA\nUS\n")), json!(["NA", "US"]));
    assert_eq!(json!(levels("k\nNA\nUS\nother\n", "k\nNA\nUS\nDE\n")), json!([null, "US"]));
}

#[test]
fn a_label_among_thousands_is_known_in_another_case() {
    let training: String = (0..6000).map(|row| format!("item{}\n", row / 2)).collect();
    let parsed = read_as(&format!("k\n{training}"), &[(0, Category)], "k\nItem2900\n");
    assert_eq!(first_column(&parsed), json!(["item2900"]));
}
