//! That a verdict agrees with the rest of its diagnosis, and that the remedies fit the case.

use crate::harness::tables::*;
use crate::harness::*;

fn diagnosed(server: &Server, table: &str, changes: Value) -> (Value, Value) {
    let job = server.train(&with(json!({"dataset": server.upload(table), "target": "y"}), changes));
    let diagnosis = server.get(&path(&job, "/diagnosis")).ok();
    println!("{} {}", diagnosis["summary"], pluck(&diagnosis["remedies"], "action"));
    (job, diagnosis)
}

fn remedy<'a>(diagnosis: &'a Value, action: &str) -> Option<&'a Value> {
    diagnosis["remedies"].as_array()?.iter().find(|remedy| remedy["action"] == action)
}

#[test]
fn a_loss_that_another_job_halves_is_no_good_fit_however_small_beside_the_baseline() {
    let server = Server::start();
    // A straight line explains 97% of it, and nearly all of the rest can be learned.
    let table = task(3000, 3, |x, draws| {
        format!("{:.4}", 100.0 * (6.0 * x[0] + x[1] * x[2] + 0.2 * draws.normal()))
    });
    let (job, diagnosis) = diagnosed(&server, &table, json!({"model": {"hidden": []}}));
    assert!(number(&job["result"]["validation"]["r2"]) > 0.96);
    assert_eq!([&diagnosis["verdict"], &diagnosis["bias"]["level"]], ["underfit", "high"]);

    let rmse = number(&job["result"]["validation"]["rmse"]);
    let told = format!("validation RMSE is {rmse:.*}:", usize::from(rmse < 99.95));
    assert!(diagnosis["summary"].as_str().unwrap().contains(&told), "{told}");
}

#[test]
fn a_model_that_goes_on_to_fit_its_rows_is_not_told_to_grow() {
    let server = Server::start();
    // Among so many idle columns, the validation loss turns upwards before the pattern is learned.
    let table =
        task(400, 60, |x, draws| class(x[0] * x[1] + 0.5 * x[2] + 0.1 * draws.normal() > 0.0));
    let (_, diagnosis) = diagnosed(&server, &table, json!({}));
    assert_ne!(diagnosis["bias"]["level"], "high");
    assert!(remedy(&diagnosis, "widen").is_none() && remedy(&diagnosis, "deepen").is_none());
}

#[test]
fn few_rows_are_cross_validated_so_that_the_verdict_does_not_follow_the_seed() {
    let server = Server::start();
    let table =
        task(150, 4, |x, draws| format!("{:.4}", x[0] + x[1] * x[2] + 0.2 * draws.normal()));
    for seed in 0..5 {
        let linear = json!({"model": {"hidden": []}, "split": {"seed": seed}});
        let (job, diagnosis) = diagnosed(&server, &table, linear);
        assert!(diagnosis["verdict"].as_str().unwrap().starts_with("underfit"));
        // Every row but the 15 test rows is held out once, and `losses` stays the job's own.
        assert_eq!(diagnosis["cross_validation"]["rows"], 135);
        let own = number(&job["result"]["validation"]["loss"]);
        assert_near(number(&diagnosis["losses"]["validation"]), own, 1e-6);
    }
    let (_, plenty) = diagnosed(&server, &saddle(2000), json!({"model": {"hidden": []}}));
    assert_eq!(plenty["cross_validation"], Value::Null);
}

#[test]
fn the_folds_give_the_same_on_any_thread_count_and_read_no_test_row() {
    let server = Server::start();
    let [first, second] = [(1, 0.5), (2, 900.5)].map(|(threads, in_test)| {
        let table = csv("x,part,y", 200, |row, draws| {
            let (x, noise, part) =
                (draws.normal(), draws.normal(), ["test", "validation"].get(row % 5));
            let y = if row % 5 == 0 { in_test } else { x * x + 0.3 * noise };
            format!("{x},{},{y}", part.unwrap_or(&"train"))
        });
        diagnosed(&server, &table, json!({"threads": threads})).1["cross_validation"].take()
    });
    assert_eq!((&first, &first["rows"]), (&second, &json!(160)));
}

