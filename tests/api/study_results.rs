//! What each kind of study finds.

use crate::harness::tables::*;
use crate::harness::*;

fn list(value: &Value) -> &[Value] {
    value.as_array().expect("a list")
}

fn loss(point: &Value) -> f64 {
    number(&point["validation"]["loss"])
}

fn lowest_loss(points: &Value) -> f64 {
    list(points).iter().map(loss).fold(f64::INFINITY, f64::min)
}

fn diagnosis(server: &Server, point: &Value) -> Value {
    server.get(&path(&json!({"id": point["job_id"]}), "/diagnosis")).ok()
}

/// A linear model that reaches least squares.
fn least_squares(dataset: &str) -> Value {
    let optimizer = json!({"kind": "sgd", "learning_rate": 0.3, "batch_size": 9999, "epochs": 60});
    plain_job(
        dataset,
        json!({"model": {"hidden": []}, "optimizer": optimizer, "compute_precision": "f32"}),
    )
}

/// Ten features, and noise of variance 1.
fn line(n_rows: usize) -> String {
    task(n_rows, 10, |x, draws| format!("{:.5}", x.iter().sum::<f64>() + draws.normal()))
}

#[test]
fn the_default_sweep_runs_from_overfit_to_underfit_and_its_points_are_ordinary_jobs() {
    let server = Server::start();
    let changes = json!({"optimizer": {"epochs": 60}, "split": {"validation": 0.6}, "diagnosis": {"reference": "auto"}});
    let job = plain_job(&server.upload(noisy_classes(1000)), changes);
    let study = server.study(&json!({"kind": "sweep", "job": job}));
    let (points, best) = (&study["result"]["points"], &study["result"]["best"]);

    assert_eq!((list(points).len(), number(&points[0]["value"])), (12, 0.0));
    assert_eq!([&points[0]["verdict"], &points[11]["verdict"]], ["overfit", "underfit"]);
    assert_eq!(loss(best), lowest_loss(points));
    let alone = server.train(&with(job, json!({"regularization": {"lambda": best["value"]}})));
    assert_eq!(alone["result"]["validation"], best["validation"]);
    assert_eq!(server.post(&path(&alone, "/evaluate"), &json!({})).ok()["looks"], 1);
    for point in list(points) {
        let diagnosis = diagnosis(&server, point);
        assert!(number(&diagnosis["losses"]["reference"]) <= loss(best) + 1e-9, "{diagnosis}");
        assert_eq!(diagnosis["verdict"], point["verdict"]);
    }
}

#[test]
fn the_default_grid_goes_on_until_even_a_linear_model_underfits() {
    let server = Server::start();
    let optimizer = json!({"kind": "adam", "learning_rate": 0.05, "epochs": 200});
    let job = with(least_squares(&server.upload(line(500))), json!({"optimizer": optimizer}));
    let study = server.study(&json!({"kind": "sweep", "job": job}));
    let points = list(&study["result"]["points"]);
    assert_eq!((points.len(), number(&points[12]["value"])), (13, 10.0));
}

#[test]
fn a_job_that_beats_the_reference_becomes_the_reference_of_the_others() {
    let server = Server::start();
    // Least squares is exact here, so it beats the probe.
    let dataset = server.upload(task(400, 10, |x, _| format!("{:.5}", x.iter().sum::<f64>())));
    for reference in [json!("auto"), json!({"loss": 6})] {
        let job = with(least_squares(&dataset), json!({"diagnosis": {"reference": reference}}));
        let alone = server.train(&with(job.clone(), json!({"regularization": {"lambda": 3}})));
        let alone = server.get(&path(&alone, "/diagnosis")).ok();
        let study = server.study(&json!({"kind": "sweep", "job": job, "values": [3, 0]}));
        let points = &study["result"]["points"];
        let beside = diagnosis(&server, &points[0]);

        assert!(number(&alone["losses"]["reference"]) > loss(&points[1]));
        assert_near(number(&beside["losses"]["reference"]), loss(&points[1]), 1e-9);
        assert_eq!(beside["reference"]["source"], "study");
        assert_eq!([&beside["verdict"], &points[0]["verdict"]], ["underfit"; 2]);
        assert_eq!(beside["variance"]["interval"], alone["variance"]["interval"]);
        let actions = pluck(&beside["remedies"], "action");
        assert!(!list(&actions).contains(&json!("use_linear")));
        assert_eq!(list(&actions).contains(&json!("use_best")), reference == "auto");
        assert_near(number(&diagnosis(&server, &points[1])["excess"]["value"]), 0.0, 1e-9);
    }
}

