//! What a column is taken to be, from its cells.

use ColumnType::{Category, Datetime, Empty, Number, Text};

use crate::*;

#[track_caller]
fn check_column(cells: &[&str], kind: ColumnType, values: Value, warnings: &[&str]) {
    let parsed = read(column_file("v", cells));
    assert_eq!(
        (kinds(&parsed)[0], first_column(&parsed), codes(&parsed)),
        (kind, values, warnings.to_vec()),
        "{cells:?}"
    );
}

#[test]
fn numbers_are_read_however_they_are_written() {
    for cells in [
        ["1234567.5", "-20", "+.5"],
        ["1.2345675E+06", "-2e1", "5e-1"],
        ["$1,234,567.50", "($20)", "$.50"],
        ["1.234.567,5 €", "20- €", "0,5 €"],
        ["1\u{a0}234\u{202f}567,5", "−20", "0,5"],
        ["CHF 1'234'567.5", "CHF -20", "CHF 0.5"],
        ["₹12,34,567.5", "-₹20", "₹0.5"],
        ["1234567.5%", "-20 %", "0.5%"],
        ["1234567.5 kg", "-20kg", "0.5"],
        ["=\"1234567.5\"", "－２０", "'0.5"],
    ] {
        check_column(&cells, Number, json!([1234567.5, -20, 0.5]), &[]);
    }
}

#[test]
fn codes_that_hold_digits_are_not_numbers() {
    for cells in [
        ["3G", "4G", "5G"],
        ["1st", "2nd", "3rd"],
        ["1-2", "3-5", "6-9"],
        ["1.2.3", "1.2.10", "2.0.1"],
        ["CAD-1", "CAD-2", "CAD-3"],
    ] {
        check_column(&cells, Category, json!(cells), &[]);
    }
    let dependants = ["0", "1", "2", "3+", "0", "1", "0", "0", "3+"];
    check_column(&dependants, Category, json!(dependants), &[]);
}

#[test]
fn other_cells_settle_what_a_mark_means() {
    let second_row = |file: &str| contents(&read(file))[1].clone();
    assert_eq!(second_row("a;b\n28,801;x\n34,02;y\n"), json!([28.801, "x"]));
    assert_eq!(second_row("a;b\n1.234;0,5\n2.345;1\n"), json!([1234, 0.5]));
    assert_eq!(second_row("a;b\n1.234;0.5\n2.345;1\n"), json!([1.234, 0.5]));
    assert_eq!(second_row("a\tb\n19,580\tx\n472\ty\n"), json!([19580, "x"]));
    check("a,b\n1.234,x\n", &json!([["a", "b"], [1.234, "x"]]), &[]);
    check("a,b\n\"1,234\",x\n", &json!([["a", "b"], [1234, "x"]]), &["assumed_decimal"]);
}

#[test]
fn an_odd_cell_is_named_and_the_column_stays_numbers() {
    check_column(&["1.5", "2", "3O", "4"], Number, json!([1.5, 2, null, 4]), &["not_a_number"]);
    check_column(&["1", "inf", "#DIV/0!"], Number, json!([1, null, null]), &["not_a_number"]);
    check_column(&["1.5", "2.5", "3,5"], Number, json!([1.5, 2.5, 3.5]), &["mixed_decimal_marks"]);
    check_column(&["$1", "$2", "USD 3"], Number, json!([1, 2, 3]), &[]);
    check_column(&["$1", "$2", "$3", "¥5000"], Number, json!([1, 2, 3, null]), &["not_a_number"]);
    check_column(&["1%", "2%", "3"], Number, json!([1, 2, 3]), &["mixed_units"]);
    check_column(
        &["1 kg", "2 kg", "3 kg", "500 g"],
        Number,
        json!([1, 2, 3, null]),
        &["not_a_number"],
    );
}

#[test]
fn a_limit_of_detection_is_its_number_even_far_down_a_file() {
    for rows in [100, 40_000] {
        let mut cells: Vec<_> = (0..rows).map(|row| format!("{}.25", row % 90 + 1)).collect();
        cells.extend(["<0.5", "> 100", "<0.5"].map(String::from));
        let parsed = read(column_file("v", &cells));
        assert_eq!(parsed.table.numbers(0).unwrap()[rows..], [0.5, 100.0, 0.5]);
        assert_eq!(codes(&parsed), ["bounds"]);
    }
}

