//! Verdicts, findings and remedies on tables whose faults were planted.

use crate::harness::tables::*;
use crate::harness::*;

fn diagnosed(server: &Server, dataset: &str, changes: Value) -> Value {
    let job = with(plain_job(dataset, json!({"diagnosis": {"reference": "auto"}})), changes);
    diagnosis_of(server, &job)
}

fn diagnosis_of(server: &Server, job: &Value) -> Value {
    let diagnosis = server.get(&path(&server.train(job), "/diagnosis")).ok();
    println!(
        "{}",
        with(diagnosis.clone(), json!({"remedies": pluck(&diagnosis["remedies"], "action")}))
    );
    diagnosis
}

/// Checks the first remedy that has a job, and that posting it as it is lowers the validation loss.
#[track_caller]
fn assert_cured_by(server: &Server, diagnosis: &Value, action: &str) {
    let remedy = diagnosis["remedies"]
        .as_array()
        .unwrap()
        .iter()
        .find(|remedy| remedy["job"].is_object())
        .unwrap();
    assert_eq!(remedy["action"], action);
    let loss = number(&server.train(&remedy["job"])["result"]["validation"]["loss"]);
    assert!(loss < 0.9 * number(&diagnosis["losses"]["validation"]), "{loss}");
}

#[test]
fn a_wide_network_overfits_without_lambda_underfits_with_too_much_and_is_best_between() {
    let server = Server::start();
    let dataset = server.upload(noisy_classes(600));
    let [none, some, huge] = [0.0, 0.03, 10.0].map(|lambda| {
        let wide = json!({"model": {"hidden": [256, 256]}, "optimizer": {"epochs": 60, "learning_rate": 0.001}});
        diagnosed(&server, &dataset, with(wide, json!({"regularization": {"lambda": lambda}})))
    });
    assert_eq!((&none["verdict"], &huge["verdict"]), (&json!("overfit"), &json!("underfit")));
    let loss = |diagnosis: &Value| number(&diagnosis["losses"]["validation"]);
    assert!(loss(&some) < loss(&none) && loss(&some) < loss(&huge));

    assert!(
        detail(&none["findings"], "overtrained").is_some()
            && detail(&huge["findings"], "over_regularized").is_some()
    );
    assert_cured_by(&server, &none, "stop_early");
    assert_cured_by(&server, &huge, "lower_lambda");
    let [train, reference] = ["train", "reference"].map(|name| number(&huge["losses"][name]));
    assert_near(number(&huge["bias"]["value"]), train - reference, 1e-9);
    assert_near(number(&huge["variance"]["value"]), loss(&huge) - train, 1e-9);
    assert_eq!(huge["reference"]["source"], "probe");
}

#[test]
fn too_small_a_model_too_few_epochs_and_too_high_a_rate_are_told_apart() {
    let server = Server::start();
    let dataset = server.upload(saddle(3000));
    let cases = [
        (
            json!({"model": {"hidden": []}, "optimizer": {"epochs": 30, "learning_rate": 0.003}}),
            None,
            "deepen",
        ),
        (
            json!({"optimizer": {"epochs": 5, "learning_rate": 0.0002}}),
            Some("undertrained"),
            "train_longer",
        ),
        (
            json!({"optimizer": {"epochs": 30, "learning_rate": 0.5}}),
            Some("unstable_training"),
            "lower_learning_rate",
        ),
    ];
    for (changes, finding, action) in cases {
        let diagnosis = diagnosed(&server, &dataset, changes);
        assert_eq!(diagnosis["verdict"], "underfit");
        assert_eq!(diagnosis["findings"][0]["code"].as_str(), finding);
        assert!(
            !pluck(&diagnosis["remedies"], "action")
                .as_array()
                .unwrap()
                .contains(&json!("add_data"))
        );
        assert_cured_by(&server, &diagnosis, action);
    }
    let good =
        diagnosed(&server, &dataset, json!({"optimizer": {"epochs": 40, "schedule": "cosine"}}));
    assert_eq!(
        (&good["verdict"], &good["findings"], &good["remedies"]),
        (&json!("good_fit"), &json!([]), &json!([]))
    );
}

#[test]
fn noise_in_the_labels_is_not_taken_for_bias() {
    let server = Server::start();
    let diagnosis =
        diagnosed(&server, &server.upload(noisy_classes(12_000)), json!({"model": {"hidden": []}}));
    assert_eq!(diagnosis["verdict"], "good_fit");
    assert!(number(&diagnosis["losses"]["train"]) > 0.3);
}

