//! Predicting and evaluating.

use crate::datasets::{FORM, form};
use crate::harness::tables::{csv, numbers, plain_job};
use crate::harness::*;

const CSV: (&str, &str) = ("accept", "text/csv");

fn trained(server: &Server, dataset: &str, target: &str) -> Value {
    server.train(&with(quick_job(dataset), json!({"target": target, "optimizer": {"epochs": 40}})))
}

fn csv_rows(answer: &Answer) -> Vec<Vec<String>> {
    assert!(answer.header("content-type").starts_with("text/csv"), "{}", answer.text);
    let mut reader =
        csv::ReaderBuilder::new().has_headers(false).from_reader(answer.text.as_bytes());
    reader.deserialize().map(Result::unwrap).collect()
}

#[test]
fn json_rows_files_and_forms_get_the_same_predictions() {
    let server = Server::start();
    let dataset = server.upload(PENGUINS);
    let job = trained(&server, &dataset, "species");
    let rows = server.all(&format!("/v1/datasets/{dataset}/rows"));

    let answer = server.predict(&job, PENGUINS).ok();
    assert_eq!(answer["classes"], json!(["Adelie", "Chinstrap", "Gentoo"]));
    let is_right = |row: &usize| answer["predictions"][row] == rows[row]["species"];
    assert!((0..344).filter(is_right).count() > 335);
    let probabilities: Vec<[f64; 3]> =
        serde_json::from_value(answer["probabilities"].clone()).unwrap();
    assert!(probabilities.iter().all(|row| (row.iter().sum::<f64>() - 1.0).abs() < 1e-5));

    let as_json = server.post(&path(&job, "/predict"), &json!({"rows": rows})).ok();
    let as_form =
        server.send("POST", &path(&job, "/predict"), &[FORM], form(&[("file", PENGUINS)]));
    assert_eq!((&as_json, &as_form.ok()), (&answer, &answer));

    // One row alone takes a short cut. The fourth is nearly all gaps.
    for row in [0, 3, 343] {
        let alone = server.post(&path(&job, "/predict"), &json!({"rows": [rows[row]]})).ok();
        assert_eq!(alone["probabilities"], json!([answer["probabilities"][row]]));
    }

    let as_csv = csv_rows(&server.send("POST", &path(&job, "/predict"), &[CSV], PENGUINS));
    assert_eq!(
        as_csv[0].join(" "),
        "prediction probability_Adelie probability_Chinstrap probability_Gentoo"
    );
    assert_eq!((as_csv.len(), &as_csv[344][0]), (345, &"Chinstrap".to_owned()));
    assert_eq!(as_csv[344][2].parse(), Ok(probabilities[343][1]));
}

#[test]
fn regression_answers_with_numbers_in_the_targets_units() {
    let server = Server::start();
    let job = trained(&server, &server.upload(PENGUINS), "body_mass_g");

    let answer = server.predict(&job, PENGUINS).ok();
    assert!(answer.get("classes").is_none() && answer.get("probabilities").is_none());
    let first = answer["predictions"][0].as_f64().unwrap();
    assert!((first - 3750.0).abs() < 600.0, "{first}");
    let as_csv = csv_rows(&server.send("POST", &path(&job, "/predict"), &[CSV], PENGUINS));
    assert_eq!((as_csv[0][0].as_str(), as_csv[1][0].parse()), ("prediction", Ok(first)));
}

#[test]
fn a_missing_feature_is_refused_and_an_unseen_category_is_a_warning() {
    let server = Server::start();
    let job = trained(&server, &server.upload(PENGUINS), "species");

    let problem = server.predict(&job, PENGUINS.replacen("island", "place", 1)).refusal(422);
    assert!(problem["detail"].as_str().unwrap().contains("island"), "{problem}");
    let unseen = PENGUINS.replace("Torgersen", "Atlantis");
    let warning = server.predict(&job, &unseen).ok()["warnings"][0].take();
    assert!(warning["detail"].as_str().unwrap().contains("Atlantis"), "{warning}");
    let as_csv = server.send("POST", &path(&job, "/predict"), &[CSV], &unseen);
    assert_eq!(as_csv.header("fitwell-warnings"), warning["code"]);
    let details: Vec<_> =
        form_urlencoded::parse(as_csv.header("fitwell-warning-details").as_bytes()).collect();
    assert_eq!(json!(details), json!([[warning["code"], warning["detail"]]]));
}