#[test]
fn bounds_are_numbers_among_measures_and_labels_among_classes() {
    let cell = |row: usize| {
        if row.is_multiple_of(3) { format!("<0.{}", row % 5 + 1) } else { row.to_string() }
    };
    assert_eq!(kinds(&read(column_file("v", &(0..200).map(cell).collect::<Vec<_>>())))[0], Number);
    let classes = ["<5", ">5", "<5", "5"];
    check_column(&classes, Category, json!(classes), &[]);
}

#[test]
fn a_few_numbers_among_labels_do_not_erase_them() {
    let cell = |row: usize| match row % 40 {
        0 => row.to_string(),
        _ => ["cash", "card", "wire"][row % 3].to_owned(),
    };
    let parsed = read(column_file("v", &(0..1000).map(cell).collect::<Vec<_>>()));
    assert_eq!((kinds(&parsed)[0], parsed.table.columns()[0].missing), (Category, 0));
}

#[test]
fn a_postcode_is_a_label_and_keeps_its_zeros() {
    let cells = ["01067", "80331", "01067", "20095"];
    for name in ["PLZ", "zip_code", "billingPostalCode"] {
        let parsed = read(column_file(name, &cells));
        assert_eq!((kinds(&parsed)[0], first_column(&parsed)), (Category, json!(cells)));
    }
    assert_eq!(kinds(&read(column_file("zip_population", &cells)))[0], Number);
}

#[test]
fn pounds_in_windows_1252_are_numbers() {
    let price = |row: usize| [b"\xa3", format!("{row}.10,x\n").as_bytes()].concat();
    let file: Vec<u8> = b"price,k\n".iter().copied().chain((0..2000).flat_map(price)).collect();
    assert_eq!(read(file).table.numbers(0).unwrap()[712], 712.1);
}

#[test]
fn a_year_of_two_digits_is_more_likely_past() {
    let dates = json!(["1955-03-15", "2005-03-16", "2039-03-17"]);
    check_column(&["15/03/55", "16/03/05", "17/03/39"], Datetime, dates, &[]);
}

#[test]
fn none_is_missing_among_numbers_but_a_label_among_labels() {
    check_column(
        &["1", "None", "-", "N/A", "\u{a0}", "?"],
        Number,
        json!([1, null, null, null, null, null]),
        &[],
    );
    check_column(
        &["None", "Low", "NA", "null", "Na"],
        Category,
        json!(["None", "Low", null, null, "Na"]),
        &[],
    );
    check_column(&["DE", "NA", "FR", "US"], Category, json!(["DE", "NA", "FR", "US"]), &[]);
    check_column(&["NA", "", "NaN"], Empty, json!([null, null, null]), &[]);
}

#[test]
fn labels_merge_only_where_the_difference_is_a_slip() {
    let levels = |counts: &[(&str, usize)]| {
        let cells: Vec<&str> =
            counts.iter().flat_map(|&(label, count)| vec![label; count]).collect();
        let parsed = read(column_file("v", &cells));
        (parsed.table.labels(0).unwrap().levels.join("|"), codes(&parsed).join("|"))
    };
    let merged = |levels: &str| (levels.to_owned(), "merged_labels".to_owned());
    assert_eq!(levels(&[("yes", 1), ("Yes", 20), ("No", 9), ("No.", 1)]), merged("Yes|No"));
    assert_eq!(levels(&[("Yes", 5), (" Yes ", 5), ("No", 9)]), merged("Yes|No"));
    assert_eq!(levels(&[("New York", 5), ("New  York", 5), ("Rome", 9)]), merged("New York|Rome"));
    assert_eq!(levels(&[("Café", 9), ("Cafe\u{301}", 9), ("Bar", 9)]), merged("Café|Bar"));
    assert_eq!(
        levels(&[("AA", 90), ("Aa", 9), ("aa", 1), ("x", 5)]),
        ("AA|Aa|aa|x".into(), String::new())
    );
    assert_eq!(
        levels(&[("MW", 90), ("mW", 9), ("x", 5)]),
        ("MW|mW|x".into(), "similar_labels".into())
    );
    assert_eq!(
        levels(&[("Polish", 9), ("polish", 7), ("x", 5)]),
        ("Polish|polish|x".into(), "similar_labels".into())
    );
}

