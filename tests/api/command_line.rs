//! The commands that are clients of the API. `tests/python/terminal.py` puts them on a terminal.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Output, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::harness::tables::{csv, noisy_classes, number};
use crate::harness::*;

const QUICK: [&str; 6] = ["--preset", "plain", "--hidden", "8,4", "--epochs", "20"];
const ENDLESS: [&str; 8] =
    ["--preset", "plain", "--hidden", "256,256", "--epochs", "100000", "--set", "threads=1"];
const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/penguins.csv");

/// It runs in the server's scratch directory.
fn command(server: &Server, arguments: &[&str]) -> Command {
    let mut command = fitwell(&server.data_dir());
    command.args(arguments).current_dir(server.scratch(""));
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn train(server: &Server, arguments: &[&str]) -> Command {
    command(server, &[&["train", FILE, "--target", "species"], arguments].concat())
}

#[track_caller]
fn run(server: &Server, arguments: &[&str]) -> String {
    printed(command(server, arguments).output().unwrap(), 0)
}

#[track_caller]
fn run_as_json(server: &Server, arguments: &[&str]) -> Value {
    serde_json::from_str(&run(server, &[arguments, &["--json"]].concat())).unwrap()
}

/// What it says on standard error as it exits with `code`.
#[track_caller]
fn complaint(server: &Server, arguments: &[&str], code: i32) -> String {
    let output = command(server, arguments).output().unwrap();
    let message = String::from_utf8(output.stderr.clone()).unwrap();
    printed(output, code);
    message
}

/// Reads standard error up to a line that has `words`, and leaves the pipe open.
fn await_line(child: &mut Child, words: &str) -> String {
    let mut lines = BufReader::with_capacity(1, child.stderr.as_mut().unwrap()).lines();
    lines.find_map(|line| line.ok().filter(|line| line.contains(words))).expect(words)
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part} in:\n{text}");
    }
}

fn four_places(value: &Value) -> String {
    format!("{:.4}", value.as_f64().unwrap())
}

