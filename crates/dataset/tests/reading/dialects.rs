//! Delimiters, quotes, line ends and encodings.

use crate::*;

#[test]
fn every_dialect_gives_the_same_table() {
    let expected = json!([["city", "size", "n"], ["Graz", 1.5, 7], ["Lyon", -20.25, 8]]);
    for file in [
        "city,size,n\nGraz,1.5,7\nLyon,-20.25,8\n",
        "city,size,n\r\nGraz,1.5,7\rLyon,-20.25,8",
        "city;size;n\r\nGraz;1,5;7\r\nLyon;-20,25;8\r\n\r\n",
        "city\tsize\tn\nGraz\t1,5\t7\nLyon\t-20,25\t8\n",
        "city | size | n\nGraz | 1.5 | 7\nLyon | -20.25 | 8\n",
        "  city    size  n\n  Graz     1.5  7 \n  Lyon  -20.25\t8\n",
        "# city size n\nGraz 1.5 7\nLyon -20.25 8\n",
        "city\tsize\tn\nGraz\t\t1.5\t7\nLyon\t-20.25\t8\n",
        "\u{feff}\"city\", \"size\" ,\"n\"\n\"Graz\", \"1,5\", 7\n\"Lyon\", \"-20,25\", 8\n",
        "city,size,n;;;\nGraz,1.5,7;;;\nLyon,-20.25,8;\n",
        "sep=:\ncity:size:n\nGraz:1.5:7\nLyon:-20.25:8\n",
        "city ,size,n\nGraz,1.5,7,\nLyon,-20.25,8,,\n",
    ] {
        check(file, &expected, &[]);
    }
}

#[test]
fn a_delimiter_inside_cells_does_not_win() {
    check("a,b\n1,x|y\n2,y|z\n", &json!([["a", "b"], [1, "x|y"], [2, "y|z"]]), &[]);
    check("a|b\nx, y|1\nz, w|2\n", &json!([["a", "b"], ["x, y", 1], ["z, w", 2]]), &[]);
    check(
        "1,5;2,5\n3,5;4,25\n",
        &json!([["column_1", "column_2"], [1.5, 2.5], [3.5, 4.25]]),
        &["no_header"],
    );
}

#[test]
fn one_column_stays_one_column() {
    check("x\n1,5\n2,25\n", &json!([["x"], [1.5], [2.25]]), &[]);
    check("city\nNew York\nSan Juan\n", &json!([["city"], ["New York"], ["San Juan"]]), &[]);
    check("name\nDoe, Jane\nLee, Bo\n", &json!([["name"], ["Doe, Jane"], ["Lee, Bo"]]), &[]);
    check(
        "due on\n5 May 2024\n6 May 2024\n",
        &json!([["due on"], ["2024-05-05"], ["2024-05-06"]]),
        &[],
    );
    check("x\n1\n\"\"\n3\n\"\"\n", &json!([["x"], [1], [null], [3], [null]]), &[]);
}

#[test]
fn quotes_hold_delimiters_line_breaks_and_quotes() {
    let file = "\"the\r\nnote\",n\r\n\"a,b\",1\r\n\"two\r\nlines\",2\r\n\"a \"\"b\"\"\",3\r\n";
    check(file, &json!([["the note", "n"], ["a,b", 1], ["two\nlines", 2], ["a \"b\"", 3]]), &[]);
}

#[test]
fn a_misplaced_quote_never_swallows_a_row_silently() {
    let file = "a,b\n1,\"say \\\"hi\\\"\"\n2,\"Al\" Y\n3,5\" disk\n";
    check(
        file,
        &json!([["a", "b"], [1, "say \"hi\""], [2, "\"Al\" Y"], [3, "5\" disk"]]),
        &["stray_quotes"],
    );
    check("a\tb\n1\t\"x\n2\ty\n", &json!([["a", "b"], [1, "\"x"], [2, "y"]]), &["stray_quotes"]);
    let parsed = read("a,b,c\n1,x,1\n2,\"y,two\n3,z\",3\n4,x,4\n");
    assert!(detail(&parsed, "suspect_quotes").contains("line 3"));
}

#[test]
fn every_encoding_gives_the_same_text() {
    let text = "größe,café\n1,Müller\n2,Señor Pérez\n";
    let utf16 = |to_bytes: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{text}").encode_utf16().flat_map(to_bytes).collect()
    };
    let files: [(Vec<u8>, _); 3] = [
        (utf16(u16::to_le_bytes), "utf-16le"),
        (utf16(u16::to_be_bytes), "utf-16be"),
        (encoding_rs::WINDOWS_1252.encode(text).0.into(), "windows-1252"),
    ];
    for (file, encoding) in files {
        let parsed = read(file);
        assert_eq!(
            contents(&parsed),
            json!([["größe", "café"], [1, "Müller"], [2, "Señor Pérez"]])
        );
        assert_eq!(parsed.format.encoding.unwrap(), encoding);
    }
}

#[test]
fn options_override_what_is_detected() {
    let given =
        options(json!({"delimiter": "~", "header": false, "decimal": ",", "encoding": "koi8-r"}));
    let parsed = try_read(b"\xc4\xc1~1.234\nb~2.000\n", &given).unwrap();
    assert_eq!(contents(&parsed), json!([["column_1", "column_2"], ["да", 1234], ["b", 2000]]));
    let parsed = try_read("7,3\n1,2\n", &options(json!({"header": true}))).unwrap();
    assert_eq!(contents(&parsed), json!([["7", "3"], [1, 2]]));
}
