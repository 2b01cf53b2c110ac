//! The data directory: its lock, its sweep, its versions, and backups of it.

use std::fs;
use std::path::Path;

use crate::harness::*;

#[test]
fn a_second_server_is_refused_and_the_first_is_unharmed() {
    let mut server = Server::start();
    let dataset = server.upload(PENGUINS);
    let run = |server: &Server, arguments: &[&str]| {
        fitwell(&server.data_dir()).args(arguments).output().unwrap()
    };

    let second = run(&server, &["serve", "--bind", "127.0.0.1:0"]);
    let message = String::from_utf8(second.stderr).unwrap();
    assert!(!second.status.success() && message.contains(&server.address), "{message}");
    server.train(&quick_job(&dataset));
    assert!(run(&server, &["health"]).status.success());
    server.kill();
    assert!(!run(&server, &["health"]).status.success());
}

#[test]
fn files_that_no_row_names_are_swept_at_start() {
    let mut server = Server::start();
    let dataset = server.upload(PENGUINS);
    server.kill();
    fs::write(server.data_dir().join("files/upload-cut-short"), "x,y").unwrap();
    server.restart();
    assert_eq!(server.n_files(), 1);
    server.train(&quick_job(&dataset));
}

#[test]
fn files_without_their_database_are_not_taken_for_orphans() {
    let mut server = Server::stopped(&[]);
    fs::create_dir_all(server.data_dir().join("files")).unwrap();
    fs::write(server.data_dir().join("files/thesis.txt"), "precious").unwrap();
    for _ in 0..2 {
        assert!(!server.try_restart());
    }
    assert!(server.log().contains("no database"), "{}", server.log());
    assert_eq!(server.n_files(), 1);
}

#[test]
fn a_directory_from_a_newer_release_is_refused_untouched() {
    let mut server = Server::start();
    server.terminate();
    let migrate =
        "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
                   VALUES (9999, 'from the future', TRUE, x'00', 0)";
    sql(&server.data_dir(), migrate);
    fs::write(server.data_dir().join("files/named-by-a-new-table"), "").unwrap();

    assert!(!server.try_restart());
    assert!(server.log().contains("newer release"), "{}", server.log());
    assert_eq!(server.n_files(), 1);
}

#[test]
fn a_backup_taken_while_serving_restores() {
    let server = Server::with(&["--checkpoint-interval", "0.01"]);
    let dataset = server.upload(PENGUINS);
    let finished =
        server.train(&with(quick_job(&dataset), json!({"model": {"hidden": [512, 512]}})));
    let running = server.wait_for_epoch(&server.submit(&endless_job(&dataset)), 2);

    let mut restored = Server::stopped(&[]);
    let mut backup = fitwell(&server.data_dir());
    let mut process = backup
        .arg("backup")
        .arg(restored.data_dir())
        .stdout(std::process::Stdio::null())
        .spawn()
        .unwrap();
    // Files come and go for as long as it copies.
    while process.try_wait().unwrap().is_none() {
        server.delete(&format!("/v1/datasets/{}", server.upload(PENGUINS))).expect(204);
    }
    assert!(process.wait().unwrap().success());
    assert!(!backup.output().unwrap().status.success(), "it never overwrites");

    assert_eq!(sql(&restored.data_dir(), "PRAGMA integrity_check"), ["ok"]);
    restored.restart();
    assert_eq!(restored.get(&path(&finished, "")).ok(), finished);
    assert_eq!(
        restored.predict(&finished, PENGUINS).ok(),
        server.predict(&finished, PENGUINS).ok()
    );
    for dataset in restored.all("/v1/datasets").as_array().unwrap() {
        restored.get(&format!("/v1/datasets/{}/rows", id(dataset))).ok();
    }
    let epoch = restored.get(&path(&running, "")).ok()["progress"]["epoch"].as_u64().unwrap();
    restored.wait_for_epoch(&running, epoch + 1);
}

fn run(data_dir: &Path, command: &str, other: &Path) -> std::process::Output {
    fitwell(data_dir).arg(command).arg(other).output().unwrap()
}

