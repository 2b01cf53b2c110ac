//! The default recipe, and what is read from a model after it.

use crate::harness::tables::*;
use crate::harness::*;

fn default_job(dataset: &str, changes: Value) -> Value {
    with(json!({"dataset": dataset, "target": "y", "diagnosis": {"reference": "none"}}), changes)
}

#[test]
fn it_learns_steps_in_heavy_tailed_numbers_that_the_textbook_network_misses() {
    let server = Server::start();
    let dataset = server.upload(csv("a,b,y", 3000, |_, draws| {
        let (a, b) = (draws.normal(), draws.normal());
        format!(
            "{},{},{}",
            (3.0 * a).exp(),
            (3.0 * b).exp(),
            (2.0 * a).floor().rem_euclid(2.0) + b + 0.2 * draws.normal()
        )
    }));
    let loss = |changes| {
        number(&server.train(&default_job(&dataset, changes))["result"]["validation"]["loss"])
    };
    assert!(loss(json!({})) < 0.5 * loss(json!({"preset": "plain", "early_stopping": true})));
}

#[test]
fn a_users_lambda_and_patience_act_on_it_and_its_spec_says_everything() {
    let server = Server::start();
    let dataset = server.upload(saddle(600));
    let job = server.train(&default_job(&dataset, json!({"early_stopping": {"patience": 2}})));
    assert_eq!(number(&job["result"]["epochs_run"]), number(&job["result"]["best_epoch"]) + 2.0);
    // Nothing of the recipe is hidden in the preset's name.
    assert_eq!(
        server.train(&with(job["spec"].clone(), json!({"preset": "plain"})))["result"],
        job["result"]
    );

    let crushed = server.train(&default_job(&dataset, json!({"regularization": {"lambda": 10}})));
    assert!(
        number(&crushed["result"]["train"]["r2"]) < 0.1
            && number(&job["result"]["train"]["r2"]) > 0.5
    );
}

#[test]
fn with_no_hidden_layers_it_is_a_linear_model() {
    let server = Server::start();
    let job = server.train(&default_job(
        &server.upload(task(200, 1, |x, _| x[0].exp().to_string())),
        json!({"model": {"hidden": []}}),
    ));
    let predicted = numbers(&server.predict(&job, "x0\n-4\n0\n4\n").ok()["predictions"]);
    assert_near(predicted[2] - predicted[1], predicted[1] - predicted[0], 1e-4);
}

#[test]
fn calibration_softens_an_overconfident_model_in_predictions_but_not_in_its_curves() {
    let server = Server::start();
    let (table, fresh) = (server.upload(noisy_classes(1000)), server.upload(noisy_classes(3000)));
    let [raw, calibrated] = [false, true].map(|calibration| {
        server.train(&plain_job(&table, json!({"calibration": calibration, "model": {"hidden": [64, 64]}, "optimizer": {"epochs": 30}})))
    });
    assert_eq!(raw["result"]["validation"], calibrated["result"]["validation"]);
    assert!(
        raw["result"].get("calibrated").is_none()
            && number(&calibrated["result"]["calibrated"]["temperature"]) > 1.5
    );
    let loss = |job| {
        number(&server.post(&path(job, "/evaluate"), &json!({"dataset": fresh})).ok()["loss"])
    };
    assert!(loss(&calibrated) < 0.8 * loss(&raw));
}

#[test]
fn importance_and_residuals_agree_with_a_known_line() {
    let server = Server::start();
    let dataset = server.upload(task(8000, 3, |x, draws| {
        format!("{:.4}", x[1] + 2.0 * x[2] + 0.5 * draws.normal())
    }));
    let job = server.train(&plain_job(&dataset, json!({"model": {"hidden": []}, "split": {"test": 0.5}, "optimizer": {"schedule": "cosine"}})));
    let scores = server.post(&path(&job, "/evaluate"), &json!({"importance": true})).ok();
    assert_eq!(pluck(&scores["importance"], "column"), json!(["x2", "x1", "x0"]));
    // Shuffling a unit normal with slope w adds 2w² to the squared error.
    for (found, expected) in
        numbers(&pluck(&scores["importance"], "loss_increase")).into_iter().zip([8.0, 2.0, 0.0])
    {
        assert_near(found, expected, 0.08 * expected + 0.01);
    }
    assert_near(number(&scores["residuals"]["deviation"]), 0.5, 0.02);
    assert_near(number(&scores["residuals"]["p95"]), 0.5 * 1.645, 0.06);
}

#[test]
fn the_best_threshold_gives_the_validation_rows_their_best_f1() {
    let server = Server::start();
    let rare = |n_rows| task(n_rows, 2, |x, draws| class(x[0] + draws.normal() > 1.8));
    let (main, validation) = (server.upload(rare(1500)), server.upload(rare(700)));
    let job = server.train(&plain_job(
        &main,
        json!({"split": {"validation_dataset": validation}, "calibration": true}),
    ));
    let f1 = |threshold: f64| {
        number(
            &server
                .post(
                    &path(&job, "/evaluate"),
                    &json!({"dataset": validation, "threshold": threshold}),
                )
                .ok()["f1"],
        )
    };
    let best = f1(number(&job["result"]["best_threshold"]));
    assert!(best > f1(0.5) && (1..20).all(|step| f1(f64::from(step) / 20.0) <= best));
}
