//! `curves.svg`, a study's `curves`, and a job's `fit`.

use crate::harness::tables::*;
use crate::harness::*;

/// The texts of a picture, after checking that it is well-formed and holds only shapes and text.
#[track_caller]
fn texts(answer: &Answer) -> Vec<String> {
    assert_eq!(answer.header("content-type"), "image/svg+xml", "{}", answer.text);
    let picture = roxmltree::Document::parse(&answer.text).unwrap();
    let harmless = ["svg", "rect", "line", "polyline", "circle", "text"];
    let mut elements = picture.descendants().filter(roxmltree::Node::is_element);
    assert!(elements.all(|element| harmless.contains(&element.tag_name().name())));
    let texts = picture.descendants().filter(|node| node.has_tag_name("text"));
    texts.map(|node| node.text().unwrap_or_default().trim().to_owned()).collect()
}

/// One field of each point of the series whose name starts so.
#[track_caller]
fn plotted(figure: &Value, name: &str, field: &str) -> Value {
    let mut all = figure["series"].as_array().unwrap().iter();
    let series = all.find(|series| series["name"].as_str().unwrap().starts_with(name));
    pluck(&series.unwrap_or_else(|| panic!("no {name} in {figure}"))["points"], field)
}

#[test]
fn a_jobs_picture_marks_the_best_epoch_and_keeps_its_name_as_text() {
    let server = Server::start();
    let name = "</text><script>alert(1)</script> & \u{ffff}\"quoted\"";
    let changes = json!({"name": name, "diagnosis": {"reference": {"loss": 0.01}}});
    let job = server.train(&with(quick_job(&server.upload(PENGUINS)), changes));
    let draw = |query: &str| server.get(&path(&job, &format!("/curves.svg{query}")));

    let loss = texts(&draw(""));
    let best = format!("Best epoch: {}", job["result"]["best_epoch"]);
    for text in [&*name.replace('\u{ffff}', " "), "Training", "Validation", "Reference", &best] {
        assert!(loss.iter().any(|found| found == text), "no {text} in {loss:?}");
    }
    let accuracy = texts(&draw("?metric=accuracy"));
    assert!(accuracy.contains(&"Accuracy".into()) && !accuracy.contains(&"Reference".into()));
    assert_eq!(draw("?metric=rmse").problem(400, "invalid_parameter")["field"], "metric");
    assert_eq!(job["verdict"], server.get(&path(&job, "/diagnosis")).ok()["verdict"]);
}

#[test]
fn what_has_not_run_or_has_failed_is_still_drawn() {
    let server = Server::with(&["--workers", "1"]);
    let dataset = server.upload(saddle(100));
    let wild = json!({"optimizer": {"kind": "sgd", "learning_rate": 5, "epochs": 200}});
    let diverged = server.wait(&server.submit(&plain_job(&dataset, wild)));
    assert_eq!(diverged["error"]["code"], "diverged");
    assert!(texts(&server.get(&path(&diverged, "/curves.svg"))).contains(&"Epoch".into()));

    server.wait_for_epoch(&server.submit(&endless_job(&server.upload(PENGUINS))), 1);
    let job = plain_job(&dataset, json!({}));
    let mut routes = vec![path(&server.submit(&job), "/curves.svg")];
    for kind in ["sweep", "size_curve", "cross_validation", "bias_variance", "search", "improve"] {
        let study = server.submit_study(&json!({"kind": kind, "job": job}));
        routes.push(study_path(&study, "/curves.svg"));
    }
    for route in routes {
        assert!(texts(&server.get(&route)).contains(&"Nothing to show".into()), "{route}");
    }
}

