//! Every kind of split, and that nothing is learned from a held-out row.

use std::collections::BTreeSet;

use crate::harness::tables::*;
use crate::harness::*;

/// `tag` is unique to a row, `group` is shared by five, and the classes come sorted, 3 : 1 : 1.
fn sorted_table(n_rows: usize) -> String {
    csv("x,tag,group,day,y", n_rows, |row, draws| {
        let class = ["a", "a", "a", "b", "c"][row * 5 / n_rows];
        format!("{},t{row},g{},{},{class}", draws.normal(), row / 5, row * 37 % 100)
    })
}

fn train_with(server: &Server, dataset: &str, split: Value) -> Value {
    let features = json!({"types": {"tag": "category"}});
    let split = with(json!({"by": "rows"}), split);
    server.train(&plain_job(
        dataset,
        json!({"split": split, "features": features, "optimizer": {"epochs": 1}}),
    ))
}

/// The rows that a job trained on: those whose tag it has seen.
fn trained_rows(server: &Server, job: &Value, n_rows: usize) -> BTreeSet<usize> {
    let tags = (0..n_rows).map(|row| format!("t{row}")).chain(["unseen".to_owned()]);
    let rows: Vec<_> =
        tags.map(|tag| json!({"x": 0, "tag": tag, "group": "g", "day": 0})).collect();
    let probabilities =
        &server.post(&path(job, "/predict"), &json!({"rows": rows})).ok()["probabilities"];
    (0..n_rows).filter(|&row| probabilities[row] != probabilities[n_rows]).collect()
}

fn class_sizes(rows: &BTreeSet<usize>) -> [usize; 3] {
    [0..120, 120..160, 160..200].map(|class| rows.range(class).count())
}

fn counts(job: &Value) -> [u64; 3] {
    ["train", "train_dev", "validation"].map(|side| job["result"]["rows"][side].as_u64().unwrap())
}

fn evaluate(server: &Server, job: &Value) -> Value {
    server.post(&path(job, "/evaluate"), &json!({})).ok()
}

#[test]
fn a_file_sorted_by_class_is_shuffled_and_stratified_and_so_are_its_nested_fractions() {
    let server = Server::start();
    let dataset = server.upload(sorted_table(200));
    let job = train_with(&server, &dataset, json!({}));
    assert_eq!(counts(&job), [140, 0, 40]);
    assert_eq!(pluck(&evaluate(&server, &job)["per_class"], "rows"), json!([12, 4, 4]));
    let all = trained_rows(&server, &job, 200);
    assert_eq!(class_sizes(&all), [84, 28, 28]);

    let [half, quarter] = [0.5, 0.25].map(|fraction| {
        let part = train_with(&server, &dataset, json!({"fraction": fraction}));
        assert_eq!(part["split_id"], job["split_id"]);
        trained_rows(&server, &part, 200)
    });
    assert_eq!((class_sizes(&half), class_sizes(&quarter)), ([42, 14, 14], [21, 7, 7]));
    assert!(quarter.is_subset(&half) && half.is_subset(&all));

    let other = train_with(&server, &dataset, json!({"seed": 1}));
    assert_ne!(other["split_id"], job["split_id"]);
    assert_ne!(trained_rows(&server, &other, 200), all);
}

#[test]
fn the_test_rows_do_not_move_with_the_validation_share() {
    let server = Server::start();
    let dataset = server.upload(sorted_table(200));
    let refit = train_with(&server, &dataset, json!({"validation": 0}));
    let not_test = trained_rows(&server, &refit, 200);
    assert_eq!(not_test.len(), 180);
    for (looks, split) in (1..).zip([
        json!({"validation": 0.05}),
        json!({"validation": 0.4}),
        json!({"bootstrap": 3}),
    ]) {
        let job = train_with(&server, &dataset, split);
        assert!(trained_rows(&server, &job, 200).is_subset(&not_test));
        assert_eq!(evaluate(&server, &job)["looks"], looks);
    }
}

#[test]
fn a_final_refit_runs_every_epoch_and_has_no_verdict() {
    let server = Server::start();
    let job = server.train(&json!({"dataset": server.upload(PENGUINS), "target": "species", "split": {"validation": 0}, "optimizer": {"epochs": 9}}));
    assert_eq!(
        (&job["spec"]["early_stopping"], &job["result"]["epochs_run"]),
        (&json!(false), &json!(9))
    );
    assert_eq!(server.get(&path(&job, "/diagnosis")).ok()["verdict"], "inconclusive");
}

#[test]
fn folds_cover_all_but_the_test_rows_once_and_respect_groups() {
    let server = Server::start();
    let dataset = server.upload(sorted_table(200));
    for base in [json!({}), json!({"group": "group"})] {
        let pool = trained_rows(
            &server,
            &train_with(&server, &dataset, with(base.clone(), json!({"validation": 0}))),
            200,
        );
        let mut validated = Vec::new();
        for index in 0..4 {
            let job = train_with(
                &server,
                &dataset,
                with(base.clone(), json!({"fold": {"index": index, "of": 4}})),
            );
            let fold = &pool - &trained_rows(&server, &job, 200);
            assert_eq!(counts(&job)[2], fold.len() as u64);
            match base.get("group") {
                Some(_) => assert!(
                    fold.iter().all(|row| fold.range(row / 5 * 5..row / 5 * 5 + 5).count() == 5)
                ),
                None => assert_eq!(class_sizes(&fold), [27, 9, 9]),
            }
            validated.extend(fold);
        }
        validated.sort();
        assert_eq!(validated, Vec::from_iter(pool));
    }
}

