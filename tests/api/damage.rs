//! Stored bytes that have changed give an error or the right answer, and never another one.

use std::fs;
use std::path::{Path, PathBuf};

use crate::harness::*;

fn file_ending(server: &Server, extension: &str) -> PathBuf {
    let mut paths =
        fs::read_dir(server.data_dir().join("files")).unwrap().map(|entry| entry.unwrap().path());
    paths.find(|path| path.extension().unwrap() == extension).unwrap()
}

fn flip(path: &Path, at: usize) {
    let mut bytes = fs::read(path).unwrap();
    bytes[at] ^= 1;
    fs::write(path, bytes).unwrap();
}

/// What `fitwell check` lists, if it fails. A backup must then fail too, and leave nothing.
#[track_caller]
fn damage(server: &Server) -> Option<String> {
    let checked = fitwell(&server.data_dir()).arg("check").output().unwrap();
    let copy = tempfile::tempdir().unwrap();
    let backup =
        fitwell(&server.data_dir()).arg("backup").arg(copy.path().join("new")).output().unwrap();
    assert_eq!(
        [backup.status.success(), copy.path().join("new").exists()],
        [checked.status.success(); 2]
    );
    (!checked.status.success()).then(|| String::from_utf8(checked.stdout).unwrap())
}

#[test]
fn a_damaged_table_or_model_is_named_and_can_be_deleted() {
    let mut server = Server::start();
    let dataset = server.upload(PENGUINS);
    let body = with(quick_job(&dataset), json!({"model": {"hidden": [400, 400]}}));
    let job = server.train(&body);
    assert_eq!(damage(&server), None);
    server.flags = vec!["--workers=0".into()];
    server.restart();
    let queued = server.submit(&body);

    for file in ["table", "bin"].map(|extension| file_ending(&server, extension)) {
        flip(&file, file.metadata().unwrap().len() as usize / 2);
    }
    server.get(&format!("/v1/datasets/{dataset}/rows?limit=1000")).problem(500, "damaged_data");
    let refusal = server.predict(&job, PENGUINS).problem(500, "damaged_data");
    assert!(refusal["detail"].as_str().unwrap().contains(id(&job)));
    let listed = damage(&server).unwrap();
    assert!(listed.contains(&dataset) && listed.contains(id(&job)), "{listed}");
    server.flags.clear();
    server.restart();
    assert_eq!(server.wait(&queued)["error"]["code"], "damaged_data");

    server.delete(&path(&job, "")).expect(204);
    server.delete(&format!("/v1/datasets/{dataset}")).expect(204);
    assert_eq!(damage(&server), None);
}

#[test]
fn a_table_that_cannot_be_opened_fails_its_job_and_frees_the_worker() {
    let mut server = Server::with(&["--workers=0"]);
    let broken = server.submit(&quick_job(&server.upload(PENGUINS)));
    let table = file_ending(&server, "table");
    let other = server.submit(&quick_job(&server.upload(PENGUINS)));
    fs::remove_file(&table).unwrap();
    fs::create_dir(&table).unwrap();
    server.flags = vec!["--workers=1".into()];
    server.restart();
    assert_eq!(server.wait(&broken)["error"]["code"], "damaged_data");
    assert_eq!(server.wait(&other)["status"], "succeeded");
}

#[test]
fn a_flipped_bit_in_a_document_or_a_small_model_is_an_error() {
    let mut server = Server::start();
    let dataset = server.upload(PENGUINS);
    let job = server.train(&quick_job(&dataset));
    server.terminate();
    let database = server.data_dir().join("fitwell.db");
    let intact = fs::read(&database).unwrap();
    // Each is followed by a digit, or by a stretch of the model.
    let places = [
        ("\"epochs_run\":", path(&job, "")),
        ("\"distinct\":", format!("/v1/datasets/{dataset}")),
        ("\"weight_norm\":", path(&job, "/curves")),
        ("\"baseline\":", path(&job, "/diagnosis")),
        ("\"center\":", path(&job, "/model.onnx")),
    ];
    for (before, route) in places {
        let mut bytes = intact.clone();
        for at in
            (before.len()..bytes.len()).filter(|&at| intact[..at].ends_with(before.as_bytes()))
        {
            bytes[at] ^= 1;
        }
        fs::write(&database, bytes).unwrap();
        server.restart();
        server.get(&route).problem(500, "damaged_data");
        assert!(damage(&server).is_some(), "{before}");
        server.terminate();
    }
}

#[test]
fn a_damaged_page_of_the_database_makes_the_service_unready() {
    let mut server = Server::start();
    server.train(&quick_job(&server.upload(PENGUINS)));
    server.get("/readyz").ok();
    server.terminate();
    let page =
        sql(&server.data_dir(), "SELECT rootpage || '' FROM sqlite_schema WHERE name = 'metrics'");
    flip(&server.data_dir().join("fitwell.db"), 4096 * (page[0].parse::<usize>().unwrap() - 1));
    server.restart();
    eventually(|| Some(server.get("/readyz")).filter(|answer| answer.status != 200))
        .problem(503, "damaged_data");
    assert!(damage(&server).unwrap().contains("database"));
}

#[test]
fn what_the_first_release_stored_is_checked_too() {
    let mut server = Server::stopped(&["--workers=0"]);
    let fixture =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/data-directories/0.1.0/data");
    copy_directory(&fixture, &server.data_dir());
    assert_eq!(damage(&server), None);
    server.restart();
    sql(
        &server.data_dir(),
        "UPDATE artifacts SET bytes = unhex(hex(bytes) || '00') WHERE name = 'model'",
    );
    let table = file_ending(&server, "table");
    flip(&table, table.metadata().unwrap().len() as usize - 100);

    let job = server.all("/v1/jobs?name=species")[0].take();
    server.predict(&job, PENGUINS).problem(500, "damaged_data");
    assert!(damage(&server).unwrap().contains("its table"));
}