#[test]
fn the_size_curve_of_least_squares_forecasts_the_closed_form() {
    let server = Server::start();
    let split = json!({"split": {"validation": 0.96, "test": 0}, "optimizer": {"epochs": 300}});
    let job = with(least_squares(&server.upload(line(3000))), split);
    let study = server.study(&json!({"kind": "size_curve", "job": job}));
    let (points, forecast) = (&study["result"]["points"], &study["result"]["forecast"]);

    assert_eq!(pluck(points, "rows"), json!([20, 30, 42, 60, 84, 120]));
    assert!(loss(&points[0]) > loss(&points[5]));
    assert_eq!(pluck(forecast, "rows"), json!([240, 1200]));
    for forecast in list(forecast) {
        // With p normal features and an intercept, it is σ²(1 + 1/n)(n − 2)/(n − p − 2).
        let rows = number(&forecast["rows"]);
        let expected = (1.0 + 1.0 / rows) * (rows - 2.0) / (rows - 12.0);
        let interval = numbers(&forecast["interval"]);
        assert!(interval[0] < expected && expected < interval[1], "{expected} {forecast}");
        assert_near(number(&forecast["loss"]), expected, 0.15);
    }
}

#[test]
fn folds_cover_all_but_the_test_rows_once_and_are_summed_up() {
    let server = Server::start();
    let job = plain_job(&server.upload(noisy_classes(500)), json!({"early_stopping": true}));
    let study = server.study(&json!({"kind": "cross_validation", "job": job}));
    let result = &study["result"];

    let rows = |job: &Value| number(&job["result"]["rows"]["validation"]);
    assert_eq!(server.jobs_of(&study).iter().map(rows).collect::<Vec<_>>(), [90.0; 5]);
    for score in ["loss", "accuracy", "roc_auc"] {
        let folds = numbers(&pluck(&pluck(&result["folds"], "validation"), score));
        let mean = folds.iter().sum::<f64>() / 5.0;
        let variance = folds.iter().map(|fold| (fold - mean).powi(2)).sum::<f64>() / 4.0;
        assert_near(number(&result["mean"][score]), mean, 1e-12);
        assert_near(number(&result["deviation"][score]), variance.sqrt(), 1e-12);
    }
}

#[test]
fn the_decomposition_of_least_squares_is_the_closed_form() {
    let server = Server::start();
    let split = json!({"split": {"validation": 0.8, "test": 0}});
    let job = with(least_squares(&server.upload(line(5000))), split);
    let study = server.study(&json!({"kind": "bias_variance", "job": job, "rounds": 80}));
    let [total, bias, variance] =
        ["loss", "bias", "variance"].map(|part| number(&study["result"][part]["value"]));

    // For large n, p coefficients vary by σ²p/n, and the fit to all n rows loses σ²(1 + p/n).
    assert_near(variance, 11.0 / 1000.0, 0.002);
    assert_near(bias, 1.0 + 11.0 / 1000.0, 0.06);
    assert_eq!(total, bias + variance);
    let losses = server.jobs_of(&study).iter().map(|job| loss(&job["result"])).sum::<f64>();
    assert_near(total, losses / 80.0, 1e-5);
}

#[test]
fn the_decomposition_of_errors_adds_up_to_the_refits_error_rate() {
    let server = Server::start();
    let job = with(quick_job(&server.upload(PENGUINS)), json!({"target": "island"}));
    let study = server.study(&json!({"kind": "bias_variance", "job": job, "rounds": 10}));
    let part = |name: &str| number(&study["result"][name]["value"]);

    let accuracy = |job: &Value| number(&job["result"]["validation"]["accuracy"]);
    let accuracy = server.jobs_of(&study).iter().map(accuracy).sum::<f64>() / 10.0;
    assert_near(part("loss"), 1.0 - accuracy, 1e-9);
    assert_eq!(part("loss"), part("bias") + part("variance"));
    assert!(part("unbiased_variance") > 0.0 && part("biased_variance") > 0.0);
    assert_near(part("variance"), part("unbiased_variance") - part("biased_variance"), 1e-12);
}

#[test]
fn a_search_cures_a_bad_job_and_prunes_the_hopeless() {
    let server = Server::with(&["--workers", "1"]);
    let changes = json!({"optimizer": {"epochs": 40, "learning_rate": 0.0003}});
    let job = plain_job(&server.upload(saddle(600)), changes);
    let study = server.study(&json!({"kind": "search", "job": job}));
    let (trials, best) = (&study["result"]["trials"], &study["result"]["best"]);

    assert_eq!((list(trials).len(), loss(best)), (30, lowest_loss(trials)));
    assert_eq!(trials[0]["parameters"]["optimizer.learning_rate"], 0.0003);
    assert!(loss(best) < 0.25 * loss(&trials[0]), "{best}");
    let mut pruned = server.jobs_of(&study);
    pruned.retain(|job| job["result"]["stopped_by"] == "pruned");
    assert!(!pruned.is_empty());
    assert!(pruned.iter().all(|job| number(&job["result"]["epochs_run"]) < 40.0));
}

