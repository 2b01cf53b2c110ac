//! The memory budget, as requests meet it beside a job that takes most of it.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::harness::tables::*;
use crate::harness::*;

fn gauge(server: &Server, name: &str) -> u64 {
    let metrics = server.get("/metrics").text;
    let value = metrics
        .lines()
        .find_map(|line| line.strip_prefix(&format!("fitwell_memory_{name}_bytes ")));
    value.unwrap().parse().unwrap()
}

fn classes(n_rows: usize, n_classes: usize) -> String {
    let rows = (0..n_rows).map(|row| format!("{},class {}\n", (row as f64).sin(), row % n_classes));
    ["x,y\n".to_owned()].into_iter().chain(rows).collect()
}

#[test]
fn beside_a_large_job_one_request_that_must_wait_holds_up_no_other() {
    let server = Server::with(&["--memory=200MB"]);
    let dataset = server.upload(PENGUINS);
    let wide = |width: usize| json!({"model": {"hidden": [width, width]}});
    let middling = server.train(&with(quick_job(&dataset), wide(1000)));
    let many =
        server.train(&with(quick_job(&server.upload(classes(2000, 200))), json!({"target": "y"})));
    let large = server.submit(&with(endless_job(&dataset), wide(1984)));
    server.wait_for_epoch(&large, 1);
    assert!(gauge(&server, "reserved") > 120_000_000);

    let (api, job) = (Api::clone(&server), many.clone());
    let waiting = std::thread::spawn(move || api.predict(&job, classes(60_000, 200)).status);
    for _ in 0..5 {
        server.post(&path(&middling, "/evaluate"), &json!({})).ok();
        server.predict(&many, classes(3000, 200)).ok();
        server.study(&json!({"kind": "sweep", "job": quick_job(&server.upload(PENGUINS)), "values": [0, 0.1]}));
    }
    assert!(!waiting.is_finished());
    server.delete(&path(&large, "")).expect(204);
    assert_eq!(waiting.join().unwrap(), 200);
    eventually(|| (gauge(&server, "reserved") == 0).then_some(()));
    assert!(gauge(&server, "reserved_peak") <= 175_000_000);
}

#[test]
fn a_large_answer_holds_no_memory_while_it_is_taken() {
    let server = Server::start();
    let job =
        server.train(&with(quick_job(&server.upload(classes(2000, 200))), json!({"target": "y"})));
    let rows = classes(10_000, 200);
    let mut slow = TcpStream::connect(&server.address).unwrap();
    let head = format!("Host: localhost\r\nConnection: close\r\nContent-Length: {}", rows.len());
    write!(slow, "POST {} HTTP/1.1\r\n{head}\r\n\r\n{rows}", path(&job, "/predict")).unwrap();
    slow.read_exact(&mut [0]).unwrap();
    assert_eq!(gauge(&server, "reserved"), 0);

    let mut answer = String::new();
    slow.read_to_string(&mut answer).unwrap();
    let (_, body) = answer.split_once("\r\n\r\n").unwrap();
    assert!(body.len() > 20_000_000 && body == server.predict(&job, rows).text);
}

#[test]
fn long_pages_and_curves_fit_a_small_budget() {
    let server = Server::with(&["--memory=24MB"]);
    let dataset = server.upload(long_table(30_000));
    let page = server.get(&format!("/v1/datasets/{dataset}/rows?limit=10000&after=15")).ok();
    assert_eq!((page["items"].as_array().unwrap().len(), &page["next"]), (10_000, &json!(10_015)));
    assert_near(number(&page["items"][9999]["x"]), 10_014f64.sin(), 1e-12);

    let changes = json!({"target": "y", "model": {"hidden": []}, "optimizer": {"epochs": 30_000}});
    let job = server.train(&with(quick_job(&server.upload(long_table(20))), changes));
    assert_eq!(server.get(&path(&job, "/curves.svg")).status, 200);
    let (curves, page) = (
        server.get(&path(&job, "/curves")).ok(),
        server.get(&path(&job, "/metrics?limit=2500&after=7")).ok(),
    );
    assert_eq!(
        (&page["next"], &page["items"][2499]["train"]["loss"]),
        (&json!(2507), &curves["train"]["loss"][2506])
    );
}

#[test]
fn a_job_that_is_too_large_is_told_the_setting_that_helps() {
    let server = Server::with(&["--memory=24MB", "--workers=0"]);
    let levels = (0..10_000).map(|row| format!("k{},{}\n", row % 5000, (row as f64).sin()));
    let dataset = server.upload(["c,y\n".to_owned()].into_iter().chain(levels).collect::<String>());
    let linear =
        json!({"dataset": dataset, "target": "y", "preset": "plain", "model": {"hidden": []}});
    let field =
        |body: &Value| server.post("/v1/jobs", body).problem(422, "out_of_memory")["field"].take();
    assert_eq!(field(&linear), "diagnosis.reference");
    assert_eq!(field(&with(linear.clone(), json!({"model": {"hidden": [2048]}}))), "model.hidden");
    server.submit(&with(linear, json!({"diagnosis": {"reference": "none"}})));
}

#[test]
fn importance_finds_the_two_columns_that_matter_among_many() {
    let server = Server::start();
    let names = Vec::from_iter((0..300).map(|column| format!("x{column}")));
    let mut random = Draws(3);
    let mut table = format!("{},y\n", names.join(","));
    for _ in 0..1500 {
        let x = Vec::from_iter((0..300).map(|_| random.normal()));
        table.extend(x.iter().map(|x| format!("{x:.3},")));
        table += &format!("{:.3}\n", 2.0 * x[17] - x[250]);
    }
    let changes = json!({"target": "y", "optimizer": {"epochs": 30, "learning_rate": 0.01}, "regularization": {"penalty": "l1", "lambda": 0.001}});
    let job = server.train(&with(quick_job(&server.upload(table)), changes));
    let found =
        &server.post(&path(&job, "/evaluate"), &json!({"importance": true})).ok()["importance"];
    assert_eq!([&found[0]["column"], &found[1]["column"]], ["x17", "x250"]);
    // Shuffling a standard normal column with the slope b adds 2b² to the squared error.
    assert_near(number(&found[0]["loss_increase"]), 8.0, 2.0);
    assert_near(number(&found[1]["loss_increase"]), 2.0, 0.6);
}