#[test]
fn the_data_is_not_called_the_limit_while_its_text_goes_unread() {
    let server = Server::start();
    let header: String = (0..30).map(|column| format!("x{column},")).collect();
    let table = csv(&format!("{header}note,y"), 700, |row, draws| {
        let x: Vec<f64> = (0..30).map(|_| draws.normal()).collect();
        let cells: String = x.iter().map(|x| format!("{x:.4},")).collect();
        let y: f64 = x.iter().map(|x| x + x * x / 2.0).sum();
        format!("{cells}the customer wrote in about order {row} once more,{y:.4}")
    });
    let [unread, ignored] = [json!([]), json!(["note"])].map(|ignore| {
        let changes = json!({"split": {"validation": 0.5}, "features": {"ignore": ignore}});
        diagnosed(&server, &table, changes).1
    });
    assert_eq!([&ignored["verdict"], &unread["verdict"]], ["data_limited", "overfit"]);
    assert!(detail(&unread["findings"], "unread_text").unwrap().contains("`note`"));
    assert!(remedy(&ignored, "raise_lambda").is_none());
}

#[test]
fn with_nothing_to_learn_no_regulariser_is_advised() {
    let server = Server::start();
    let table = task(1500, 5, |_, draws| class(draws.uniform() < 0.5));
    let (_, diagnosis) = diagnosed(&server, &table, json!({"preset": "plain"}));
    assert_eq!(pluck(&diagnosis["remedies"], "action"), json!(["add_features", "stop_early"]));
}

#[test]
fn a_skewed_target_is_offered_its_logarithm() {
    let server = Server::start();
    let table = |shape: fn(f64) -> f64| {
        task(2000, 2, move |x, draws| {
            format!("{:.5}", shape(x[0] + 0.5 * x[1] + 0.2 * draws.normal()))
        })
    };
    let linear = || json!({"model": {"hidden": []}});
    let (job, skewed) = diagnosed(&server, &table(f64::exp), linear());
    let cured = server.train(&remedy(&skewed, "log_target").unwrap()["job"]);
    let mae = |job: &Value| number(&job["result"]["validation"]["mae"]);
    assert!(mae(&cured) < 0.5 * mae(&job));
    let (_, even) = diagnosed(&server, &table(|value| value + 10.0), linear());
    assert!(remedy(&even, "log_target").is_none());
}

#[test]
fn a_class_that_is_never_predicted_is_offered_a_threshold() {
    let server = Server::start();
    let table = task(4000, 2, |x, draws| class(x[0] + 2.0 * draws.normal() > 4.0));
    let (job, diagnosis) = diagnosed(&server, &table, json!({"model": {"hidden": []}}));
    assert_eq!(job["result"]["validation"]["recall"], 0.0);
    let threshold = &remedy(&diagnosis, "lower_threshold").unwrap()["threshold"];
    let scores = server.post(&path(&job, "/evaluate"), &json!({"threshold": threshold})).ok();
    assert!(number(&scores["recall"]) > 0.1);
}

#[test]
fn a_surname_is_dropped_and_a_town_that_matters_is_not() {
    let server = Server::start();
    let table = csv("surname,town,x,y", 2000, |_, draws| {
        let [surname, town] = [500.0, 150.0].map(|count| (count * draws.uniform()) as usize);
        let x = draws.normal();
        format!("name{surname},town{town},{x:.4},{:.4}", x + (town % 2) as f64 + draws.normal())
    });
    let (job, diagnosis) = diagnosed(&server, &table, json!({}));
    let offered = &remedy(&diagnosis, "drop_memorised_columns").unwrap()["job"];
    assert_eq!(offered["features"]["ignore"], json!(["surname"]));
    let loss = |job: &Value| number(&job["result"]["validation"]["loss"]);
    assert!(loss(&server.train(offered)) < loss(&job));
}

#[test]
fn a_growing_lambda_never_leads_back_to_overfitting() {
    let server = Server::start();
    let job = json!({
        "dataset": server.upload(include_str!("../../examples/penguins.csv")), "target": "body_mass_g",
        "preset": "plain", "split": {"validation": 0.3}, "optimizer": {"epochs": 500},
    });
    let values = [0.0, 0.01, 0.2, 0.3, 0.4, 1.0];
    let study = server.study(&json!({"kind": "sweep", "job": job, "values": values}));
    let verdicts = pluck(&study["result"]["points"], "verdict");
    assert_eq!([&verdicts[0], &verdicts[5]], ["overfit", "underfit"]);
    assert!((2..5).all(|point| verdicts[point] != "overfit"), "{verdicts}");
}