#[test]
fn a_threshold_moves_the_cut_between_two_classes() {
    let server = Server::start();
    let dataset = server.upload(PENGUINS);
    let job = server
        .train(&with(quick_job(&dataset), json!({"target": "sex", "positive_class": "male"})));
    let predict =
        |query: &str| server.send("POST", &path(&job, &format!("/predict{query}")), &[], PENGUINS);

    for (query, cut) in [("", 0.5), ("?threshold=0.8", 0.8)] {
        let answer = predict(query).ok();
        for row in 0..344 {
            let is_male = answer["probabilities"][row][1].as_f64().unwrap() >= cut;
            assert_eq!(answer["predictions"][row] == "male", is_male);
        }
    }
    for query in ["?threshold=1.5", "?threshold=NaN"] {
        assert_eq!(predict(query).refusal(422)["field"], "threshold");
    }
}

#[test]
fn kept_columns_are_echoed_as_written_and_cannot_run_as_formulas() {
    let server = Server::start();
    let row = |row: usize| format!("{},{}\n", row % 2 * 10 + row % 7, ["=1+1", "-1"][row % 2]);
    let table: String = ["x,y\n".to_owned()].into_iter().chain((0..100).map(row)).collect();
    let job = trained(&server, &server.upload(table), "y");
    let file = "id,code,@note,x\n1,007,=SUM(A1),0\n9007199254740993,12,-2.5,16\n";
    let route = path(&job, "/predict?keep=id,code&keep=%40note");

    let answer = server.send("POST", &route, &[], file).ok();
    assert_eq!(answer["predictions"], json!(["=1+1", "-1"]));
    let kept = json!({"id": [1, 9007199254740993u64], "code": ["007", "12"], "@note": ["=SUM(A1)", "-2.5"]});
    assert_eq!(answer["keep"], kept);

    let rows = csv_rows(&server.send("POST", &route, &[CSV], file));
    assert_eq!(rows[0][..4], ["id", "code", "@note", "prediction"]);
    assert_eq!(rows[1][..4], ["1", "007", "'=SUM(A1)", "'=1+1"]);
    assert_eq!(rows[2][..4], ["9007199254740993", "12", "-2.5", "-1"]);
    let harmless = ["+", "-", "@u0", "@ann-b", "-ve", "+49 30 1234", "=", "A+"];
    let formulas = ["=A", "+1+1", "-A1", "@SUM(A1)", "-2|cmd!A0", "+-@f(x)"];
    let cells = || harmless.iter().chain(&formulas);
    let keyed = cells().fold("key,x\n".to_owned(), |file, key| format!("{file}{key},0\n"));
    for (query, mark) in [("", "'"), ("&exact=true", "")] {
        let route = path(&job, &format!("/predict?keep=key{query}"));
        for (row, key) in
            csv_rows(&server.send("POST", &route, &[CSV], &keyed))[1..].iter().zip(cells())
        {
            assert_eq!(row[0], format!("{}{key}", if formulas.contains(key) { mark } else { "" }));
        }
    }
    let unknown = server.send("POST", &path(&job, "/predict?keep=cod"), &[], file);
    assert_eq!(unknown.problem(422, "unknown_column")["field"], "keep");
}

#[test]
fn an_answer_too_large_for_the_memory_budget_is_refused() {
    let server = Server::with(&["--memory", "128MiB"]);
    let table = |n_rows: usize| {
        let rows = (0..n_rows).map(|row| format!("{},class {}\n", row % 7, row % 200));
        ["x,y\n".to_owned()].into_iter().chain(rows).collect::<String>()
    };
    let job = server.train(&with(quick_job(&server.upload(table(2000))), json!({"target": "y"})));
    server.predict(&job, table(100)).ok();
    server.predict(&job, table(100_000)).problem(413, "table_too_large");
}

#[test]
fn looks_count_the_scorings_of_the_same_test_rows_over_all_jobs() {
    let mut server = Server::start();
    let dataset = server.upload(PENGUINS);
    let train = |changes| server.train(&with(quick_job(&dataset), changes));
    let first = train(json!({}));
    let same_test_rows = train(json!({"split": {"validation": 0.3}}));
    let other_test_rows = train(json!({"split": {"seed": 1}}));
    let evaluate =
        |server: &Server, job| server.send("POST", &path(job, "/evaluate"), &[], "").ok();

    let scores = evaluate(&server, &first);
    assert!(
        scores["loss"].is_number()
            && scores["accuracy"].is_number()
            && !scores["confusion"].is_null()
    );
    assert_eq!(scores["looks"], 1);
    assert_eq!(evaluate(&server, &other_test_rows)["looks"], 1);
    server.delete(&path(&first, "")).expect(204);
    server.restart();
    assert_eq!(evaluate(&server, &same_test_rows)["looks"], 2);
    let whole = server.post(&path(&same_test_rows, "/evaluate"), &json!({"dataset": dataset})).ok();
    assert_eq!(whole["looks"], 3, "the whole dataset holds the test rows");
}