#[test]
fn the_reference_can_be_the_users_own_or_none() {
    let server = Server::start();
    let dataset = server.upload(noisy_classes(3000));
    let with_reference = |reference| {
        diagnosed(
            &server,
            &dataset,
            json!({"model": {"hidden": []}, "diagnosis": {"reference": reference}}),
        )
    };
    let by_loss = with_reference(json!({"loss": 0.05}));
    assert_eq!(
        (&by_loss["verdict"], &by_loss["losses"]["reference"]),
        (&json!("underfit"), &json!(0.05))
    );
    assert_eq!(by_loss["reference"]["source"], "user");

    let useless = with_reference(json!({"loss": 5}));
    assert_eq!(detail(&useless["findings"], "no_signal"), None);

    let by_errors = with_reference(json!({"error_rate": 0.02}));
    assert_eq!(
        (&by_errors["verdict"], &by_errors["metric"]),
        (&json!("underfit"), &json!("error_rate"))
    );
    // The best possible is atan(1/√3)/π, a sixth.
    assert_near(number(&by_errors["losses"]["train"]), 1.0 / 6.0, 0.025);

    let without = with_reference(json!("none"));
    assert_eq!(
        (&without["verdict"], &without["bias"]["level"]),
        (&json!("inconclusive"), &json!("unknown"))
    );
}

#[test]
fn planted_faults_in_the_data_are_found() {
    let server = Server::start();
    let findings =
        |table: String| diagnosed(&server, &server.upload(table), json!({}))["findings"].clone();
    let leaky = csv("x,refund,y", 600, |row, draws| {
        format!(
            "{},{},{}",
            draws.normal(),
            (row % 2) as f64 * 9.0 + draws.normal(),
            class(row % 2 == 0)
        )
    });
    assert!(detail(&findings(leaky), "target_leakage").unwrap().contains("`refund`"));

    let clean = noisy_classes(2000);
    let doubled = clean.clone() + clean.split_once('\n').unwrap().1;
    let shuffled = diagnosed(&server, &server.upload(doubled), json!({"split": {"by": "rows"}}));
    assert!(detail(&shuffled["findings"], "duplicate_rows").is_some());
    assert!(
        detail(&findings(task(1500, 5, |_, draws| class(draws.uniform() < 0.5))), "no_signal")
            .is_some()
    );
    assert!(
        detail(
            &findings(task(1500, 2, |x, draws| class(x[0] + draws.normal() > 2.4))),
            "class_imbalance"
        )
        .unwrap()
        .contains("`yes`")
    );
    assert!(detail(&findings(noisy_classes(150)), "small_validation_set").is_some());
    assert_eq!(
        diagnosed(&server, &server.upload(clean), json!({"model": {"hidden": []}}))["findings"],
        json!([])
    );
}

#[test]
fn validation_rows_from_elsewhere_are_a_mismatch_and_not_overfitting() {
    let server = Server::start();
    let shifted = server.upload(task(500, 4, |x, _| format!("{:.5}", x[0] * x[1] + x[2])));
    let changes = json!({"split": {"validation_dataset": shifted}, "optimizer": {"epochs": 40, "schedule": "cosine"}});
    let diagnosis = diagnosed(&server, &server.upload(saddle(3000)), changes);
    assert!(detail(&diagnosis["findings"], "distribution_mismatch").is_some());
    assert_eq!(diagnosis["variance"]["level"], "low");
}

#[test]
fn a_default_job_on_too_few_rows_is_limited_by_its_data() {
    let server = Server::start();
    // Every column counts alike, so no model can gain by leaving some out.
    let dataset = server.upload(task(700, 30, |x, _| {
        format!("{:.4}", x.iter().map(|x| x + x * x / 2.0).sum::<f64>())
    }));
    let diagnosis = diagnosis_of(
        &server,
        &json!({"dataset": dataset, "target": "y", "split": {"validation": 0.5}}),
    );
    assert_eq!(
        (&diagnosis["verdict"], &diagnosis["remedies"][0]["action"]),
        (&json!("data_limited"), &json!("add_data"))
    );
}

