//! `fitwell train`.

use std::process::{Command, Output, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::harness::*;

const QUICK: [&str; 6] = ["--preset", "plain", "--hidden", "8,4", "--epochs", "20"];

fn train(server: &Server, arguments: &[&str]) -> Command {
    let mut command = fitwell(&server.data_dir());
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/penguins.csv");
    command.args(["train", file, "--target", "species"]).args(arguments);
    command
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
    let accuracy = format!("{:.4}", job["result"]["validation"]["accuracy"].as_f64().unwrap());
    let verdict = diagnosis["verdict"].as_str().unwrap().replace('_', " ");
    for expected in
        ["penguins.csv: 344 rows", &accuracy, &format!("Diagnosis: {verdict}"), id(&job)]
    {
        assert!(text.contains(expected), "no {expected} in:\n{text}");
    }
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
        assert_eq!((printed(output, 1).as_str(), server.n_files()), ("", 0));
    }
}

#[test]
fn ctrl_c_cancels_the_job() {
    let server = Server::start();
    let endless = ["--preset", "plain", "--hidden", "256,256", "--epochs", "100000"];
    let command = train(&server, &endless).stdout(Stdio::piped()).spawn().unwrap();
    let job = eventually(|| server.all("/v1/jobs").get(0).cloned());
    server.wait_for_epoch(&job, 1);

    kill_process(Pid::from_child(&command), Signal::INT).unwrap();
    assert!(printed(command.wait_with_output().unwrap(), 130).contains("until it was cancelled"));
    assert_eq!(server.wait(&job)["status"], "cancelled");
}