#[test]
fn evaluating_another_dataset_agrees_with_its_predictions() {
    let server = Server::start();
    let job = server
        .train(&with(quick_job(&server.upload(PENGUINS)), json!({"optimizer": {"epochs": 1}})));
    let other = server.upload(PENGUINS);
    let evaluate = |body| server.post(&path(&job, "/evaluate"), &body);

    let predicted = server.predict(&job, PENGUINS).ok()["predictions"].take();
    let actual = pluck(&server.all(&format!("/v1/datasets/{other}/rows")), "species");
    let n_right = (0..344).filter(|&row| predicted[row] == actual[row]).count();
    let accuracy = evaluate(json!({"dataset": other})).ok()["accuracy"].as_f64().unwrap();
    assert!((accuracy - n_right as f64 / 344.0).abs() < 1e-6);

    assert_eq!(evaluate(json!({"datset": other})).problem(422, "unknown_field")["field"], "datset");
    evaluate(json!({"dataset": UNKNOWN_ID})).problem(422, "unknown_dataset");
}

#[test]
fn a_model_outlives_its_dataset_and_a_restart_but_not_its_job() {
    let mut server = Server::start();
    let dataset = server.upload(PENGUINS);
    // One is kept in the database, and the other is large enough for a file.
    let widths = [json!([16]), json!([512, 512])];
    let jobs =
        widths.map(|w| server.train(&with(quick_job(&dataset), json!({"model": {"hidden": w}}))));
    let before = jobs.each_ref().map(|job| server.predict(job, PENGUINS).ok());

    server.delete(&format!("/v1/datasets/{dataset}")).expect(204);
    server.restart();
    assert_eq!(server.n_files(), 1);
    for (job, before) in jobs.iter().zip(before) {
        assert_eq!(server.predict(job, PENGUINS).ok(), before);
        server.post(&path(job, "/evaluate"), &json!({})).problem(409, "dataset_deleted");
        server.delete(&path(job, "")).expect(204);
        server.predict(job, PENGUINS).problem(404, "not_found");
    }
    assert_eq!(server.n_files(), 0);
}

#[test]
fn requests_that_arrive_together_each_get_their_own_answer() {
    let server = Server::start();
    let dataset = server.upload(PENGUINS);
    let rows = server.all(&format!("/v1/datasets/{dataset}/rows"));
    // Large enough to be batched.
    let large = json!({"model": {"hidden": [384, 384]}, "optimizer": {"epochs": 1}});
    let jobs = ["sex", "body_mass_g"].map(|target| {
        server.train(&with(with(quick_job(&dataset), large.clone()), json!({"target": target})))
    });
    let api: &Api = &server;
    std::thread::scope(|scope| {
        for client in 0..24 {
            let cut = if client % 4 == 0 { "?threshold=0" } else { "" };
            let route = path(&jobs[client % 2], &format!("/predict{cut}"));
            let own = &rows.as_array().unwrap()[client..][..1 + client % 3];
            let body = json!({"rows": own}).to_string();
            // A leading space is enough to have it read as a file.
            let expected = api.send("POST", &route, &[], format!(" {body}")).ok();
            scope.spawn(move || {
                (0..20)
                    .for_each(|_| assert_eq!(api.send("POST", &route, &[], &body).ok(), expected));
            });
        }
    });
}

#[test]
fn the_same_file_uploaded_again_has_the_same_split_and_adds_to_its_looks() {
    let server = Server::start();
    let [first, again] = [(); 2].map(|()| server.train(&quick_job(&server.upload(PENGUINS))));
    assert_eq!(first["split_id"], again["split_id"]);
    let evaluate = |job, body| server.post(&path(job, "/evaluate"), &body).ok();
    assert_eq!([&first, &again].map(|job| evaluate(job, json!({}))["looks"].clone()), [1, 2]);
    let whole = evaluate(&first, json!({"dataset": server.upload(PENGUINS)}));
    assert_eq!(
        (&whole["looks"], pluck(&whole["warnings"], "code")),
        (&json!(3), json!(["training_rows"]))
    );
    let other = server.train(&quick_job(&server.upload(PENGUINS.replacen("39.1", "39.2", 1))));
    assert_ne!(other["split_id"], first["split_id"]);
}

#[test]
fn a_prediction_says_when_it_is_a_guess() {
    let server = Server::start();
    let table = csv("x,kind,gappy,day,y", 200, |row, _| {
        let (x, gappy) = (row as f64 / 20.0, if row % 9 == 0 { "" } else { "1.5" });
        format!("{x},{},{gappy},2024-01-{:02},{}", ["a", "b"][row % 2], row % 28 + 1, 3.0 * x)
    });
    let job = trained(&server, &server.upload(table), "y");
    let usual = json!({"x": 11.0, "kind": "a", "gappy": null, "day": "2024-02-10"});
    let cases = [
        (json!({}), json!([])),
        (json!({"x": 15}), json!(["far_from_training"])),
        (json!({"gappy": 2}), json!(["far_from_training"])),
        (json!({"day": "1957-01-01"}), json!(["far_from_training"])),
        (json!({"x": null, "kind": null}), json!(["unseen_missing", "unseen_missing"])),
    ];
    for (changes, codes) in cases {
        let mut row = usual.clone();
        row.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let answer = server.predict(&job, json!({"rows": [row]}).to_string()).ok();
        assert_eq!(pluck(&answer["warnings"], "code"), codes, "{changes}");
    }
}