/// A server that was killed with much in its log, a backup from before that, and the job in the backup.
fn crashed_after_a_backup() -> (Server, Value, Value) {
    let mut server = Server::start();
    let dataset = server.upload(PENGUINS);
    let job = server.train(&with(quick_job(&dataset), json!({"model": {"hidden": [512, 512]}})));
    let predicted = server.predict(&job, PENGUINS).ok();
    assert!(run(&server.data_dir(), "backup", &server.scratch("backup")).status.success());
    server.delete(&path(&job, "")).expect(204);
    server.delete(&format!("/v1/datasets/{dataset}")).expect(204);
    server.train(&quick_job(&server.upload(PENGUINS)));
    server.kill();
    assert!(server.data_dir().join("fitwell.db-wal").metadata().unwrap().len() > 0);
    (server, job, predicted)
}

#[test]
fn a_backup_that_is_copied_over_a_crashed_directory_is_whole_and_nothing_is_destroyed() {
    for has_its_log in [true, false] {
        let (mut server, job, predicted) = crashed_after_a_backup();
        if !has_its_log {
            fs::remove_file(server.scratch("backup/fitwell.db-wal")).unwrap();
        }
        copy_directory(&server.scratch("backup"), &server.data_dir());
        server.restart();
        assert_eq!(server.all("/v1/jobs"), json!([job]));
        assert_eq!(server.predict(&job, PENGUINS).ok(), predicted);
        let orphans = fs::read_dir(server.data_dir().join("orphans"))
            .unwrap()
            .map(|entry| entry.unwrap().path());
        assert_eq!(orphans.filter(|path| path.extension().unwrap() == "table").count(), 1);
    }
}

#[test]
fn files_that_come_before_their_database_are_there_when_it_does() {
    let (mut server, job, predicted) = crashed_after_a_backup();
    copy_directory(&server.scratch("backup/files"), &server.data_dir().join("files"));
    server.restart();
    assert_eq!(server.n_files(), 1);
    server.kill();
    fs::copy(server.scratch("backup/fitwell.db"), server.data_dir().join("fitwell.db")).unwrap();
    server.restart();
    assert_eq!(server.predict(&job, PENGUINS).ok(), predicted);
}

#[test]
fn restore_needs_a_stopped_server_and_keeps_what_it_replaces() {
    let (mut server, job, predicted) = crashed_after_a_backup();
    let (data_dir, backup) = (server.data_dir(), server.scratch("backup"));
    assert!(!run(&data_dir, "restore", &server.scratch("nothing")).status.success());
    assert!(run(&data_dir, "restore", &backup).status.success());
    server.restart();
    assert_eq!(server.predict(&job, PENGUINS).ok(), predicted);
    let refused = run(&data_dir, "restore", &backup);
    assert!(String::from_utf8(refused.stderr).unwrap().contains("stop its server"));

    let mut entries = fs::read_dir(&data_dir).unwrap().map(|entry| entry.unwrap().path());
    let replaced = entries.find(|path| path.to_string_lossy().contains("replaced-")).unwrap();
    let mut earlier = Server::stopped(&[]);
    copy_directory(&replaced, &earlier.data_dir());
    earlier.restart();
    let later_job = earlier.all("/v1/jobs")[0].take();
    assert_ne!(later_job["id"], job["id"]);
    earlier.post(&path(&later_job, "/evaluate"), &json!({})).ok();
}

#[test]
fn a_backup_is_made_inside_its_directory_and_clears_what_a_killed_one_left() {
    use std::os::unix::fs::MetadataExt;
    let server = Server::start();
    let dataset = server.upload(PENGUINS);
    let mut restored = Server::stopped(&[]);
    let volume = restored.data_dir();
    fs::create_dir_all(volume.join("lost+found")).unwrap();
    fs::create_dir_all(volume.join("incomplete/files")).unwrap();
    fs::write(volume.join("incomplete/fitwell.db"), "cut short").unwrap();
    let inode = volume.metadata().unwrap().ino();
    let cut_off = Server::stopped(&[]);
    copy_directory(&volume, &cut_off.data_dir());
    let refused =
        fitwell(&cut_off.data_dir()).args(["serve", "--bind=127.0.0.1:0"]).output().unwrap();
    assert!(String::from_utf8(refused.stderr).unwrap().contains("cut off"));

    assert!(run(&server.data_dir(), "backup", &volume).status.success());
    // A mount point cannot be replaced.
    assert_eq!(volume.metadata().unwrap().ino(), inode);
    assert!(!volume.join("incomplete").exists());
    restored.restart();
    restored.get(&format!("/v1/datasets/{dataset}/rows")).ok();
}