#[track_caller]
fn printed(output: Output, code: i32) -> String {
    assert_eq!(output.status.code(), Some(code), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn train_as_json(server: &Server, arguments: &[&str]) -> Value {
    let output = train(server, arguments).args(QUICK).arg("--json").output().unwrap();
    serde_json::from_str(&printed(output, 0)).unwrap()
}

#[test]
fn with_no_server_it_prints_the_scores_and_the_diagnosis_and_keeps_the_job() {
    let mut server = Server::stopped(&[]);
    let text = printed(train(&server, &[]).output().unwrap(), 0);

    server.restart();
    let job = server.all("/v1/jobs")[0].take();
    let diagnosis = server.get(&path(&job, "/diagnosis")).ok();
    let accuracy = four_places(&job["result"]["validation"]["accuracy"]);
    let verdict =
        format!("Diagnosis: {}", diagnosis["verdict"].as_str().unwrap().replace('_', " "));
    assert_has(&text, &["penguins.csv: 344 rows", "• validation", &accuracy, &verdict, id(&job)]);
    assert!(!text.contains('\x1b'));
    assert_eq!(run(&server, &["jobs", id(&job)]), text);
    assert_has(&run(&server, &["diagnose", "last"]), &["• validation", &verdict]);
    assert_eq!(run_as_json(&server, &["diagnose", "last"]), diagnosis);
}

#[test]
fn flags_become_settings() {
    let flags = ["--lambda", "0.01", "--patience", "3", "--ignore", "year,sex"];
    let set = ["--set", "model.activation=tanh", "--set", "split.test=0"];
    let printed = train_as_json(&Server::stopped(&[]), &[&flags[..], &set].concat());

    let expected = json!({
        "regularization": {"lambda": 0.01}, "early_stopping": {"patience": 3},
        "features": {"ignore": ["year", "sex"]}, "split": {"test": 0.0},
        "model": {"hidden": [8, 4], "activation": "tanh"}, "optimizer": {"epochs": 20},
    });
    let spec = &printed["job"]["spec"];
    assert_eq!(with(spec.clone(), expected), *spec);
    assert!(printed["diagnosis"]["verdict"].is_string());
}

#[test]
fn it_uses_the_server_that_holds_the_data_directory_and_gets_the_same_result() {
    let mut server = Server::stopped(&["--token", "not known to the command"]);
    let alone = train_as_json(&server, &[])["job"].take();
    server.restart();
    let served = train_as_json(&server, &[])["job"].take();

    assert_eq!(served["result"]["validation"], alone["result"]["validation"]);
    eventually(|| server.log().contains(id(&served)).then_some(()));

    let url = format!("http://{}", server.address);
    train_as_json(
        &Server::stopped(&[]),
        &["--server", &url, "--token", "not known to the command"],
    );
}

#[test]
fn it_leaves_a_stopped_servers_queue_alone() {
    let mut server = Server::with(&["--workers", "0"]);
    let queued = server.submit(&endless_job(&server.upload(PENGUINS)));
    server.kill();
    train_as_json(&server, &["--workers", "1"]);
    server.restart();
    assert_eq!(server.get(&path(&queued, "")).ok(), queued);
}

#[test]
fn a_refusal_is_one_sentence_and_leaves_nothing() {
    let server = Server::stopped(&[]);
    for (arguments, words) in
        [(["--lambda", "-1"], "regularization.lambda"), (["--read", "sheat=1"], "`sheet`")]
    {
        let output = train(&server, &arguments).output().unwrap();
        let message = String::from_utf8(output.stderr.clone()).unwrap();
        assert!(message.contains(words) && message.lines().count() == 1, "{message}");
        assert_eq!((printed(output, 3).as_str(), server.n_files()), ("", 0));
    }
}

#[test]
fn flags_overrule_a_settings_file_which_overrules_an_earlier_job() {
    let server = Server::stopped(&[]);
    let first = train_as_json(&server, &["--name", "first", "--seed", "7"])["job"].take();
    let file = "\u{feff}{\"optimizer\": {\"epochs\": 3}, \"regularization\": {\"lambda\": 0.5, \"dropout\": 0.25}}";
    fs::write(server.scratch("job.json"), file).unwrap();

    let layers = ["train", "--from", "first", "--settings", "job.json", "--lambda", "0.125"];
    let changes = json!({"name": null, "optimizer": {"epochs": 3}, "regularization": {"lambda": 0.125, "dropout": 0.25}});
    assert_eq!(run_as_json(&server, &layers)["job"]["spec"], with(first["spec"].clone(), changes));

    run(&server, &["export", id(&first), "-o", "job.json"]);
    let again = run_as_json(&server, &["train", "--settings", "job.json"]);
    assert_eq!(again["job"]["result"], first["result"]);
}

#[test]
fn a_remedy_is_run_by_its_number() {
    let server = Server::start();
    let underfit = train_as_json(&server, &["--lambda", "10"]);
    let hint = format!("fitwell train --from {} --remedy 1", id(&underfit["job"]));
    assert_has(&run(&server, &["diagnose", "last"]), &[&hint]);

    let cured = run_as_json(&server, &hint.split(' ').skip(1).collect::<Vec<_>>());
    let remedy = server.post("/v1/jobs?dry_run=true", &underfit["diagnosis"]["remedies"][0]["job"]);
    assert_eq!(cured["job"]["spec"], remedy.ok()["spec"]);
    assert_has(
        &complaint(&server, &["train", "--from", "last", "--remedy", "0"], 3),
        &["no remedy"],
    );
}

#[test]
fn a_way_of_splitting_replaces_that_of_an_earlier_job_or_a_settings_file() {
    let server = Server::start();
    let visits = csv("patient,height,year,month,y", 600, |row, draws| {
        let [height, y] = [1.0, 7.0].map(|step| (step * (row / 10) as f64).sin());
        let [height, y] = [height, y].map(|own| own + 0.01 * draws.normal());
        format!("p{},{height:.4},{},{},{y:.4}", row / 10, 2000 + row % 7, 1 + row % 12)
    });
    fs::write(server.scratch("visits.csv"), visits).unwrap();
    let first = ["train", "visits.csv", "--target", "y", "--set", "diagnosis.reference=none"];
    let first = run_as_json(&server, &[&first[..], &QUICK].concat())["job"].take();
    assert_eq!(first["spec"]["split"]["group"], "patient");
    run(&server, &["export", id(&first), "-o", "job.json"]);

    let cases: [(&[&str], Value); 7] = [
        (&["--seed", "1"], json!({"group": "patient", "as_feature": true})),
        (&["--split-by", "auto"], json!({"group": "patient", "as_feature": true})),
        (&["--split-by", "rows"], json!({"by": "rows"})),
        (&["--set", "split.by=copies"], json!({"by": "copies"})),
        (&["--group", "month"], json!({"group": "month", "as_feature": null})),
        (&["--time", "year", "--time-limit", "60"], json!({"time": "year"})),
        (&["--time", "year,month"], json!({"time": ["year", "month"]})),
    ];
    for (flags, expected) in cases {
        let expected = with(json!({"by": "auto", "group": null, "time": null}), expected);
        for source in [["--from", id(&first)], ["--settings", "job.json"]] {
            let job =
                run_as_json(&server, &[&["train"], &source[..], flags].concat())["job"].take();
            let split = &job["spec"]["split"];
            assert_eq!(with(split.clone(), expected.clone()), *split, "{flags:?}");
        }
    }
    let both = ["train", "--from", "last", "--group", "patient", "--time", "year"];
    assert_has(&complaint(&server, &both, 3), &["at most one"]);
}

#[test]
fn a_refit_trains_for_the_epochs_that_the_earlier_job_kept() {
    let server = Server::start();
    fs::write(server.scratch("rows.csv"), noisy_classes(300)).unwrap();
    fs::write(server.scratch("refit.json"), r#"{"split": {"validation": 0}}"#).unwrap();
    let data = ["train", "rows.csv", "--target", "y", "--set", "split.test=0.15"];
    let settings = ["--preset", "plain", "--learning-rate", "0.01", "--patience", "5"];
    let first = run_as_json(&server, &[&data[..], &settings, &["--name", "first"]].concat());
    let epochs = (number(&first["job"]["result"]["best_epoch"]) * (0.65_f64 / 0.85).sqrt()).round();
    let again = |flags: &[&str]| {
        run_as_json(&server, &[&["train", "--from", "first"], flags].concat())["job"].take()
    };

    let offered = server.post("/v1/jobs?dry_run=true", &first["diagnosis"]["refit"]).ok();
    assert_eq!(again(&["--refit"])["spec"], with(offered["spec"].clone(), json!({"name": null})));
    let cases: [(&[&str], f64); 3] = [
        (&["--set", "split.validation=0"], 0.15),
        (&["--settings", "refit.json"], 0.15),
        (&["--settings", "refit.json", "--set", "split.test=0"], 0.0),
    ];
    for (flags, test) in cases {
        let job = again(flags);
        assert_eq!(number(&job["result"]["epochs_run"]), epochs, "{flags:?}");
        assert_eq!(job["result"]["rows"]["validation"], 0);
        assert_eq!(job["spec"]["split"]["test"], test);
    }
    assert_has(&complaint(&server, &["train", "--from", "last", "--refit"], 3), &["no refit"]);
    assert_has(&complaint(&server, &["train", "rows.csv", "--refit"], 2), &["--from"]);

    let patient = json!({"early_stopping": {"patience": 100_000}});
    let cancelled = server.submit(&with(endless_job(&server.upload(PENGUINS)), patient));
    server.wait_for_epoch(&cancelled, 2);
    run(&server, &["jobs", "last", "--cancel"]);
    let best_epoch = server.wait(&cancelled)["result"]["best_epoch"].take();
    let refit = run_as_json(&server, &["train", "--from", "last", "--settings", "refit.json"]);
    assert_eq!(refit["job"]["result"]["epochs_run"], best_epoch);
}

#[test]
fn on_few_rows_the_cross_validated_losses_are_shown() {
    let server = Server::start();
    fs::write(server.scratch("rows.csv"), noisy_classes(150)).unwrap();
    let text = run(&server, &[&["train", "rows.csv", "--target", "y"], &QUICK[..]].concat());
    let folded = run_as_json(&server, &["diagnose", "last"])["cross_validation"].take();
    let title = format!("{} rows in {} folds", folded["rows"], folded["folds"]);
    assert_has(&text, &[&title, &four_places(&folded["losses"]["validation"])]);
}

#[test]
fn jobs_that_weigh_the_classes_alike_are_shown_by_their_weighted_loss() {
    let server = Server::start();
    let weights = ["--set", "class_weights.Chinstrap=9", "--set", "diagnosis.reference=none"];
    let job = train_as_json(&server, &weights)["job"].take();
    let [plain, weighted] =
        ["loss", "weighted_loss"].map(|loss| four_places(&job["result"]["validation"][loss]));
    let curves = server.get(&path(&job, "/curves")).ok();
    let highest = four_places(&curves["validation"]["weighted_loss"][0]);
    assert_has(&run(&server, &["diagnose", "last"]), &["weighted loss:", &highest]);
    assert_has(&run(&server, &["jobs"]), &["val. weighted loss", &weighted]);
    assert_has(&run(&server, &["jobs", "--sort", "validation.loss"]), &["val. loss", &plain]);

    let sweep = ["sweep", "--parameter", "class_weights.Chinstrap", "--values", "2,9"];
    let cases: [(&[&str], [&str; 2]); 3] = [
        (&["sweep", "--values", "0,1"], ["validation weighted loss", &weighted]),
        (&["size_curve", "--fractions", "0.5,1"], ["forecast weighted loss", &weighted]),
        (&sweep, ["validation loss", &plain]),
    ];
    for (design, expected) in cases {
        assert_has(&run(&server, &[&["study"], design, &["--from", id(&job)]].concat()), &expected);
    }
    assert_has(&run(&server, &["jobs"]), &["val. loss", &plain]);

    let mut child = train(&server, &[&weights[..], &ENDLESS].concat()).spawn().unwrap();
    await_line(&mut child, "validation weighted loss");
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    printed(child.wait_with_output().unwrap(), 130);
}

#[test]
fn predict_evaluate_and_export_give_what_the_api_does_wherever_they_run() {
    let mut server = Server::start();
    let job = train_as_json(&server, &[])["job"].take();
    let csv = [("accept", "text/csv")];
    let expected = server.send("POST", &path(&job, "/predict?keep=year,sex"), &csv, PENGUINS).text;
    let as_json = server.predict(&job, PENGUINS).ok();
    let scores = server.post(&path(&job, "/evaluate"), &json!({})).ok();
    let whole = server.post(&path(&job, "/evaluate"), &json!({"dataset": job["spec"]["dataset"]}));

    let url = format!("http://{}", server.address);
    let mut models = Vec::new();
    for (index, place) in [&["--server", &url][..], &[], &[]].into_iter().enumerate() {
        if index == 2 {
            server.kill();
        }
        let at = |arguments: &[&'static str]| [arguments, place].concat();
        assert_eq!(run(&server, &at(&["predict", "last", FILE, "--keep", "year,sex"])), expected);
        assert_eq!(run_as_json(&server, &at(&["predict", "last", FILE])), as_json);
        let evaluation = run_as_json(&server, &at(&["evaluate", "last"]));
        assert_eq!(with(evaluation, json!({"looks": 1})), scores);
        let text = run(&server, &at(&["evaluate", "last", FILE, "--importance"]));
        assert_has(&text, &["344 rows", &four_places(&whole.ok()["loss"]), "Gentoo", "island"]);
        let file = run(&server, &at(&["export", "last"]));
        assert_eq!(file, format!("{}.onnx\n", id(&job)));
        models.push(fs::read(server.scratch(file.trim())).unwrap());
    }
    assert!(models[0].starts_with(b"\x08\x08\x12\x07fitwell"));
    assert!(models.iter().all(|model| *model == models[0]));
    assert_eq!(server.n_files(), 1, "a file that was only to be scored is not kept");
}

#[test]
fn commands_on_one_data_directory_can_be_piped_into_each_other() {
    let server = Server::stopped(&[]);
    train_as_json(&server, &[]);
    let mut predict =
        command(&server, &["predict", "last", FILE, "--keep", "year"]).spawn().unwrap();
    let mut train = command(&server, &["train", "-", "--target", "prediction"]);
    let output = train.args(QUICK).stdin(predict.stdout.take().unwrap()).output().unwrap();
    assert_has(&printed(output, 0), &["standard input: 344 rows, 5 columns"]);
    assert!(predict.wait().unwrap().success());

    let mut unread = command(&server, &["jobs"]).spawn().unwrap();
    drop(unread.stdout.take());
    let output = unread.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr.len()), (Some(0), 0));
}

#[test]
fn predict_warns_beside_its_output_and_never_harms_a_file() {
    let server = Server::stopped(&[]);
    train_as_json(&server, &[]);
    let rows = PENGUINS.replace("Dream", "Atlantis");
    fs::write(server.scratch("rows.csv"), &rows).unwrap();
    let message = complaint(&server, &["predict", "last", "rows.csv", "-o", "out.csv"], 0);
    assert_has(&message, &["unseen_category: In 124 rows, `island`"]);

    let predict = ["predict", "last", "rows.csv", "-o"];
    complaint(&server, &[&predict[..], &["out.csv", "--keep", "nothing"]].concat(), 3);
    complaint(&server, &[&predict[..], &["./rows.csv"]].concat(), 1);
    let read = |name| fs::read_to_string(server.scratch(name)).unwrap();
    assert_eq!((read("out.csv").lines().count(), read("rows.csv")), (345, rows));
}

#[test]
fn jobs_are_listed_sorted_paged_cancelled_and_deleted() {
    let server = Server::start();
    assert_eq!(run(&server, &["jobs"]), "No jobs.\n");
    let good = train_as_json(&server, &["--name", "a&b", "--learning-rate", "0.05"])["job"].take();
    let bad = train_as_json(&server, &["--lambda", "10"])["job"].take();

    let sorted = ["jobs", "--sort", "-validation.loss", "--limit", "1"];
    let page = run(&server, &sorted);
    let next = run(
        &server,
        &[&sorted[..], &["--after", page.split(' ').next_back().unwrap().trim()]].concat(),
    );
    assert_has(&page, &[id(&bad), &four_places(&bad["result"]["validation"]["loss"])]);
    assert!(!page.contains(id(&good)) && next.contains(id(&good)) && !next.contains(id(&bad)));
    assert_eq!(run_as_json(&server, &["jobs", "--name", "a&b"])["items"], json!([good]));

    let endless = server.submit(&endless_job(&server.upload(PENGUINS)));
    assert_has(&complaint(&server, &["diagnose", "last"], 3), &["diagnosis"]);
    run(&server, &["jobs", "last", "--cancel"]);
    assert_eq!(server.wait(&endless)["status"], "cancelled");
    run(&server, &["jobs", "a&b", "--delete"]);
    assert_eq!(pluck(&server.all("/v1/jobs"), "id"), json!([id(&endless), id(&bad)]));
}

#[test]
fn every_kind_of_study_prints_its_result() {
    let server = Server::start();
    let cases: [(&[&str], &str); 7] = [
        (&["sweep", "--values", "0,.5"], "/points/1/validation/loss"),
        (&["sweep", "--parameter", "model.hidden", "--values", "[],[4,4]"], "/best/train/loss"),
        (&["size_curve", "--fractions", "0.25,0.5,1"], "/forecast/1/loss"),
        (&["cross_validation", "--folds", "3"], "/deviation/loss"),
        (&["bias_variance", "--rounds", "3"], "/loss/value"),
        (&["search", "--trials", "3", "--space", "seed=[1,2,3]"], "/trials/0/validation/loss"),
        (&["improve", "--study-time-limit", "1"], "/steps/0/validation/loss"),
    ];
    for (design, figure) in cases {
        let job = [FILE, "--target", "species", "--set", "diagnosis.reference=none"];
        let text = run(&server, &[&["study"], design, &job, &QUICK].concat());
        let study = server.all("/v1/studies")[0].take();
        let figure = four_places(study["result"].pointer(figure).unwrap());
        let best = study["result"]["best"]["job_id"].as_str().unwrap_or_default();
        assert_has(&text, &[id(&study), &figure, best]);
    }
    let words = ["--parameter", "model.activation", "--values", "relu,tanh", "--from", "last"];
    let study = run_as_json(&server, &[&["study", "sweep"], &words[..]].concat());
    assert_eq!(pluck(&study["result"]["points"], "value"), json!(["relu", "tanh"]));
}

#[test]
fn the_exit_code_says_what_went_wrong() {
    let mut server = Server::with(&["--token", "right", "--max-upload", "1MB"]);
    let url = format!("http://{}", server.address);
    fs::write(server.scratch("large.csv"), long_table(1_000_000)).unwrap();
    let diverging = ["--set", "optimizer.kind=sgd", "--learning-rate", "1000", "--preset", "plain"];
    let cases: [(&[&str], i32, &str); 10] = [
        (&["train", "absent.csv"], 1, "cannot read absent.csv"),
        (&["train", "."], 1, "directory"),
        (&["train", "--settings", FILE], 1, "not valid JSON"),
        (&["jobs", "--server", "localhost:8080"], 1, "not a URL"),
        (&["train"], 2, "FILE"),
        (&["train", FILE], 3, "target"),
        (&["train", "large.csv", "--server", &url, "--token", "wrong"], 3, "token"),
        (&["train", "large.csv"], 3, "--max-upload"),
        (&["export", "../datasets"], 3, "no job has"),
        (&[&["train", FILE, "--target", "body_mass_g"], &diverging[..]].concat(), 4, "error:"),
    ];
    for (arguments, code, words) in cases {
        assert_has(&complaint(&server, arguments, code), &[words]);
    }
    server.kill();
    assert_has(&complaint(&server, &["jobs", "--server", &url], 5), &["cannot reach"]);
    assert_has(&complaint(&server, &["jobs", "--data-dir", "typo"], 1), &["no data directory"]);
    assert!(!server.scratch("typo").exists());
}

#[test]
fn ctrl_c_cancels_a_job_or_a_study_here_or_on_a_server() {
    let mut server = Server::stopped(&[]);
    for is_served in [false, true] {
        if is_served {
            server.restart();
        }
        for (start, line, ending) in [
            (&["train"][..], "validation loss", "until it was cancelled"),
            (&["study", "cross_validation"], "training: job 0/5", "cancelled."),
        ] {
            let arguments = [start, &[FILE, "--target", "species"], &ENDLESS].concat();
            let mut child = command(&server, &arguments).spawn().unwrap();
            assert!(!await_line(&mut child, line).contains(['\r', '\x1b']));
            kill_process(Pid::from_child(&child), Signal::INT).unwrap();
            assert_has(&printed(child.wait_with_output().unwrap(), 130), &[ending]);
            let statuses = pluck(&run_as_json(&server, &["jobs"])["items"], "status");
            assert!(statuses.as_array().unwrap().iter().all(|status| status == "cancelled"));
        }
    }
}

#[test]
fn a_second_ctrl_c_does_not_wait_for_a_server_that_hangs() {
    let server = Server::with(&["--workers", "0"]);
    let mut child = train(&server, &[]).spawn().unwrap();
    await_line(&mut child, "queued");
    let lock: Value =
        serde_json::from_slice(&fs::read(server.data_dir().join("fitwell.lock")).unwrap()).unwrap();
    kill_process(Pid::from_raw(lock["pid"].as_i64().unwrap() as i32).unwrap(), Signal::STOP)
        .unwrap();

    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    await_line(&mut child, "cancelling");
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    assert_eq!(printed(child.wait_with_output().unwrap(), 130), "");
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    let server = Server::stopped(&[]);
    for shell in ["zsh", "fish", "bash"] {
        let script = run(&server, &["completions", shell]);
        assert_has(&script, &["diagnose", "patience"]);
        fs::write(server.scratch("script"), script).unwrap();
    }
    let ask = "source ./script; COMP_WORDS=(fitwell train --pati); COMP_CWORD=2
               _fitwell fitwell --pati train; echo $COMPREPLY";
    let bash = Command::new("bash").args(["-c", ask]).current_dir(server.scratch("")).output();
    assert_eq!(printed(bash.unwrap(), 0), "--patience\n");
}
