//! Titles as wide as the table, several rows of headings, and what stands between blocks of rows.

use crate::*;

fn rows(count: usize, row: impl Fn(usize) -> String) -> String {
    (0..count).map(|number| row(number) + "\n").collect()
}

#[track_caller]
fn check_top(top: &str, body: &str, names: &[&str]) {
    let parsed = read(format!("{top}\n{body}"));
    assert_eq!(
        (contents(&parsed)[0].take(), parsed.table.rows()),
        (json!(names), body.lines().count()),
        "{top}"
    );
}

#[test]
fn a_title_as_wide_as_the_table_is_not_its_header() {
    let places = rows(20, |row| format!("{}town;{row},5;{}", ["A", "B"][row % 2], 990 + row));
    let names = ["Place", "Heat", "Pressure"];
    check_top("Report;North lab;March\nPlace;Heat;Pressure", &places, &names);
    check_top(
        "Place;Heat;Pressure\nWhere it was taken;Of the air in the shade;At sea level",
        &places,
        &names,
    );
    let days = rows(20, |row| format!("2024-01-{:02};{row},5", row + 1));
    check_top("Station;Hamburg\nDate;Heat (°C)", &days, &["Date", "Heat (°C)"]);
    check_top("Station;Hamburg\nHeight;11\nDate;Heat", &days, &["Date", "Heat"]);
    check_top("time;voltage\ns;V", &rows(9, |row| format!("{row};0,5")), &["time", "voltage"]);
}

#[test]
fn an_option_names_the_line_of_the_header() {
    let file = "sep=;\r\n1;2\r\n\r\na;b\r\nc;d\r\n";
    let from_line = |line| try_read(file, &options(json!({"header_line": line})));
    assert_eq!(contents(&from_line(4).unwrap()), json!([["a", "b"], ["c", "d"]]));
    for line in [0, 3, 9] {
        assert_eq!(from_line(line).unwrap_err().field.unwrap(), "header_line");
    }
    let sheet = try_read(fixture("regions.xlsx"), &options(json!({"header_line": 2}))).unwrap();
    assert_eq!(contents(&sheet)[0], json!(["North", "Oslo", "10"]));
}

#[test]
fn a_surveys_second_row_of_headings_completes_the_first() {
    let answers = |row: usize| format!("{},{}", 1000 + row, ["Yes", "No"][row % 2]);
    check_top("Respondent,Smokes\n,Response", &rows(30, answers), &["Respondent", "Smokes"]);
    let body = rows(30, |row| {
        format!("{},{},{},1,{}", answers(row), row % 5, row % 3, ["N", "S"][row % 2])
    });
    let top = "Respondent,Smokes,Drinks,,,Region\n,Response,Tea,Milk,Cola,Response";
    let names = ["Respondent", "Smokes", "Drinks: Tea", "Drinks: Milk", "Drinks: Cola", "Region"];
    check_top(top, &body, &names);
    check_top("A,A,B,B\nx,y,x,y", "1,2,3,4\n5,6,7,9\n", &["A: x", "A: y", "B: x", "B: y"]);

    let expected =
        (1..6).map(|column| read(format!("{top}\n{body}")).table.reading(column)).collect();
    let one = try_read(
        format!("{top}\n7,Yes,1,2,3,N\n"),
        &ReadOptions { expected, ..Default::default() },
    );
    assert_eq!(contents(&one.unwrap()), json!([names, [7, "Yes", 1, 2, 3, "N"]]));
}

#[test]
fn tabs_in_the_header_alone_do_not_divide_the_rows() {
    check_top(
        "a b\tc\tname",
        &rows(9, |row| format!("{row}.5  1  2\t\"kind {row}\"")),
        &["a", "b", "c", "name"],
    );
    check_top(
        "sepal length\twidth\tkind",
        &rows(9, |row| format!("{row}.5 1 iris")),
        &["sepal length", "width", "kind"],
    );
}

#[test]
fn a_title_between_two_blocks_is_no_row() {
    for length in [10, 30_000] {
        let block = rows(length, |row| format!("{},{row},2.5", ["a", "b"][row % 2]));
        for between in [
            "South,,\n",
            ",,\nSouth,,\n",
            "Report;South;May\nk,x,y\n",
            "Report,South lab,May\n\nk,x,y\n",
        ] {
            let parsed = read(format!("k,x,y\n{block}{between}{block}"));
            assert_eq!(
                (parsed.table.rows(), parsed.table.columns()[0].distinct),
                (2 * length, Some(2)),
                "{between}"
            );
        }
        assert_eq!(read(format!("k,x,y\n{block}a,,\n{block}")).table.rows(), 2 * length + 1);
    }
}

#[test]
fn a_row_that_is_called_a_total_and_adds_up_is_skipped() {
    for length in [3, 30_000] {
        let block =
            rows(length, |row| format!("2024-01-{:02},{},1.5", row % 28 + 1, ["a", "b"][row % 2]));
        let sum = 1.5 * length as f64;
        for total in [",Subtotal", "May Total,"] {
            let file = format!(
                "day,k,x\n{block}{total},{sum}\n{block}{total},{sum}\nGrand Total,,{}\n{block}",
                2.0 * sum
            );
            let parsed = read(file);
            assert_eq!((parsed.table.rows(), codes(&parsed)), (3 * length, vec!["total_row"]));
            assert_eq!(
                (kinds(&parsed)[0], parsed.table.columns()[1].distinct),
                (ColumnType::Datetime, Some(2))
            );
        }
    }
    assert_eq!(
        read("brand,x\nEsso,1\nAral,2\nTotal,3\nEsso,5\nTotal,1\nAral,2\nTotal,4\nEsso,1\n")
            .table
            .rows(),
        8
    );
}

#[test]
fn first_rows_that_are_all_alike_are_rows() {
    check_top(
        "group,outcome",
        &rows(400, |row| ["vaccine,well", "placebo,ill"][row / 200].to_owned()),
        &["group", "outcome"],
    );
}
