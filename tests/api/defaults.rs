//! What a job makes of its target, its classes and a refit when it is told nothing more.

use crate::harness::tables::*;
use crate::harness::*;

/// The resolved spec for a `y` that has each of these labels so many times.
fn spec_for(server: &Server, labels: &[(&str, usize)]) -> Value {
    let all: Vec<_> = labels.iter().flat_map(|&(label, rows)| vec![label; rows]).collect();
    let table = csv("x,y", all.len(), |row, draws| format!("{},{}", draws.normal(), all[row]));
    let job = json!({"dataset": server.upload(table), "target": "y"});
    server.post("/v1/jobs?dry_run=true", &job).ok()["spec"].take()
}

#[test]
fn a_count_is_a_quantity_and_numbered_classes_are_not() {
    let server = Server::start();
    let cases: [(usize, &[usize], &str); 8] = [
        (0, &[720, 220, 45, 11, 1, 2], "regression"),
        (0, &[135, 270, 270, 180, 90, 36, 12, 3], "regression"),
        (0, &[900, 90, 10], "regression"),
        (1, &[400, 300, 150, 80, 30, 9], "regression"),
        (0, &[100, 96, 104, 99, 101], "classification"),
        (0, &[500, 300, 80], "classification"),
        (0, &[500, 20, 300, 15, 60], "classification"),
        (3, &[10, 50, 600, 600, 200, 18], "classification"),
    ];
    for (first, counts, task) in cases {
        let names: Vec<_> = (first..first + counts.len()).map(|value| value.to_string()).collect();
        let labels: Vec<_> = names.iter().map(String::as_str).zip(counts.iter().copied()).collect();
        assert_eq!(spec_for(&server, &labels)["task"], task, "{counts:?}");
    }
}

#[test]
fn the_class_that_says_yes_is_positive_even_where_it_is_the_commoner() {
    let server = Server::start();
    let cases = [("0", "1", "1"), ("0.0", "1.0", "1.0"), ("False", "True", "True")];
    for (rare, common, positive) in
        cases.into_iter().chain([("NO", "YES", "YES"), ("cat", "dog", "cat")])
    {
        assert_eq!(spec_for(&server, &[(rare, 20), (common, 80)])["positive_class"], positive);
    }
}

#[test]
fn calibrated_probabilities_average_the_base_rate_while_classes_follow_the_weights() {
    let server = Server::start();
    let two = task(3000, 2, |x, draws| class(x[0] + draws.normal() > 2.2));
    let three = task(3000, 2, |x, draws| {
        let score = x[0] + draws.normal();
        (if score > 2.2 {
            "yes"
        } else if score > 1.0 {
            "maybe"
        } else {
            "no"
        })
        .to_owned()
    });
    for table in [two, three] {
        let rate = table.matches("yes").count() as f64 / 3000.0;
        let dataset = server.upload(&table);
        let [raw, calibrated] = [false, true].map(|calibration| {
            let changes = json!({"class_weights": "balanced", "calibration": calibration});
            server.train(&plain_job(&dataset, changes))
        });
        let answers = [&raw, &calibrated].map(|job| server.predict(job, &table).ok());
        let [raw_mean, mean] = answers.each_ref().map(|answer| {
            let rows = answer["probabilities"].as_array().unwrap().iter();
            rows.map(|row| *numbers(row).last().unwrap()).sum::<f64>() / 3000.0
        });
        assert!(raw_mean > 2.5 * rate);
        assert_near(mean, rate, 0.015);
        assert_eq!(answers[0]["predictions"], answers[1]["predictions"]);

        // `evaluate` scores those very probabilities and classes.
        let [raw, calibrated] = [&raw, &calibrated]
            .map(|job| server.post(&path(job, "/evaluate"), &json!({"dataset": dataset})).ok());
        assert_eq!(raw["confusion"], calibrated["confusion"]);
        let (classes, rows) =
            (&answers[1]["classes"], answers[1]["probabilities"].as_array().unwrap());
        let surprise = |(line, row): (&str, &Value)| {
            let label = line.rsplit(',').next().unwrap();
            -number(
                &row[classes.as_array().unwrap().iter().position(|class| class == label).unwrap()],
            )
            .ln()
        };
        let loss = table.lines().skip(1).zip(rows).map(surprise).sum::<f64>() / 3000.0;
        assert_near(number(&calibrated["loss"]), loss, 1e-4);
    }
}

#[test]
fn a_refit_trains_as_long_as_the_job_that_it_repeats_and_is_no_worse() {
    let server = Server::start();
    let (dataset, fresh) = (server.upload(noisy_classes(500)), server.upload(noisy_classes(4000)));
    let loss = |job: &Value| {
        number(&server.post(&path(job, "/evaluate"), &json!({"dataset": fresh})).ok()["loss"])
    };
    let bare = json!({"dataset": dataset, "target": "y", "diagnosis": {"reference": "none"}});
    let stopping = json!({"preset": "plain", "early_stopping": true, "optimizer": {"epochs": 300}});
    let [tuned, plain] =
        [bare.clone(), with(bare.clone(), stopping)].map(|body| server.train(&body));
    let offered = |job: &Value| server.get(&path(job, "/diagnosis")).ok()["refit"].take();
    let no_validation = || json!({"split": {"validation": 0}});
    let cases = [
        (&tuned, with(bare, no_validation())),
        (&tuned, with(tuned["spec"].clone(), no_validation())),
        (&tuned, offered(&tuned)),
        (&plain, offered(&plain)),
    ];
    for (job, body) in cases {
        let refit = server.train(&body);
        assert_eq!(refit["result"]["rows"]["train"], 450);
        let epochs = number(&job["result"]["best_epoch"]) * (350.0_f64 / 450.0).sqrt();
        assert_eq!(number(&refit["result"]["epochs_run"]), epochs.round());
        assert!(loss(&refit) < 1.03 * loss(job), "{} against {}", loss(&refit), loss(job));
        assert_eq!(loss(&server.train(&refit["spec"])), loss(&refit));
    }
}