#[test]
fn what_is_deleted_is_in_no_file() {
    let server = Server::start();
    let kept = server.train(&quick_job(&server.upload(PENGUINS)));
    let dataset = server
        .upload(PENGUINS.replace("Gentoo", "Confidential").replace("island", "Confidential place"));
    let body = with(quick_job(&dataset), json!({"diagnosis": {"reference": "auto"}}));
    let study = server.study(&json!({"kind": "sweep", "job": body, "values": [0, 0.1]}));
    let job = server.train(&body);
    let n_traces = || {
        let files = ["", "files"]
            .iter()
            .flat_map(|folder| fs::read_dir(server.data_dir().join(folder)).unwrap());
        let contents = files.filter_map(|entry| fs::read(entry.unwrap().path()).ok());
        contents.filter(|bytes| bytes.windows(12).any(|part| part == b"Confidential")).count()
    };
    assert!(n_traces() >= 2);
    for route in [study_path(&study, ""), path(&job, ""), format!("/v1/datasets/{dataset}")] {
        server.delete(&route).expect(204);
    }
    eventually(|| (n_traces() == 0).then_some(()));
    server.predict(&kept, PENGUINS).ok();
}

#[test]
fn a_deleted_file_stays_until_a_backup_has_ended() {
    let server = Server::start();
    let dataset = server.upload(PENGUINS);
    let backup = fs::File::open(server.data_dir().join("backup.lock")).unwrap();
    backup.lock().unwrap();
    server.delete(&format!("/v1/datasets/{dataset}")).expect(204);
    assert_eq!(server.n_files(), 1);
    backup.unlock().unwrap();
    eventually(|| (server.n_files() == 0).then_some(()));
}

/// `tests/fixtures/make-data-directory` wrote each of these.
#[test]
fn the_data_directory_of_every_release_opens_lists_and_predicts() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/data-directories");
    let releases: Vec<_> =
        fs::read_dir(fixtures).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!releases.is_empty());
    for release in releases {
        let mut server = Server::stopped(&[]);
        copy_directory(&release.join("data"), &server.data_dir());
        server.restart();

        let dataset = server.all("/v1/datasets")[0].take();
        let rows = server.all(&format!("/v1/datasets/{}/rows", id(&dataset)));
        assert_eq!(
            (&rows[343]["species"], &rows[343]["body_mass_g"]),
            (&json!("Chinstrap"), &json!(3775))
        );
        for target in ["species", "body_mass_g"] {
            let job = server.all(&format!("/v1/jobs?name={target}"))[0].take();
            server.get(&path(&job, "/curves")).ok();
            server.get(&path(&job, "/diagnosis")).ok();
            server.post(&path(&job, "/evaluate"), &json!({})).ok();

            let expected = fs::read_to_string(release.join(format!("{target}.json"))).unwrap();
            let expected = serde_json::from_str(&expected).unwrap();
            let first_rows: Vec<_> = PENGUINS.lines().take(11).collect();
            assert_close(&server.predict(&job, first_rows.join("\n")).ok(), &expected);
        }
        let queued = server.all("/v1/jobs?name=queued")[0].take();
        assert_eq!(server.wait(&queued)["status"], "succeeded");
    }
}

/// Another kind of CPU rounds differently, and a later release may add fields.
fn assert_close(actual: &Value, expected: &Value) {
    match expected {
        Value::Object(fields) => {
            fields.iter().for_each(|(name, field)| assert_close(&actual[name], field))
        }
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(at, item)| assert_close(&actual[at], item))
        }
        Value::Number(number) => {
            let (actual, expected) = (actual.as_f64().unwrap(), number.as_f64().unwrap());
            assert!(
                (actual - expected).abs() <= 1e-4 * expected.abs().max(1.0),
                "{actual} != {expected}"
            );
        }
        _ => assert_eq!(actual, expected),
    }
}
