//! Jobs minimise the documented cost, and report the documented scores.

use crate::harness::tables::*;
use crate::harness::*;

const LINEAR: &str = include_str!("../reference/linear.csv");

fn linear_job(dataset: &str, optimizer: &Value) -> Value {
    let optimizer = with(json!({"batch_size": 1000, "epochs": 600}), optimizer.clone());
    plain_job(
        dataset,
        json!({"split": {"column": "part"}, "model": {"hidden": []}, "optimizer": optimizer}),
    )
}

#[test]
fn linear_jobs_reach_the_optima_and_the_scores_of_scikit_learn() {
    let server = Server::start();
    let dataset = server.upload(LINEAR);
    let cases: Vec<Value> =
        serde_json::from_str(include_str!("../reference/sklearn_optima.json")).unwrap();
    let optimizers = [
        json!({"kind": "sgd", "learning_rate": 0.3}),
        json!({"kind": "sgd", "learning_rate": 0.1, "momentum": 0.9}),
        json!({"kind": "adam", "learning_rate": 0.03, "schedule": "cosine"}),
    ];
    for (case, optimizer) in
        cases.iter().flat_map(|case| optimizers.iter().map(move |optimizer| (case, optimizer)))
    {
        println!("{} {optimizer}", case["job"]);
        let job = server.train(&with(linear_job(&dataset, optimizer), case["job"].clone()));
        let answer = server.predict(&job, LINEAR).ok();
        let predicted = numbers(answer.get("probabilities").unwrap_or(&answer["predictions"]));
        for (found, expected) in predicted.into_iter().zip(numbers(&case["predicted"])) {
            assert_near(found, expected, 1e-4 * expected.abs().max(1.0));
        }
        assert_near(number(&job["result"]["sparsity"]), number(&case["sparsity"]), 1e-9);
        for (metric, expected) in case["validation"].as_object().unwrap() {
            assert_near(
                number(&job["result"]["validation"][metric]),
                number(expected),
                1e-4 * number(expected).max(1.0),
            );
        }
    }
}

#[test]
fn the_effect_of_lambda_does_not_change_with_the_batch_size() {
    let server = Server::start();
    let dataset = server.upload(LINEAR);
    let norms = [5, 25, 100].map(|batch_size| {
        let optimizer = json!({"kind": "sgd", "learning_rate": 0.02, "schedule": "cosine", "batch_size": batch_size});
        let job = server.train(&with(linear_job(&dataset, &optimizer), json!({"target": "amount", "regularization": {"lambda": 2}})));
        number(&server.all(&path(&job, "/metrics"))[599]["weight_norm"])
    });
    assert_near(norms[0], norms[2], 0.01 * norms[2]);
    assert_near(norms[1], norms[2], 0.01 * norms[2]);
}

#[test]
fn biases_are_never_decayed_so_a_crushed_network_still_predicts_the_prior() {
    let server = Server::start();
    let table = csv("x,y", 200, |row, draws| format!("{},{}", draws.normal(), class(row % 5 == 0)));
    let changes = json!({
        "optimizer": {"epochs": 400, "batch_size": 1000, "learning_rate": 0.05},
        "regularization": {"lambda": 10, "penalty": "elastic_net", "weight_decay": 1},
    });
    let job = server.train(&plain_job(&server.upload(&table), changes));
    assert_eq!(job["result"]["sparsity"], 1.0);
    assert_near(number(&server.predict(&job, &table).ok()["probabilities"][0][1]), 0.2, 1e-3);
}

#[test]
fn both_sides_are_scored_on_frozen_weights_with_no_penalty_or_regulariser() {
    let server = Server::start();
    let table = noisy_classes(200);
    // With equal sides, an epoch's sample of the training rows is all of them.
    let changes = json!({
        "split": {"validation": 0.5, "test": 0}, "compute_precision": "f32",
        "regularization": {"lambda": 0.01, "dropout": 0.4, "label_smoothing": 0.2},
        "augmentation": {"noise": 0.5, "mixup": 0.4},
    });
    let job = server.train(&plain_job(&server.upload(&table), changes));
    let (last, result) = (&server.all(&path(&job, "/metrics"))[7], &job["result"]);
    for side in ["train", "validation"] {
        assert_near(number(&last[side]["loss"]), number(&result[side]["loss"]), 1e-7);
    }
    assert_near(number(&last["penalty"]), 0.01 / 2.0 * number(&last["weight_norm"]).powi(2), 1e-6);

    let probabilities = server.predict(&job, &table).ok()["probabilities"].clone();
    let surprise = |(row, line): (usize, &str)| {
        -number(&probabilities[row][usize::from(line.ends_with("yes"))]).ln()
    };
    let from_predictions = table.lines().skip(1).enumerate().map(surprise).sum::<f64>() / 200.0;
    assert_near(
        (number(&result["train"]["loss"]) + number(&result["validation"]["loss"])) / 2.0,
        from_predictions,
        1e-5,
    );
}