#[test]
fn rounding_is_not_scaled_up_to_a_feature() {
    let server = Server::start();
    let predictions = |pair: [f64; 2]| {
        let table = csv("x,c,y", 200, |row, draws| {
            format!("{},{:e},{}", draws.normal(), pair[row % 2], row % 2 * 10)
        });
        let job = json!({"dataset": server.upload(table), "target": "y", "task": "regression", "diagnosis": {"reference": "none"}});
        let file = format!("x,c\n0,{:e}\n0,{:e}\n", pair[0], pair[1]);
        let answers = numbers(&server.predict(&server.train(&job), file).ok()["predictions"]);
        answers[1] - answers[0]
    };
    let noise = [[0.3, 0.1 + 0.2], [0.1, f64::from(0.1f32)], [0.0, 0.1 + 0.2 - 0.3]];
    assert_eq!(noise.map(predictions), [0.0; 3]);
    let real = [[1.6e-19, 3.2e-19], [1_700_000_000.0, 1_700_000_001.0]];
    assert!(real.map(predictions).iter().all(|&gap| gap > 9.0));
}

#[test]
fn training_rows_are_known_in_a_changed_file_after_their_dataset_is_gone() {
    let server = Server::start();
    let table = |rows: std::ops::Range<usize>| {
        let row = |row: usize| format!("{row}.5,{},{}\n", row % 7, row % 3);
        format!("x,z,y\n{}", rows.map(row).collect::<String>())
    };
    let dataset = server.upload(table(0..3000));
    let job = server.train(&plain_job(&dataset, json!({"optimizer": {"epochs": 1}})));
    server.post(&path(&job, "/evaluate"), &json!({})).ok();
    assert_eq!(server.send("DELETE", &format!("/v1/datasets/{dataset}"), &[], "").status, 204);
    let evaluate = |rows| {
        let body = json!({"dataset": server.upload(table(rows))});
        let answer = server.post(&path(&job, "/evaluate"), &body).ok();
        json!([answer["looks"], pluck(&answer["warnings"], "code")])
    };
    assert_eq!(evaluate(0..3500), json!([2, ["training_rows"]]));
    assert_eq!(evaluate(3000..6000), json!([1, ["far_from_training"]]));
}

#[test]
fn an_upload_whose_numbers_may_mean_something_else_is_not_scored() {
    let server = Server::start();
    let table = |cell: &dyn Fn(usize) -> String| {
        format!(
            "x\ty\n{}",
            (1..60).map(|row| format!("{}\t{}\n", cell(row), 100 + row * row)).collect::<String>()
        )
    };
    let percentages = table(&|row| format!("{row}%"));
    let pairs = [
        (table(&|row| format!("{row}.131,50")), "x\ty\n55.131\t7\n".to_owned(), "`decimal`"),
        (percentages, table(&|row| format!("0.{row:02}")), "fractions"),
        (table(&|row| format!("{row} kg")), table(&|row| format!("{row} lb")), "`kg`"),
    ];
    for (training, other, cause) in pairs {
        let (body, other) = (plain_job(&server.upload(training), json!({})), server.upload(other));
        let evaluated =
            server.post(&path(&server.train(&body), "/evaluate"), &json!({"dataset": other}));
        let validated =
            server.post("/v1/jobs", &with(body, json!({"split": {"validation_dataset": other}})));
        for answer in [evaluated, validated] {
            let problem = answer.problem(422, "other_notation");
            assert!(problem["detail"].as_str().unwrap().contains(cause), "{problem}");
        }
    }
}

#[test]
fn a_kept_column_has_every_row_as_it_was_written() {
    let server = Server::start();
    let row =
        |row: usize| format!("{},{row}.5,{}.5\n", ["good", "average", "poor"][row % 3], row % 7);
    let dataset = server.upload(format!("k,x,y\n{}", (0..50).map(row).collect::<String>()));
    let job = server.train(&plain_job(&dataset, json!({"optimizer": {"epochs": 1}})));
    let file = "k,x,id\nGood,1,1\n,,\npoor,3,NA\naverage,2,3\n";
    let answer = server.send("POST", &path(&job, "/predict?keep=k,id"), &[], file).ok();
    assert_eq!(answer["predictions"].as_array().unwrap().len(), 4);
    let kept = json!({"k": ["Good", null, "poor", "average"], "id": ["1", null, "NA", "3"]});
    assert_eq!(answer["keep"], kept);
}
