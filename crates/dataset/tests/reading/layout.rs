//! What stands above, between and below the rows, and the names of the columns.

use crate::*;

#[test]
fn what_is_no_row_is_skipped_and_reported() {
    let expected = json!([["name", "x", "y"], ["a", 1, 2.5], ["b", 3, 4.5], ["c", 5, 6.5]]);
    let cases: [(&str, &str, &str, &[&str]); 13] = [
        ("Yearly report\n", "", "", &["title_rows"]),
        ("Report,,\n,,\n", "", "", &["title_rows", "empty_rows"]),
        ("Exported,2024-01-01\nBy,Ann\n\n", "", "", &["title_rows", "empty_rows"]),
        ("# made by hand, today, here\n", "", "", &["title_rows"]),
        ("who,size,size\n", "", "", &["title_rows"]),
        ("```csv\n", "", "```\n", &["title_rows", "footer_rows"]),
        ("", " \n,,\n", "", &["empty_rows"]),
        ("", "Page 2 of 2\nname,x,y\n", "", &["repeated_header", "note_rows"]),
        ("", "\u{feff}\"name\",x,y\n", "", &["repeated_header"]),
        ("", "", "Total,9,13.5\n", &["total_row"]),
        ("", "", "Source: a survey,,\nof 2020,,\n", &["footer_rows"]),
        ("", "", "\nFigures by one, two, three, four\n", &["footer_rows"]),
        ("", "", ",,\n,,\n", &["empty_rows"]),
    ];
    for (above, between, below, warnings) in cases {
        check(
            &format!("{above}name,x,y\na,1,2.5\nb,3,4.5\n{between}c,5,6.5\n{below}"),
            &expected,
            warnings,
        );
    }
    check("name,x,y\n-,-,-\na,1,2.5\nb,3,4.5\nc,5,6.5\n", &expected, &["second_header"]);
    check("name,x,y\n,kg,m/s\na,1,2.5\nb,3,4.5\nc,5,6.5\n", &expected, &["second_header"]);
}

#[test]
fn rows_that_only_look_like_notes_are_kept() {
    for file in [
        "url,x\nhttp://a.example,\nhttp://b.example,\n",
        "k,x\nNote: a,1\nNote: b,2\n",
        "k,x\n#fff,1\n#000,\n",
    ] {
        assert_eq!(read(file).table.rows(), 2, "{file}");
    }
    let parsed = read("name,x\nBob,absent\nTotal,1\nAl,3\nDi,4\n#4,2\nTotal,5\nNew Zealand,\n");
    assert_eq!(
        first_column(&parsed),
        json!(["Bob", "Total", "Al", "Di", "#4", "Total", "New Zealand"])
    );
}

#[test]
fn warnings_give_lines_of_the_file() {
    let parsed = read("sep=,\nTitle\na,b\n\"two\nlines\",1\n\nx,2\ny,3\nz,4o\nw\nv,5\n");
    assert_eq!(detail(&parsed, "title_rows"), "1 row above the table skipped: line 2.");
    assert_eq!(detail(&parsed, "empty_rows"), "1 row skipped as empty: line 6.");
    assert!(detail(&parsed, "not_a_number").ends_with("`4o` on line 9."));
    assert!(detail(&parsed, "short_rows").ends_with("line 10."));
}

#[test]
fn a_first_row_of_data_is_no_header() {
    for (file, rows) in [
        ("1,2,3\n4,5,6\n7,8,9\n", 3),
        ("5.1,3.5,setosa\n4.9,3.0,virginica\n", 2),
        ("p,x,s\ne,x,s\ne,b,s\np,x,y\n", 4),
        ("1.5,,,\n2.5,1,2,3\n3.5,4,5,6\n4.5,1,1,1\n", 4),
        ("2015,3.5\n2016,4.5\n2017,1.5\n", 3),
        ("1,2\n", 1),
    ] {
        let parsed = read(file);
        assert_eq!((parsed.table.rows(), codes(&parsed)), (rows, vec!["no_header"]), "{file}");
    }
}

#[test]
fn numbers_can_be_names() {
    for (header, rows) in [
        ("country,2015,2016", "A,1.5,2\nB,3,4"),
        ("2015,2016,2017", "1.5,2,3\n4,5,6"),
        ("0,1", "0.5,0.1\n0.3,0.4"),
        ("id,10,25,50", "1,7,3,9\n2,8,8,1"),
        ("400,402,404,406,408,410", "1,7,3,9,4,4\n2,8,8,1,5,3"),
        ("city,2024-01-01,2024-01-02", "A,1,2\nB,3,4"),
    ] {
        let names: Vec<&str> = header.split(',').collect();
        assert_eq!(contents(&read(format!("{header}\n{rows}\n")))[0], json!(names));
    }
    let indicators = "Data Source,Survey,\n\nUpdated,2024-01-01,\n\nCountry,Code,1960,1961,1962,1963,\nAruba,ABW,,,1.5,2.5,\nChad,TCD,1.5,2,3,4,\nPeru,PER,,,,,\n";
    let parsed = read(indicators);
    assert_eq!((parsed.table.rows(), parsed.table.position("1963")), (3, Some(5)));
    assert_eq!(contents(&read(",0,1\n0,5,7\n1,6,9\n"))[0], json!(["column_1", "0", "1"]));
}

#[test]
fn every_column_gets_a_name_of_its_own() {
    let expected = json!([["a", "a_3", "column_3", "a_2", "A"], [1, 2, 3, 4, 5], [6, 7, 8, 9, 0]]);
    check(
        " a ,a,,a_2,A,\n1,2,3,4,5,\n6,7,8,9,0,\n",
        &expected,
        &["empty_columns", "renamed_columns"],
    );
    let from_r = json!([["column_1", "a", "b"], ["r1", 1, 2], ["r2", 3, 4]]);
    check("\"a\" \"b\"\n\"r1\" 1 2\n\"r2\" 3 4\n", &from_r, &["renamed_columns"]);
    check("a;b;;,,\n1,5;2;;\n3;4;;,\n", &json!([["a", "b"], [1.5, 2], [3, 4]]), &["empty_columns"]);
}

#[test]
fn a_last_row_is_a_total_unless_it_is_like_the_others() {
    let rows =
        |last: &str| read(format!("k,v\ngood,1\npoor,9\ngood,2\npoor,8\n{last}\n")).table.rows();
    assert_eq!(["Total,20", "Average,5", "average,8"].map(rows), [4, 4, 5]);
}

#[test]
fn stray_quotes_that_would_swallow_rows_are_refused() {
    let file = "a,note,b\n1,x,2\n3,\"big,4\n5,y,6\n7,small\",8\n9,z,10\n";
    let error = try_read(file, &ReadOptions::default()).unwrap_err();
    assert_eq!(error.code, "unclosed_quote");
    let address = "name,address,sum\nAl,Hull,1\nBob,\"12 High St,\nLeeds, UK\",5\nCy,York,2\n";
    assert_eq!(read(address).table.rows(), 3);
    assert!(error.detail.contains("line 3") && error.detail.contains("line 5"), "{error}");
}