#[test]
fn each_kind_of_study_plots_its_own_result() {
    let server = Server::start();
    let job = plain_job(&server.upload(noisy_classes(300)), json!({}));
    let run = |settings: Value| {
        let mut study = server.study(&with(json!({"job": job}), settings));
        let figure = server.get(&study_path(&study, "/curves")).ok();
        assert_eq!(texts(&server.get(&study_path(&study, "/curves.svg")))[0], figure["title"]);
        (study["result"].take(), figure)
    };
    let losses = |jobs: &Value| pluck(&pluck(jobs, "validation"), "loss");

    let layers = json!({"kind": "sweep", "parameter": "model.hidden", "values": [[], [8, 8]]});
    let (result, figure) = run(layers);
    assert_eq!(pluck(&figure["x"]["ticks"], "label"), json!(["[]", "[8,8]"]));
    assert_eq!(plotted(&figure, "Validation", "y"), losses(&result["points"]));

    let (result, figure) = run(json!({"kind": "size_curve", "fractions": [0.3, 0.6, 1]}));
    let rows = pluck(&result["points"], "rows");
    assert_eq!(numbers(&plotted(&figure, "Training", "x")), numbers(&rows));
    assert_eq!(plotted(&figure, "Forecast", "interval")[2], result["forecast"][1]["interval"]);

    let (result, figure) = run(json!({"kind": "cross_validation", "folds": 3}));
    assert_eq!(plotted(&figure, "Validation", "job_id"), pluck(&result["folds"], "job_id"));
    assert_eq!(plotted(&figure, "Mean", "y")[0], result["mean"]["loss"]);

    let (result, figure) = run(json!({"kind": "bias_variance", "rounds": 3}));
    let parts = ["loss", "bias", "variance"].map(|part| number(&result[part]["value"]));
    assert_eq!(numbers(&plotted(&figure, "On the validation", "y"))[..3], parts);

    let (result, figure) = run(json!({"kind": "search", "trials": 4}));
    let lowest = numbers(&plotted(&figure, "Lowest so far", "y"));
    assert!(lowest.is_sorted_by(|a, b| a >= b));
    assert_eq!(lowest.last(), Some(&number(&result["best"]["validation"]["loss"])));

    let (result, figure) = run(json!({"kind": "improve"}));
    assert_eq!(plotted(&figure, "Best", "job_id")[0], result["best"]["job_id"]);
}

#[test]
fn jobs_that_weigh_the_classes_alike_are_plotted_by_their_weighted_loss() {
    let server = Server::start();
    let rare = task(600, 3, |x, draws| class(x[0] + draws.normal() > 2.0));
    let job = plain_job(&server.upload(rare), json!({"class_weights": "balanced"}));
    let trained = server.train(&job);
    let draw = |query: &str| texts(&server.get(&path(&trained, &format!("/curves.svg{query}"))));
    assert!(draw("").contains(&"Weighted loss".into()));
    assert!(draw("?metric=loss").contains(&"Loss".into()));

    let weights = json!(["balanced", {"yes": 3}]);
    let cases = [
        (json!({"kind": "sweep", "values": [0, 0.1]}), "points", "weighted_loss"),
        (json!({"kind": "cross_validation", "folds": 2}), "folds", "weighted_loss"),
        (json!({"kind": "search", "trials": 2, "prune": false}), "trials", "weighted_loss"),
        (
            json!({"kind": "sweep", "parameter": "class_weights", "values": weights}),
            "points",
            "loss",
        ),
        (
            json!({"kind": "search", "trials": 8, "space": {"class_weights": weights}}),
            "trials",
            "loss",
        ),
    ];
    for (design, list, metric) in cases {
        let study = server.study(&with(json!({"job": job}), design));
        let figure = server.get(&study_path(&study, "/curves")).ok();
        let series = if list == "trials" { "Run to the end" } else { "Validation" };
        let losses = pluck(&pluck(&study["result"][list], "validation"), metric);
        assert_eq!(plotted(&figure, series, "y"), losses);
        let title = figure["title"].as_str().unwrap();
        assert!(title.to_lowercase().starts_with(&metric.replace('_', " ")), "{title}");
    }
}