#[test]
fn the_probe_finds_a_pattern_among_idle_columns_and_names_those_that_matter() {
    let server = Server::start();
    let dataset = server.upload(task(900, 100, |x, draws| {
        format!("{:.4}", x[3] * x[3] + (2.0 * x[7]).sin() + 0.3 * draws.normal())
    }));
    let diagnosis = diagnosed(
        &server,
        &dataset,
        json!({"model": {"hidden": []}, "split": {"validation": 0.4}}),
    );
    assert_eq!(diagnosis["verdict"], "underfit_and_overfit");
    // The noise is 0.09, and the baseline 2.6.
    assert!(number(&diagnosis["losses"]["reference"]) < 0.25);
    let remedy = diagnosis["remedies"]
        .as_array()
        .unwrap()
        .iter()
        .find(|one| one["action"] == "ignore_columns")
        .unwrap();
    let ignored = remedy["job"]["features"]["ignore"].as_array().unwrap();
    assert!(
        ignored.len() >= 90 && !ignored.contains(&json!("x3")) && !ignored.contains(&json!("x7"))
    );
    let loss = number(&server.train(&remedy["job"])["result"]["validation"]["loss"]);
    let (rmse, decimals) = (loss.sqrt(), (2.0 - loss.sqrt().log10().floor()) as usize);
    let told = format!("reached {rmse:.decimals$} ");
    assert!(remedy["detail"].as_str().unwrap().contains(&told), "{loss}");
}

#[test]
fn the_probe_reads_steps_and_categories_of_many_classes_the_same_on_any_thread_count() {
    let server = Server::start();
    let table = csv("x,noise,shop,y", 1500, |_, draws| {
        let (x, shop) = (draws.normal(), (40.0 * draws.uniform()) as usize);
        let class = if shop % 8 == 0 { 9 } else { (3.0 * x).floor().rem_euclid(9.0) as usize };
        format!("{x:.4},{:.4},shop {shop},c{class}", draws.normal())
    });
    // Each upload has a probe of its own.
    let [one, all] = [json!(1), json!("auto")].map(|threads| {
        let changes = json!({"model": {"hidden": []}, "threads": threads});
        diagnosed(&server, &server.upload(table.clone()), changes)["losses"].clone()
    });
    assert_eq!(one, all);
    assert!(number(&one["reference"]) < 0.2 * number(&one["baseline"]));
}

#[test]
fn a_mismatch_is_found_even_by_a_job_that_learned_nothing() {
    let server = Server::start();
    let dataset = server.upload(task(2000, 2, |x, _| class(x[0] * x[1] > 0.0)));
    let found = [1.0, -1.0].map(|sign| {
        let other = server
            .upload(task(500, 2, |x, _| class(x[0] * x[1] * x[0].abs().mul_add(sign, 0.7) > 0.0)));
        let changes = json!({"model": {"hidden": []}, "split": {"validation_dataset": other}});
        detail(&diagnosed(&server, &dataset, changes)["findings"], "distribution_mismatch")
            .is_some()
    });
    assert_eq!(found, [false, true]);
}

#[test]
fn a_reference_that_the_baseline_beats_shows_nothing() {
    let server = Server::start();
    let useless =
        json!({"diagnosis": {"reference": {"loss": 1e6}}, "regularization": {"lambda": 10}});
    let job = server.train(&with(quick_job(&server.upload(PENGUINS)), useless));
    let diagnosis = server.get(&path(&job, "/diagnosis")).ok();
    assert_eq!([&diagnosis["verdict"], &diagnosis["bias"]["level"]], ["inconclusive", "unknown"]);
}

#[test]
fn the_probe_takes_a_column_that_is_nearly_always_at_its_highest() {
    let server = Server::start();
    let row = |n: i32| {
        let (x, refund) = (f64::from(n).sin(), if n % 80 == 0 { -n } else { 0 });
        format!("{x},{refund},{}\n", x + f64::from(n * 7).cos())
    };
    let table = "x,refund,y\n".to_owned() + &(0..10_000).map(row).collect::<String>();
    let probed =
        json!({"target": "y", "diagnosis": {"reference": "auto"}, "optimizer": {"epochs": 1}});
    let job = server.train(&with(quick_job(&server.upload(table)), probed));
    assert_eq!(server.get(&path(&job, "/diagnosis")).ok()["reference"]["source"], "probe");
}

#[test]
fn unscaled_numbers_are_the_first_thing_to_cure() {
    let server = Server::start();
    let unscaled =
        json!({"features": {"scaling": "none"}, "diagnosis": {"reference": {"loss": 0.05}}});
    let job = server.train(&with(quick_job(&server.upload(PENGUINS)), unscaled));
    let remedy = server.get(&path(&job, "/diagnosis")).ok()["remedies"][0].take();
    assert_eq!(remedy["action"], "scale_features");
    let loss = |job: &Value| job["result"]["validation"]["loss"].as_f64();
    assert!(loss(&server.train(&remedy["job"])) < loss(&job));
}
