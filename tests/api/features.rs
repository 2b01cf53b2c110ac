//! Awkward columns and labels, which must neither crash a job nor quietly spoil it.

use crate::harness::tables::*;
use crate::harness::*;

#[test]
fn a_one_row_class_is_kept_for_training_and_named() {
    let server = Server::start();
    let table = csv("x,y", 101, |row, _| {
        if row == 50 {
            "40.5,lone".into()
        } else {
            format!("{}.5,{}", row % 2, class(row % 2 == 0))
        }
    });
    let job = server.train(&plain_job(&server.upload(table), json!({"optimizer": {"epochs": 60}})));
    assert!(detail(&job["warnings"], "rare_classes").unwrap().contains("`lone`"));
    assert_eq!(server.predict(&job, "x\n40.5\n").ok()["predictions"], json!(["lone"]));
}

#[test]
fn a_constant_column_with_gaps_counts_for_nothing_and_unlabelled_rows_are_counted() {
    let server = Server::start();
    let dataset = server.upload(csv("x,constant,y", 100, |row, draws| {
        let x = draws.normal();
        format!(
            "{x},{},{}",
            if row % 3 == 0 { "" } else { "0.1" },
            if row % 10 == 0 { String::new() } else { class(x > 0.0) }
        )
    }));
    for scaling in ["standard", "robust"] {
        let job = server.train(&plain_job(&dataset, json!({"features": {"scaling": scaling}})));
        assert!(detail(&job["warnings"], "unlabelled_rows").unwrap().contains("10 rows"));
        assert_eq!(job["result"]["rows"]["train"], 63);
        let probabilities =
            server.predict(&job, "x,constant\n1,0.1\n1,\n1,500\n").ok()["probabilities"].clone();
        assert!(
            number(&probabilities[0][1]) > 0.5
                && probabilities[0] == probabilities[1]
                && probabilities[0] == probabilities[2]
        );
    }
}

#[test]
fn a_missing_number_is_the_training_mean() {
    let server = Server::start();
    let table = csv("x,z,y", 40, |row, draws| {
        format!("{}.5,{},{}", row % 4, draws.normal(), draws.normal())
    });
    let job = server
        .train(&plain_job(&server.upload(table), json!({"split": {"validation": 0, "test": 0}})));
    let predicted = numbers(&server.predict(&job, "x,z\n,1\n2,1\n3,1\n").ok()["predictions"]);
    assert!(predicted[0] == predicted[1] && predicted[0] != predicted[2]);
}

#[test]
fn categories_of_few_or_many_levels_are_learned_and_an_unseen_one_is_neutral() {
    let server = Server::start();
    for n_levels in [6, 300] {
        let table = csv("shop,y", 6000, |row, draws| {
            format!("s{},{}", row % n_levels, (row % 2) as f64 * 10.0 + draws.normal())
        });
        let changes = json!({"model": {"hidden": []}, "optimizer": {"epochs": 30, "schedule": "cosine"}, "regularization": {"lambda": 1e-5}});
        let job = server.train(&plain_job(&server.upload(table), changes));
        assert_near(number(&job["result"]["validation"]["loss"]), 1.05, 0.15);
        let answer = server.predict(&job, "shop\nnew\nnewer\n").ok();
        assert_eq!(answer["predictions"][0], answer["predictions"][1]);
        assert_near(number(&answer["predictions"][0]), 5.0, 0.7);
        assert!(detail(&answer["warnings"], "unseen_category").unwrap().contains("`newer`"));
    }
}

#[test]
fn dates_give_their_weekly_cycle() {
    let server = Server::start();
    let table = csv("date,y", 336, |row, _| {
        let day = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334][row / 28] + row % 28;
        // 2023 began on a Sunday.
        format!(
            "2023-{:02}-{:02},{}",
            row / 28 + 1,
            row % 28 + 1,
            class(day % 7 == 0 || day % 7 == 6)
        )
    });
    let job = server.train(&plain_job(&server.upload(table), json!({"optimizer": {"epochs": 40}})));
    assert_eq!(
        server.predict(&job, "date\n2024-01-06\n2024-01-10\n").ok()["predictions"],
        json!(["yes", "no"])
    );
}

#[test]
fn identifiers_are_left_out_and_the_job_says_so() {
    let server = Server::start();
    let table = csv("id,code,x,y", 200, |row, draws| {
        format!("{},C-{:06},{},{}", row + 1, row * 7919, draws.normal(), class(row < 100))
    });
    let job = server.train(&plain_job(&server.upload(table), json!({})));
    assert!(detail(&job["warnings"], "columns_left_out").unwrap().contains("`id`, `code`"));
    server.predict(&job, "x\n1\n").ok();
}