#[test]
fn input_noise_on_a_linear_model_is_the_ridge_penalty_that_theory_says() {
    let server = Server::start();
    let dataset = server
        .upload(task(2000, 3, |x, draws| format!("{:.4}", x[0] - 2.0 * x[1] + draws.normal())));
    // Noise of deviation σ adds σ²ΣW² to the expected squared error, which is λ = 2σ².
    let losses = [json!({"augmentation": {"noise": 0.7}}), json!({"regularization": {"lambda": 0.98}})].map(|changes| {
        let linear = json!({"model": {"hidden": []}, "optimizer": {"kind": "sgd", "epochs": 60, "schedule": "cosine"}});
        number(&server.train(&with(plain_job(&dataset, linear), changes))["result"]["train"]["loss"])
    });
    assert_near(losses[0], losses[1], 0.02 * losses[1]);
}

#[test]
fn the_cosine_schedule_falls_from_the_learning_rate_towards_zero() {
    let server = Server::start();
    let job = server.train(&plain_job(
        &server.upload(saddle(100)),
        json!({"optimizer": {"schedule": "cosine"}}),
    ));
    for (epoch, rate) in numbers(&pluck(&server.all(&path(&job, "/metrics")), "learning_rate"))
        .into_iter()
        .enumerate()
    {
        assert_near(rate, 0.005 * (1.0 + (std::f64::consts::PI * epoch as f64 / 8.0).cos()), 1e-12);
    }
}

#[test]
fn a_log_target_has_losses_in_log_units_and_predictions_in_its_own() {
    let server = Server::start();
    let table =
        task(400, 1, |x, draws| format!("{:.3}", 1000.0 * (x[0] + 0.1 * draws.normal()).exp()));
    let changes =
        json!({"target_transform": "log", "model": {"hidden": []}, "optimizer": {"epochs": 60}});
    let job = server.train(&plain_job(&server.upload(table), changes));
    assert_near(number(&job["result"]["train"]["loss"]), 0.01, 0.003);
    assert!(number(&job["result"]["train"]["rmse"]) > 50.0);
    assert_near(number(&server.predict(&job, "x0\n1\n").ok()["predictions"][0]), 2718.0, 80.0);
}

#[test]
fn automatic_precision_sets_no_floor_under_a_noise_free_regression() {
    let server = Server::start();
    let dataset = server.upload(task(600, 2, |x, _| format!("{:.5}", x[0] - x[1])));
    let [auto, exact] = ["auto", "f32"].map(|precision| {
        let changes = json!({"compute_precision": precision, "model": {"hidden": [8]}, "optimizer": {"epochs": 600, "schedule": "cosine"}});
        let job = server.train(&plain_job(&dataset, changes));
        number(&server.all(&path(&job, "/metrics"))[599]["train"]["loss"])
    });
    // bf16 alone would leave about 1e-5.
    assert!(auto < 1e-6 && exact < 1e-6, "{auto} {exact}");
}

#[test]
fn each_precision_trains_to_the_same_loss_or_says_that_the_cpu_lacks_it() {
    let server = Server::start();
    let dataset = server.upload(saddle(2000));
    let [exact, others @ ..] = ["f32", "bf16", "int16"].map(|precision| {
        let changes = json!({"compute_precision": precision, "optimizer": {"epochs": 20}});
        let job = server.train(&plain_job(&dataset, changes));
        let is_lacking = detail(&job["warnings"], &format!("no_{precision}")).is_some();
        (number(&job["result"]["validation"]["loss"]), is_lacking)
    });
    for (loss, is_lacking) in others {
        assert_eq!(loss == exact.0, is_lacking);
        assert_near(loss / exact.0, 1.0, 0.05);
    }
}