#[test]
fn a_search_keeps_to_its_space() {
    let server = Server::start();
    let space = json!({
        "model.hidden": [[4], [8, 8]],
        "early_stopping.patience": {"min": 1, "max": 3},
        "regularization.lambda": {"min": 1e-4, "max": 0.1},
    });
    let job = quick_job(&server.upload(PENGUINS));
    let study = server.study(&json!({"kind": "search", "job": job, "space": space, "trials": 20}));
    assert_eq!(study["spec"]["space"]["regularization.lambda"]["log"], true);
    for (trial, job) in list(&study["result"]["trials"]).iter().zip(server.jobs_of(&study)) {
        let spec = &job["spec"];
        assert!(list(&space["model.hidden"]).contains(&spec["model"]["hidden"]));
        assert!((1.0..=3.0).contains(&number(&spec["early_stopping"]["patience"])));
        assert!((1e-4..=0.1).contains(&number(&spec["regularization"]["lambda"])));
        assert_eq!(trial["parameters"]["model.hidden"], spec["model"]["hidden"]);
    }
}

#[test]
fn a_search_starts_where_it_is_told_and_its_spec_repeats_it() {
    let server = Server::start();
    let model = json!({"model": {"ensemble": 3, "embedding_bins": 4}});
    let job = with(quick_job(&server.upload(PENGUINS)), model);
    let study = server.study(&json!({"kind": "search", "job": job, "trials": 6}));
    let drawn = |study: &Value| pluck(&study["result"]["trials"], "parameters");
    for parameters in &list(&drawn(&study))[1..] {
        assert!((3e-3..=3e-2).contains(&number(&parameters["optimizer.learning_rate"])));
        assert_eq!(number(&parameters["optimizer.averaging"]), 0.1);
        assert_eq!(parameters["model.ensemble"], 1);
    }
    assert!(list(&pluck(&drawn(&study), "model.embedding_bins")).contains(&json!(0)));
    let penalties = pluck(&drawn(&study), "regularization.penalty");
    assert!(["l1", "l2"].iter().all(|penalty| list(&penalties).contains(&json!(penalty))));
    assert_eq!(drawn(&server.study(&study["spec"])), drawn(&study));
}

#[test]
fn improve_follows_the_remedies_from_an_underfit_job_to_a_good_one() {
    let server = Server::start();
    let changes =
        json!({"model": {"hidden": []}, "tags": ["mine"], "diagnosis": {"reference": "auto"}});
    let job = plain_job(&server.upload(saddle(800)), changes);
    let study = server.study(&json!({"kind": "improve", "job": job}));
    let (steps, best) = (&study["result"]["steps"], &study["result"]["best"]);

    assert_eq!((&steps[0]["action"], &steps[0]["verdict"]), (&Value::Null, &json!("underfit")));
    assert_eq!(steps[1]["from"], steps[0]["job_id"]);
    assert_eq!((loss(best), &best["kept"]), (lowest_loss(steps), &json!(true)));
    assert!(loss(best) < 0.1 * loss(&steps[0]), "{steps}");
    let jobs = server.jobs_of(&study);
    assert_eq!(list(&server.all("/v1/jobs?tag=mine")).len(), jobs.len());
    assert!(jobs.iter().all(|job| job["split_id"] == jobs[0]["split_id"]));
}

#[test]
fn no_study_is_moved_by_the_test_rows() {
    let server = Server::start();
    let table = |shift: f64| {
        csv("x,z,y,part", 200, |row, draws| {
            let part = ["train", "train", "train", "validation", "test"][row % 5];
            let (x, z) = (draws.normal(), draws.normal());
            let shift = if part == "test" { shift } else { 0.0 };
            format!("{:.4},{z:.4},{:.4},{part}", x + shift, x * z - shift)
        })
    };
    let datasets = [0.0, 1000.0].map(|shift| server.upload(table(shift)));
    for body in [
        json!({"kind": "sweep", "values": [0, 0.1]}),
        json!({"kind": "size_curve", "fractions": [0.5, 1]}),
        json!({"kind": "cross_validation", "folds": 2}),
        json!({"kind": "bias_variance", "rounds": 2}),
        json!({"kind": "search", "trials": 3}),
        json!({"kind": "improve"}),
    ] {
        let [clean, spoilt] = datasets.each_ref().map(|dataset| {
            let job = plain_job(dataset, json!({"split": {"column": "part"}}));
            let study = server.study(&with(body.clone(), json!({"job": job})));
            pluck(&server.jobs_of(&study).into(), "result")
        });
        assert_eq!(clean, spoilt);
    }
}
