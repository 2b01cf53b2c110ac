//! The same value in another notation is the same value, in a file to predict and in another upload.

use fitwell_dataset::Table;

use crate::*;

/// Each cell as a model that was trained on these gets it, alone and among the others.
#[track_caller]
fn check_same(training: &[&str], cells: &[&str], expected: Value) {
    let trained = read(column_file("v", training)).table.reading(0);
    let values = |table: &Table| match trained.kind {
        ColumnType::Category => {
            let labels = table.labels_as(0, &trained).unwrap();
            (0..table.rows()).map(|row| json!(labels.get(row))).collect::<Vec<_>>()
        }
        _ => table
            .numbers_as(0, &trained, &mut Vec::new())
            .unwrap()
            .iter()
            .map(|value| json!(value))
            .collect(),
    };
    let options = ReadOptions { expected: vec![trained.clone()], ..ReadOptions::default() };
    for cell in cells {
        let parsed = try_read(column_file("v", &[cell]), &options).unwrap();
        assert_eq!(parsed.table.conflict(0, &trained), None);
        assert_eq!(values(&parsed.table), std::slice::from_ref(&expected), "{cell}");
    }
}

/// As another upload, which is read with no knowledge of training.
fn uploaded(training: &[&str], cells: &[&str]) -> Result<Vec<f64>, String> {
    let (trained, table) =
        (read(column_file("v", training)).table.reading(0), read(column_file("v", cells)).table);
    table
        .conflict(0, &trained)
        .map_or_else(|| Ok(table.numbers_as(0, &trained, &mut Vec::new()).unwrap().to_vec()), Err)
}

/// From `date -u -d '2024-01-10 03:00' +%s`.
const NOON_IN_TOKYO: f64 = 1_704_855_600.0;

#[test]
fn a_time_with_no_zone_is_in_trainings() {
    let tokyo = ["2024-01-01 09:00+09:00", "2024-02-01 18:00+09:00"];
    let cells = [
        "2024-01-10 12:00:00",
        "2024-01-10T12:00+09:00[Asia/Tokyo]",
        "2024-01-10T03:00:00.000Z",
        "Jan 10, 2024 12:00 PM",
        "10-Jan-24 12:00",
        "1704855600",
        "1704855600000",
        "1704855600000000",
        "1704855600000000000",
        "45301.5",
    ];
    check_same(&tokyo, &cells, json!(NOON_IN_TOKYO));
    assert_eq!(uploaded(&tokyo, &cells[..1]), Ok(vec![NOON_IN_TOKYO]));
    let options = ReadOptions {
        expected: vec![read(column_file("v", &tokyo)).table.reading(0)],
        ..Default::default()
    };
    assert_eq!(
        *try_read(column_file("v", &cells), &options).unwrap().table.numbers(0).unwrap(),
        [NOON_IN_TOKYO; 10]
    );
}

#[test]
fn summer_time_is_learned_from_the_offsets() {
    let berlin = [
        "2023-03-25 12:00+01:00",
        "2023-03-27 12:00+02:00",
        "2023-10-28 12:00+02:00",
        "2023-10-30 12:00+01:00",
    ];
    // From `TZ=Europe/Berlin date -d '2026-07-01 12:00' +%s`, and the same in January.
    check_same(&berlin, &["2026-07-01 12:00"], json!(1_782_900_000.0));
    check_same(&berlin, &["2026-01-01 12:00"], json!(1_767_265_200.0));
    let everywhere = ["2024-01-01 12:00+09:00", "2024-01-01 12:00-05:00"];
    assert!(uploaded(&everywhere, &["2024-01-10 12:00"]).unwrap_err().contains("`time_zone`"));
    let placed =
        try_read("v\n2024-01-10 12:00\n", &options(json!({"time_zone": " 09:00"}))).unwrap();
    assert_eq!(*placed.table.numbers(0).unwrap(), [NOON_IN_TOKYO]);
}