#[test]
fn dates_are_read_in_the_usual_spellings() {
    for cells in [
        ["2024-01-31", "2024-02-01"],
        ["2024/1/31", "2024年2月1日"],
        ["31/01/2024", "01/02/2024"],
        ["1/31/24", "2/1/24"],
        ["31.01.2024", "1.2.2024"],
        ["24-01-31", "24-02-01"],
        ["31-Jan-24", "Feb 2024"],
        ["Wednesday, January 31st, 2024", "1 février 2024"],
        ["20240131T000000", "2024-02"],
    ] {
        check_column(&cells, Datetime, json!(["2024-01-31", "2024-02-01"]), &[]);
    }
    for cell in [
        "2024-01-05T17:04:00+02:00",
        "Jan 5, 2024 3:04 PM",
        "2024-01-05 15:04:00.000 UTC",
        "Fri Jan 05 10:04:00 -0500 2024",
    ] {
        // From `date -u -d '2024-01-05 15:04' +%s`.
        assert_eq!(
            *read(column_file("v", &[cell])).table.numbers(0).unwrap(),
            [1_704_467_040.0],
            "{cell}"
        );
    }
    assert_eq!(
        *read(column_file("v", &["18.00.00", "00.30.00"])).table.numbers(0).unwrap(),
        [64_800.0, 1800.0]
    );
    for cell in ["20240131", "45322"] {
        assert_eq!(first_column(&read(column_file("order_date", &[cell]))), json!(["2024-01-31"]));
        assert_eq!(kinds(&read(column_file("amount", &[cell])))[0], Number);
    }
}

#[test]
fn another_column_or_an_option_settles_the_order_of_a_date() {
    assert_eq!(first_column(&read("a,b\n01/01/2024,1\n")), json!(["2024-01-01"]));
    let unsettled = try_read("a,b\n01/02/2024,01/01/2024\n", &ReadOptions::default());
    assert_eq!(unsettled.unwrap_err().code, "ambiguous_date");
    assert_eq!(first_column(&read("a,b\n01/02/2024,13/02/2024\n")), json!(["2024-02-01"]));
    for (format, date) in
        [("dmy", "2024-02-01"), ("MM/DD/YYYY", "2024-01-02"), ("%m/%d/%Y", "2024-01-02")]
    {
        let parsed =
            try_read("a,b\n01/02/2024,1\n", &options(json!({"date_format": format}))).unwrap();
        assert_eq!(first_column(&parsed), json!([date]));
    }
}

#[test]
fn long_numbers_and_codes_keep_their_digits() {
    let ids = ["1234567890123456789", "1234567890123456790", "1234567890123456791"];
    check_column(&ids, Number, json!(ids.map(|id| id.parse::<i64>().unwrap())), &[]);
    check_column(
        &["1700000001", "1700000002.25"],
        Number,
        json!([1_700_000_001, 1_700_000_002.25]),
        &[],
    );
    for cells in [ids, ["007", "7", "0070"], ["1.0", "2.0", "2.50"]] {
        assert_eq!(read(column_file("v", &cells)).table.labels(0).unwrap().levels, cells);
    }
}

#[test]
fn identifiers_and_free_text_are_told_from_features() {
    let is_left_out = |name: &str, cell: fn(usize) -> String| {
        let parsed = read(column_file(name, &(0..20_000).map(cell).collect::<Vec<_>>()));
        let column = &parsed.table.columns()[0];
        column.identifier || column.kind == Text
    };
    assert!(is_left_out("v", |row| (row + 1).to_string()));
    assert!(is_left_out("customerID", |row| (row * 7919 % 100_003).to_string()));
    assert!(is_left_out("", |row| (row * 7919 % 100_003).to_string()));
    assert!(is_left_out("v", |row| format!("C-{row}")));
    assert!(is_left_out("v", |row| format!("it was fine, all in all, {}", row % 12_000)));
    assert!(is_left_out("v", |row| (1_234_567_890_123_456_789 + row).to_string()));

    assert!(!is_left_out("day", |row| (row + 1).to_string()));
    assert!(!is_left_out("price", |row| (row * 13 + 500).to_string()));
    assert!(!is_left_out("paid", |row| format!("{row}.25")));
    assert!(!is_left_out("store_id", |row| (row % 50).to_string()));
    assert!(!is_left_out("v", |row| format!("town {}", row % 5000)));
    assert!(!is_left_out("created_at", |row| (1_700_000_000_000_000_000 + row).to_string()));
}