#[test]
fn a_fold_or_a_resample_stops_early_on_a_slice_of_its_own_training_rows() {
    let server = Server::start();
    let dataset = server.upload(noisy_classes(400));
    for split in [json!({"fold": {"index": 0, "of": 4}}), json!({"bootstrap": 0})] {
        let job = server.train(&plain_job(
            &dataset,
            json!({"split": split, "early_stopping": true, "optimizer": {"epochs": 40}}),
        ));
        let losses =
            numbers(&pluck(&pluck(&server.all(&path(&job, "/metrics")), "train_dev"), "loss"));
        let best = losses[number(&job["result"]["best_epoch"]) as usize - 1];
        assert!(losses.iter().all(|&loss| loss >= best));
    }
}

#[test]
fn a_resample_has_as_many_rows_but_about_two_thirds_of_the_different_ones() {
    let server = Server::start();
    let dataset = server.upload(sorted_table(200));
    let [first, second] = [0, 1].map(|round| {
        let job = train_with(&server, &dataset, json!({"bootstrap": round}));
        assert_eq!(counts(&job), [140, 0, 40]);
        trained_rows(&server, &job, 200)
    });
    assert!(first != second && (75..102).contains(&first.len()));
}

#[test]
fn a_group_stays_whole_and_keeps_its_side_when_the_file_grows() {
    let server = Server::start();
    let [small, large] = [200, 400].map(|n_rows| {
        let job =
            train_with(&server, &server.upload(sorted_table(n_rows)), json!({"group": "group"}));
        trained_rows(&server, &job, 200)
    });
    assert_eq!(small, large);
    assert!(
        (100..180).contains(&small.len()) && small.iter().all(|row| small.contains(&(row / 5 * 5)))
    );
}

#[test]
fn a_time_split_holds_out_the_latest_rows_and_its_folds_train_only_on_the_past() {
    let server = Server::start();
    let dataset = server.upload(sorted_table(200));
    let check = |split: Value, expected: [u64; 3], first_held_out_day: usize| {
        let job = train_with(&server, &dataset, with(json!({"time": "day"}), split));
        assert_eq!(counts(&job), expected);
        assert!(
            trained_rows(&server, &job, 200).iter().all(|row| row * 37 % 100 < first_held_out_day)
        );
    };
    check(json!({}), [123, 17, 40], 70);
    check(json!({"fold": {"index": 0, "of": 2}}), [53, 7, 60], 30);
    check(json!({"fold": {"index": 1, "of": 2}}), [105, 15, 60], 60);
}

#[test]
fn other_uploads_can_be_the_validation_and_test_rows() {
    let server = Server::start();
    let [main, validation, test] = [200, 50, 30].map(|n_rows| server.upload(sorted_table(n_rows)));
    let job =
        train_with(&server, &main, json!({"validation_dataset": validation, "test_dataset": test}));
    assert_eq!(counts(&job), [175, 25, 50]);
    assert_eq!(evaluate(&server, &job)["rows"], 30);

    let lacking = plain_job(
        &main,
        json!({"split": {"validation_dataset": server.upload("day,y\n1,a\n2,b\n")}}),
    );
    assert_eq!(
        server.post("/v1/jobs", &lacking).problem(422, "missing_column")["field"],
        "split.validation_dataset"
    );
}

#[test]
fn changing_a_held_out_row_never_changes_the_weights() {
    let server = Server::start();
    let table = |held_out: &'static str| {
        csv("x,colour,y,part", 90, |row, draws| match (row % 3, draws.normal()) {
            (0, x) => format!("{x},{},{},train", ["red", "blue"][row % 2], x * x),
            (1, _) => format!("{held_out},validation"),
            _ => format!("{held_out},test"),
        })
    };
    for preset in ["plain", "tuned"] {
        let [usual, wild] = ["0.5,red,1.5", "9000.5,green,-70000.5"].map(|held_out| {
            let changes = json!({"preset": preset, "task": "regression", "split": {"column": "part"}, "early_stopping": false});
            let job = server.train(&plain_job(&server.upload(table(held_out)), changes));
            assert_eq!(counts(&job), [30, 0, 30]);
            server.predict(&job, "x,colour\n0.3,red\n,blue\n").ok()["predictions"].clone()
        });
        assert_eq!(usual, wild);
    }
}

#[test]
fn a_split_column_with_another_word_is_refused_with_its_row() {
    let server = Server::start();
    let dataset = server.upload(csv("x,y,part", 30, |row, draws| {
        format!(
            "{},{},{}",
            draws.normal(),
            class(row % 2 == 0),
            if row == 6 { "holdout" } else { "train" }
        )
    }));
    let problem = server
        .post("/v1/jobs", &plain_job(&dataset, json!({"split": {"column": "part"}})))
        .problem(422, "invalid_split");
    assert!(problem["detail"].as_str().unwrap().contains("row 7 has `holdout`"), "{problem}");
}
