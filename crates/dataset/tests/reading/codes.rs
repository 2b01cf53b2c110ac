//! Numbers such as −999 that stand for a missing value.

use crate::*;

/// The codes found among 60 values spread from `low` to `high`, with each of `extra` three times.
fn found(low: f64, high: f64, extra: &[f64]) -> Vec<f64> {
    let usual =
        (0..60).map(|step| low + ((high - low) * f64::from(step) / 59.0 * 4.0).round() / 4.0);
    let cells: Vec<String> = usual.chain(extra.repeat(3)).map(|value| value.to_string()).collect();
    let parsed = read(column_file("v", &cells));
    let profile = &parsed.table.columns()[0];
    assert_eq!(profile.missing, 3 * profile.missing_codes.len());
    assert_eq!(codes(&parsed).contains(&"missing_codes"), profile.missing > 0);
    profile.missing_codes.clone()
}

#[test]
fn a_value_that_recurs_far_outside_the_others_is_missing() {
    let cases: [(f64, f64, &[f64]); 9] = [
        (0.0, 10.0, &[-999.0]),
        (0.0, 50_000.0, &[-999.0]),
        (-20.0, 40.0, &[-9999.0, -999.0, 9999.9]),
        (-2.0, 45.0, &[-200.0]),
        (650.0, 1500.0, &[-200.0]),
        (1.0, 5.0, &[97.0, 98.0, 99.0]),
        (0.0, 300.0, &[-999.25]),
        (-18_000.0, -1.0, &[365_243.0]),
        (0.0, 1000.0, &[65_535.0]),
    ];
    for (low, high, codes) in cases {
        assert_eq!(found(low, high, codes), codes);
    }
}

#[test]
fn real_extremes_are_kept() {
    for (low, high, extreme) in [
        (1000.0, 1050.0, 0.0),
        (0.0, 90.0, 99.0),
        (0.0, 500.0, -100.0),
        (10.0, 200.0, 30_000.0),
        (-50.0, 50.0, -99.0),
        (0.0, 30.0, -1.0),
    ] {
        assert_eq!(found(low, high, &[extreme]), [0.0; 0], "{extreme}");
    }
    for cells in [
        &["1", "2", "3", "-999"][..],
        &["19", "49", "9.99", "999", "999"],
        &["0", "0", "999", "999"],
    ] {
        assert_eq!(read(column_file("v", cells)).table.columns()[0].missing, 0, "{cells:?}");
    }
    assert_eq!(
        read(column_file("shop_id", &["1", "2", "999", "999"])).table.columns()[0].missing,
        0
    );
}

#[test]
fn one_columns_code_is_known_in_the_others_and_an_option_overrules_it() {
    let row = |row: usize| {
        if row.is_multiple_of(10) {
            "-200,-200,-200\n".to_owned()
        } else {
            format!("{row},{},{}\n", row * row, 300 - 20 * row as i32)
        }
    };
    let file = "a,b,c\n".to_owned() + &(0..40).map(row).collect::<String>();
    let missing = |given: Value| {
        let parsed = try_read(&file, &options(json!({"missing_codes": given}))).unwrap();
        parsed.table.columns().iter().map(|column| column.missing).collect::<Vec<_>>()
    };
    assert_eq!(
        [json!(null), json!("none"), json!("1, 4")].map(missing),
        [[4, 4, 0], [0, 0, 0], [2, 2, 0]]
    );
}

#[test]
fn a_code_is_no_class() {
    let parsed = read(column_file("y", &["1.0", "2.0", "-99.0", "-99.0"]));
    assert_eq!(parsed.table.labels(0).unwrap().levels, ["1.0", "2.0"]);
}