#[test]
fn a_clock_with_no_zone_in_training_stays_that_clock() {
    let (clock, noon) = (["2024-01-01 09:00", "2024-02-01 18:00"], NOON_IN_TOKYO + 9.0 * 3600.0);
    check_same(&clock, &["2024-01-10 12:00+09:00", "2024-01-10T12:00Z"], json!(noon));
    check_same(&clock, &["20240110", "45301", "1704844800"], json!(noon - 12.0 * 3600.0));
    check_same(
        &["09:00", "21:30"],
        &["6:00 PM", "0.75", "0 days 18:00:00", "PT18H"],
        json!(64_800.0),
    );
}

#[test]
fn a_zone_is_found_far_down_a_file_too() {
    let mut cells = vec!["2024-01-10 12:00+09:00"; 30_000];
    for last in ["2024-01-10 12:00+09:00", "2024-01-10 12:00"] {
        cells.push(last);
        let table = read(column_file("v", &cells)).table;
        assert_eq!(
            (table.columns()[0].time_zone.as_deref(), table.columns()[0].max),
            (Some("+09:00"), Some(NOON_IN_TOKYO))
        );
    }
}

#[test]
fn two_digits_take_the_century_of_their_column() {
    let years = |name: &str, years: &[u32]| {
        let cells: Vec<_> = years.iter().map(|year| format!("31/01/{year:02}")).collect();
        let dates = first_column(&read(column_file(name, &cells)));
        dates
            .as_array()
            .unwrap()
            .iter()
            .map(|date| date.as_str().unwrap()[..4].parse().unwrap())
            .collect::<Vec<u32>>()
    };
    assert_eq!(years("date_of_birth", &[35, 70, 5]), [1935, 1970, 2005]);
    assert_eq!(years("expires", &[25, 35]), [2025, 2035]);
    assert_eq!(years("joined", &Vec::from_iter(35..=99)), Vec::from_iter(1935..=1999));
    assert_eq!(years("matures", &Vec::from_iter(25..=55)), Vec::from_iter(2025..=2055));
    // From `date -u -d 1935-01-31 +%s`.
    check_same(
        &["13/01/1931", "14/01/2005"],
        &["31/01/35", "1935-01-31", "-1101945600000"],
        json!(-1_101_945_600.0),
    );
}

#[test]
fn a_duration_takes_trainings_unit() {
    let spelled = ["0 days 20:00:00", "20:00:00", "PT20H", "1200 min"];
    check_same(
        &["0 days 01:00:00", "1 days 16:00:00"],
        &[&spelled[..], &["72000", "72000000", "72000000000000"]].concat(),
        json!(72_000.0),
    );
    check_same(&["1 hour", "40 hours"], &[&spelled[..], &["20"]].concat(), json!(20.0));
    assert_eq!(uploaded(&["1 days", "3 days"], &["1 days 12:00:00"]), Ok(vec![1.5]));
}

#[test]
fn a_boolean_is_known_however_it_is_written() {
    let yes = ["true", "TRUE", "t", "1", "1.0", "Yes", "WAHR"];
    check_same(&["True", "False"], &yes, json!("True"));
    check_same(&["0", "1"], &yes, json!(1.0));
    assert_eq!(uploaded(&["0", "1"], &["false", "true"]), Ok(vec![0.0, 1.0]));
    check_same(&["M", "F"], &["0"], json!("0"));
}

#[test]
fn a_code_is_known_after_a_spreadsheet_or_pandas_took_it_for_a_number() {
    let codes = ["007", "12", "A7", "B7", "C7"];
    check_same(&codes, &["7", "7.0"], json!("007"));
    check_same(&codes, &["012"], json!("012"));
    check_same(&["25%", "90%"], &["0.5", "50%", "50"], json!(50.0));
}

#[test]
fn a_code_for_missing_is_trainings() {
    let with_code = ["1", "2", "3", "-999", "-999"];
    check_same(&with_code, &["-999", "-999.0", ""], Value::Null);
    assert!(uploaded(&with_code, &["-999"]).unwrap()[0].is_nan());
    assert!(
        uploaded(&["-5000", "1", "2"], &with_code).unwrap_err().contains("`missing_codes=none`")
    );
}