#[test]
fn over_ten_whole_numbers_are_a_count_unless_they_are_about_equally_common() {
    let server = Server::start();
    let task = |label: fn(usize) -> usize| {
        let dataset = server
            .upload(csv("x,y", 400, |row, draws| format!("{},{}", draws.normal(), label(row))));
        server.post("/v1/jobs?dry_run=true", &plain_job(&dataset, json!({}))).ok()["spec"]["task"]
            .take()
    };
    assert_eq!([task(|row| row % 18), task(|row| row.isqrt())], ["classification", "regression"]);
}

#[test]
fn a_target_of_a_few_whole_numbers_is_taken_for_classes_with_a_warning() {
    let server = Server::start();
    let dataset = server.upload(csv("x,y", 90, |row, draws| {
        format!("{},{}.0", draws.normal(), [2, 10, 2][row % 3])
    }));
    let job = server.train(&plain_job(&dataset, json!({})));
    assert!(detail(&job["warnings"], "task_guessed").is_some());
    assert_eq!(job["spec"]["positive_class"], "10.0");
    assert_eq!(server.predict(&job, "x\n1\n").ok()["classes"], json!(["10.0", "2.0"]));
    assert_eq!(
        server.train(&plain_job(&dataset, json!({"positive_class": 2})))["spec"]["positive_class"],
        "2.0"
    );
    assert!(server.train(&plain_job(&dataset, json!({"task": "regression"})))["result"]["train"]["rmse"].is_number());
}

#[test]
fn one_wild_cell_does_not_overflow_a_prediction() {
    let server = Server::start();
    let job = server.train(&plain_job(&server.upload(noisy_classes(100)), json!({})));
    let answer =
        server.predict(&job, "x0,x1,x2,x3,x4,x5,x6,x7,x8,x9\n1e300,-1e300,0,0,0,0,0,0,0,0\n").ok();
    assert_near(numbers(&answer["probabilities"]).iter().sum(), 1.0, 1e-6);
}

#[test]
fn a_target_of_huge_numbers_is_a_quantity() {
    let server = Server::start();
    let job = server.train(&plain_job(
        &server.upload(task(200, 1, |x, _| format!("{:.3}e24", x[0]))),
        json!({}),
    ));
    assert!(number(&job["result"]["validation"]["r2"]) > 0.9);
}

#[test]
fn north_america_is_a_class_beside_other_regions() {
    let server = Server::start();
    for regions in [["AS", "EU", "NA"], ["APAC", "EMEA", "NA"]] {
        let table = csv("x,y", 90, |row, draws| format!("{},{}", draws.normal(), regions[row % 3]));
        let job =
            server.train(&plain_job(&server.upload(table), json!({"optimizer": {"epochs": 2.0}})));
        assert_eq!(server.predict(&job, "x\n1\n").ok()["classes"], json!(regions));
    }
}

#[test]
fn predicting_ignores_ambiguous_extra_columns_and_echoes_a_feature_as_written() {
    let server = Server::start();
    let table = csv("x,day,y", 56, |row, draws| {
        format!("{},2020-01-{:02},{}", draws.normal(), row % 28 + 1, draws.normal())
    });
    let job = server.train(&plain_job(&server.upload(table), json!({})));
    let rows = json!({"rows": [
        {"x": "01.50", "day": "2020-01-02", "seen": "01/02/2020", "n": "1,234"},
        {"x": 1.5, "day": 1_577_923_200_000_u64},
        {"x": "abc", "day": "2020-01-02"},
    ]});
    let answer = server.post(&path(&job, "/predict?keep=x"), &rows).ok();
    assert_eq!(answer["predictions"][0], answer["predictions"][1]);
    assert_eq!(answer["keep"]["x"], json!(["01.50", "1.5", "abc"]));
    assert!(detail(&answer["warnings"], "not_a_number").unwrap().contains("row 3"), "{answer}");

    for (file, code) in [("x,day\nabc,2020-01-02", "not_a_number"), ("x,day\n1,soon", "not_a_date")]
    {
        assert_eq!(server.predict(&job, file).problem(422, code)["field"], "rows");
    }
}

#[test]
fn skip_connections_let_a_deep_sigmoid_network_learn() {
    let server = Server::start();
    let dataset = server.upload(saddle(1500));
    let train = |hidden: Vec<usize>, residual: bool| {
        let model = json!({"hidden": hidden, "activation": "sigmoid", "residual": residual});
        let optimizer = json!({"epochs": 60, "learning_rate": 0.01, "batch_size": 32});
        let changes =
            json!({"model": model, "optimizer": optimizer, "diagnosis": {"reference": "none"}});
        server.train(&plain_job(&dataset, changes))
    };
    let [without, skipping] = [false, true]
        .map(|residual| number(&train(vec![16; 16], residual)["result"]["train"]["loss"]));
    assert!(skipping < 0.7 * without, "{skipping} against {without}");
    assert!(detail(&train(vec![16], true)["warnings"], "residual_off").is_some());
}