#[test]
fn a_size_curve_forecasts_the_weighted_loss() {
    let server = Server::start();
    // The rare class is guessed, so its rows have a far higher loss than the others.
    let rare = task(2000, 3, |_, draws| class(draws.uniform() < 0.05));
    let job = plain_job(&server.upload(rare), json!({"class_weights": {"yes": 5}}));
    let study = server.study(&json!({"kind": "size_curve", "job": job, "fractions": [0.5, 1]}));
    let (now, ahead) =
        (&study["result"]["points"][1]["validation"], &study["result"]["forecast"][0]);
    let [low, high] = [0, 1].map(|end| number(&ahead["interval"][end]));
    assert!((low..high).contains(&number(&now["weighted_loss"])), "{ahead} after {now}");
    assert!(number(&now["loss"]) < low, "{ahead} after {now}");
    let figure = server.get(&study_path(&study, "/curves")).ok();
    assert_eq!(plotted(&figure, "Forecast", "y")[0], now["weighted_loss"]);
}

#[test]
fn a_lambda_path_is_in_order_on_a_log_scale_and_shades_the_bad_verdicts() {
    let server = Server::start();
    let settings = json!({"optimizer": {"epochs": 60}, "split": {"validation": 0.6}, "diagnosis": {"reference": {"loss": 0.42}}});
    let job = plain_job(&server.upload(noisy_classes(1400)), settings);
    let study = server.study(&json!({"kind": "sweep", "job": job, "values": [3, 0, 0.05]}));
    let figure = server.get(&study_path(&study, "/curves")).ok();

    assert_eq!(plotted(&figure, "Validation", "label"), json!(["0", "0.05", "3"]));
    assert_eq!(
        (&figure["x"]["log"], &figure["x"]["ticks"][0]["label"]),
        (&json!(true), &json!("0"))
    );
    assert_eq!(pluck(&figure["zones"], "role"), json!(["overfit", "underfit"]));
    let (places, zones) = (numbers(&plotted(&figure, "Validation", "x")), &figure["zones"]);
    let edges =
        [places[0], number(&zones[0]["to"]), places[1], number(&zones[1]["from"]), places[2]];
    assert!(edges.is_sorted(), "{edges:?}");
}

#[test]
fn fit_shows_every_row_but_the_test_rows_and_is_no_look() {
    let server = Server::start();
    let part = |row: usize| ["train", "train", "validation", "test"][row % 4];
    let dataset = server.upload(csv("a,b,part,y", 200, |row, draws| {
        format!("{}.5,{:.3},{},{}", row, draws.normal(), part(row), row + 1)
    }));
    let settings = json!({"split": {"column": "part"}, "target_transform": "log"});
    let job = server.train(&plain_job(&dataset, settings));
    let fit = server.get(&path(&job, "/fit?importance=true")).ok();

    assert_eq!(fit["features"], json!(["a", "b"]));
    assert_eq!(fit["validation"]["importance"][0]["column"], "a");
    let scored = number(&job["result"]["validation"]["mae"]);
    assert_near(number(&fit["validation"]["mae"]), scored, 1e-3);
    for side in ["train", "validation"] {
        let sample = &fit[format!("{side}_sample")];
        let rows = (0..200).filter(|&row| part(row) == side).map(|row| row as f64 + 0.5);
        assert_eq!(numbers(&sample["plane"][0]), rows.collect::<Vec<_>>());
        let (actual, predicted) = (numbers(&sample["actual"]), numbers(&sample["predicted"]));
        let errors: f64 = actual.iter().zip(predicted).map(|(a, b)| (a - b).abs()).sum();
        assert_near(errors / actual.len() as f64, number(&job["result"][side]["mae"]), 1e-2);
    }
    assert_eq!(server.post(&path(&job, "/evaluate"), &json!({})).ok()["looks"], 1);

    server.delete(&format!("/v1/datasets/{dataset}")).expect(204);
    server.get(&path(&job, "/fit")).problem(409, "dataset_deleted");
}
