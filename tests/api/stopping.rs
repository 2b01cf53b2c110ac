//! Early stopping keeps the best weights, however a job ends.

use crate::harness::tables::*;
use crate::harness::*;

/// Its validation loss turns up within a few epochs and never comes back.
fn overfitting_job(server: &Server, changes: Value) -> Value {
    let wide = json!({"model": {"hidden": [128, 128]}, "optimizer": {"epochs": 60, "learning_rate": 0.003}, "compute_precision": "f32"});
    with(plain_job(&server.upload(noisy_classes(300)), wide), changes)
}

fn curve(server: &Server, job: &Value, metric: &str) -> Vec<f64> {
    numbers(&server.get(&path(job, "/curves")).ok()["validation"][metric])
}

/// The first epoch with the lowest value, and that value.
fn lowest(values: impl IntoIterator<Item = f64>) -> (usize, f64) {
    (1..).zip(values).min_by(|a, b| a.1.total_cmp(&b.1)).unwrap()
}

#[track_caller]
fn assert_kept_the_best(server: &Server, job: &Value, stopped_by: &str) {
    let (losses, result) = (curve(server, job, "loss"), &job["result"]);
    let (epoch, loss) = lowest(losses.iter().copied());
    assert_eq!((&result["stopped_by"], &result["best_epoch"]), (&json!(stopped_by), &json!(epoch)));
    assert_near(number(&result["validation"]["loss"]), loss, 1e-7);
    assert!(
        losses[losses.len() - 1] > loss + 0.01,
        "the last weights are no worse, so this shows nothing"
    );
}

#[test]
fn the_best_weights_are_kept_when_patience_runs_out() {
    let server = Server::start();
    let job = server.train(&overfitting_job(&server, json!({"early_stopping": {"patience": 7}})));
    assert_kept_the_best(&server, &job, "early_stopping");
    assert_eq!(number(&job["result"]["epochs_run"]), number(&job["result"]["best_epoch"]) + 7.0);
}

#[test]
fn the_best_weights_are_kept_at_the_epoch_cap_the_time_limit_and_a_cancel() {
    let server = Server::start();
    let patient = overfitting_job(&server, json!({"early_stopping": {"patience": 1_000_000}}));
    assert_kept_the_best(&server, &server.train(&patient), "epochs");

    let endless = with(patient, json!({"optimizer": {"epochs": 1_000_000}}));
    assert_kept_the_best(
        &server,
        &server.train(&with(endless.clone(), json!({"time_limit_s": 1}))),
        "time_limit",
    );

    let job = server.submit(&endless);
    server.wait_for_epoch(&job, 60);
    server.post(&path(&job, "/cancel"), &json!({})).ok();
    assert_kept_the_best(&server, &server.wait(&job), "cancelled");
}

#[test]
fn without_early_stopping_the_last_weights_are_kept_and_the_best_epoch_is_still_named() {
    let server = Server::start();
    let job = server.train(&overfitting_job(&server, json!({})));
    let losses = curve(&server, &job, "loss");
    assert_near(number(&job["result"]["validation"]["loss"]), losses[59], 1e-6);
    assert_eq!(job["result"]["best_epoch"], lowest(losses).0);
}

#[test]
fn each_metric_knows_its_direction() {
    let server = Server::start();
    let (classes, quantities) = (server.upload(noisy_classes(300)), server.upload(saddle(300)));
    let higher_is_better =
        ["accuracy", "precision", "recall", "f1", "roc_auc", "average_precision"]
            .map(|metric| (&classes, metric, -1.0));
    for (dataset, metric, sign) in higher_is_better.into_iter().chain([
        (&quantities, "r2", -1.0),
        (&quantities, "rmse", 1.0),
        (&quantities, "mae", 1.0),
    ]) {
        let changes = json!({"early_stopping": {"monitor": metric}, "optimizer": {"epochs": 25}, "compute_precision": "f32"});
        let job = server.train(&plain_job(dataset, changes));
        let items = server.all(&path(&job, "/metrics"));
        let (epoch, value) = lowest(
            numbers(&pluck(&pluck(&items, "validation"), metric))
                .into_iter()
                .map(|value| sign * value),
        );
        assert_eq!(job["result"]["best_epoch"], epoch, "{metric}");
        assert_near(number(&job["result"]["validation"][metric]), sign * value, 1e-6);
    }
}

#[test]
fn with_class_weights_it_goes_by_the_weighted_loss() {
    let server = Server::start();
    let job = server.train(&overfitting_job(
        &server,
        json!({"early_stopping": true, "class_weights": {"yes": 20}}),
    ));
    let weighted =
        pluck(&pluck(&server.all(&path(&job, "/metrics")), "validation"), "weighted_loss");
    assert_eq!(job["result"]["best_epoch"], lowest(numbers(&weighted)).0);
    assert_eq!(server.get(&path(&job, "/diagnosis")).ok()["metric"], "weighted_loss");
}
