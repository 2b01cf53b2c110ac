//! Files as people save them, through the upload and predict routes.

use crate::harness::tables::{csv, number, numbers};
use crate::harness::*;

fn fixture(name: &str) -> Vec<u8> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/crates/dataset/tests/fixtures");
    std::fs::read(format!("{folder}/{name}")).unwrap()
}

fn rows(server: &Server, dataset: &str) -> Value {
    server.all(&format!("/v1/datasets/{dataset}/rows"))
}

/// The penguins as a German spreadsheet saves them, with a title and a footnote, in UTF-16.
fn saved_in_germany() -> Vec<u8> {
    let table = PENGUINS.replace(',', ";").replace('.', ",");
    let text =
        format!("\u{feff}Pinguine\n\n{table}\nQuelle: Palmer Station\n").replace('\n', "\r\n");
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn a_file_from_a_spreadsheet_trains_and_predicts_as_the_clean_one_does() {
    let server = Server::start();
    let messy = server.send("POST", "/v1/datasets", &[], saved_in_germany()).expect(201);
    assert_eq!(
        pluck(&messy["warnings"], "code"),
        json!(["title_rows", "empty_rows", "footer_rows"])
    );
    let datasets = [id(&messy).to_owned(), server.upload(PENGUINS)];
    assert_eq!(rows(&server, &datasets[0]), rows(&server, &datasets[1]));

    let [from_messy, from_clean] = datasets.map(|dataset| server.train(&quick_job(&dataset)));
    let probabilities = |job, file: &[u8]| server.predict(job, file).ok()["probabilities"].take();
    let expected = probabilities(&from_clean, PENGUINS.as_bytes());
    assert_eq!(expected.as_array().unwrap().len(), 344);
    assert_eq!(probabilities(&from_messy, PENGUINS.as_bytes()), expected);
    assert_eq!(probabilities(&from_clean, &saved_in_germany()), expected);
}

#[test]
fn every_format_can_be_uploaded_and_predicted() {
    let server = Server::start();
    let row = |row: usize| {
        format!(
            "{},{},2024-01-{:02},{},{}\n",
            ["Ann", "Zoë"][row % 2],
            row % 5,
            row % 28 + 1,
            ["True", "False"][row % 3 % 2],
            row as f64 / 7.0
        )
    };
    let training = "name,price,day,ok,y\n".to_owned() + &(0..60).map(row).collect::<String>();
    let job = server.train(&with(quick_job(&server.upload(training)), json!({"target": "y"})));

    let csv =
        "name,price,day,ok\nAnn,1.125,2024-01-31,True\nZoë,-2.5,2024-02-01 10:30,False\n,,,True\n";
    let predictions = server.predict(&job, csv).ok()["predictions"].take();
    let expected = rows(&server, &server.upload(fixture("pandas.json")));
    for name in ["pandas.jsonl", "pandas.parquet", "polars.parquet", "report.xlsx"] {
        assert_eq!(rows(&server, &server.upload(fixture(name))), expected, "{name}");
        assert_eq!(server.predict(&job, fixture(name)).ok()["predictions"], predictions, "{name}");
    }
    let arrays = rows(&server, &server.upload(fixture("rows.npz")));
    assert_eq!(arrays[0], json!({"x0": 1, "x1": 2.5, "y": "cat"}));
}

#[test]
fn a_model_of_a_headerless_file_predicts_one_bare_row() {
    let server = Server::start();
    let (_, body) = PENGUINS.split_once('\n').unwrap();
    let job = server.train(&with(quick_job(&server.upload(body)), json!({"target": "column_1"})));
    let first_row = body.lines().next().unwrap();
    let expected = server.predict(&job, body).ok()["probabilities"][0].take();
    for file in [first_row, first_row.split_once(',').unwrap().1] {
        assert_eq!(server.predict(&job, file).ok()["probabilities"], json!([expected]), "{file}");
    }
}

#[test]
fn a_job_leaves_out_identifiers_and_says_so() {
    let server = Server::start();
    let numbered = PENGUINS.lines().enumerate().map(|(row, line)| match row {
        0 => format!(",ring,{line}\n"),
        _ => format!("{row},R-{row},{line}\n"),
    });
    let job = server.train(&quick_job(&server.upload(numbered.collect::<String>())));
    let warnings = job["warnings"].to_string();
    assert!(warnings.contains("`column_1`") && warnings.contains("`ring`"), "{warnings}");
    server.predict(&job, PENGUINS).ok();
}

#[test]
fn an_ambiguous_file_names_the_option_that_settles_it() {
    let server = Server::start();
    for (file, code, field, value, read_as) in [
        ("v,w\n01/02/2024,1\n", "ambiguous_date", "date_format", "dmy", json!("2024-02-01")),
        ("v;w\n1.234;1\n", "ambiguous_number", "decimal", ",", json!(1234)),
    ] {
        let problem = server.send("POST", "/v1/datasets", &[], file).problem(422, code);
        assert_eq!(problem["field"], field);
        let settled =
            server.send("POST", &format!("/v1/datasets?{field}={value}"), &[], file).expect(201);
        assert_eq!(rows(&server, id(&settled))[0]["v"], read_as);
    }
}

#[test]
fn a_broken_file_names_its_line_and_leaves_nothing() {
    let server = Server::start();
    // Long enough to be streamed to disk.
    let file = long_table(50_000) + "1,2,3\n4,5\n";
    let problem = server.send("POST", "/v1/datasets", &[], file).problem(422, "ragged_row");
    assert!(problem["detail"].as_str().unwrap().starts_with("line 50002 has 3 cells"), "{problem}");
    server
        .send("POST", "/v1/datasets", &[], fixture("pickled.npz"))
        .problem(422, "unsupported_format");
    assert_eq!((server.all("/v1/datasets"), server.n_files()), (json!([]), 0));
}

#[test]
fn a_time_is_the_same_with_or_without_its_zone_on_every_route() {
    let server = Server::start();
    let hours = |zone: &str| {
        csv("t,y", 480, |row, _| {
            format!(
                "2024-01-{:02} {:02}:00{zone},{}",
                row / 24 + 1,
                row % 24,
                ["shut", "open"][usize::from((9..17).contains(&(row % 24)))]
            )
        })
    };
    let [zoned, bare] = ["+09:00", ""].map(|zone| server.upload(hours(zone)));
    let job =
        server.train(&json!({"dataset": zoned, "target": "y", "diagnosis": {"reference": "none"}}));
    let noon = ["2024-01-10 12:00+09:00", "2024-01-10 12:00", "2024-01-10T03:00Z"];
    for file in
        noon.iter().flat_map(|t| [format!("t\n{t}\n"), json!({"rows": [{"t": t}]}).to_string()])
    {
        let answer = server.predict(&job, &file).ok();
        assert_eq!(
            (&answer["predictions"], &answer["warnings"]),
            (&json!(["open"]), &json!([])),
            "{file}"
        );
    }
    let loss = |dataset: &str| {
        server.post(&path(&job, "/evaluate"), &json!({"dataset": dataset})).ok()["loss"].take()
    };
    assert_eq!(loss(&bare), loss(&zoned));
}

#[test]
fn a_code_for_unknown_is_missing_in_training_and_in_prediction() {
    let server = Server::start();
    let table = csv("x,y", 400, |row, draws| {
        let x = 10.0 * draws.uniform();
        format!(
            "{},{}",
            if row % 7 == 0 { -999.0 } else { x },
            if row % 5 == 0 { -999.0 } else { x }
        )
    });
    let job = server.train(&json!({"dataset": server.upload(&table), "target": "y", "diagnosis": {"reference": "none"}}));
    let answers = numbers(&server.predict(&job, "x,z\n5,0\n-999,0\n,0\n").ok()["predictions"]);
    assert!((answers[0] - 5.0).abs() < 0.5 && answers[1] == answers[2], "{answers:?}");
    assert_eq!(
        number(&server.predict(&job, r#"{"rows": [{"x": -999}]}"#).ok()["predictions"][0]),
        answers[1]
    );
    let kept = server.send("POST", "/v1/datasets?missing_codes=none", &[], table).expect(201);
    assert_eq!(kept["columns"][0]["min"], -999.0);
}

#[test]
fn an_encoded_body_is_decoded_or_refused() {
    let server = Server::start();
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut packed, PENGUINS.as_bytes()).unwrap();
    let packed = packed.finish().unwrap();
    let send = |route: &str, coding: &str| {
        server.send("POST", route, &[("content-encoding", coding)], &packed)
    };
    assert_eq!(send("/v1/datasets", "GZIP").expect(201)["rows"], 344);
    for (route, coding) in
        [("/v1/datasets", "br"), ("/v1/datasets", "gzip, deflate"), ("/v1/jobs", "gzip")]
    {
        let problem = send(route, coding).problem(415, "unsupported_encoding");
        assert_eq!(
            problem["type"],
            "urn:fitwell:problem:unsupported_encoding:unsupported_encoding"
        );
    }
}
