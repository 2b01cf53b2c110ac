//! A worker's cache of datasets.

use std::fs;
use std::path::{Path, PathBuf};

use crate::rig::tables::*;
use crate::rig::*;

const DOWNLOADED: &str = "downloaded a table";

fn cached(data_dir: &Path) -> Vec<PathBuf> {
    fs::read_dir(data_dir.join("cache")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// Flips a bit within a column, where no check of the format would find it.
fn damage(table: &Path) {
    let mut bytes = fs::read(table).unwrap();
    let in_a_column = bytes.len() - 2000;
    bytes[in_a_column] ^= 1;
    fs::write(table, bytes).unwrap();
}

/// Stops the worker, so that its log is whole.
fn n_downloads(mut worker: Process) -> usize {
    worker.terminate();
    worker.log().matches(DOWNLOADED).count()
}

#[test]
fn a_table_is_downloaded_once_by_its_hash_and_again_if_it_is_damaged() {
    let cluster = Cluster::start(&[]);
    let data_dir = cluster.scratch("worker");
    let flags = ["--workers=4", "--data-dir", data_dir.to_str().unwrap()];
    let uploads = [(); 2].map(|()| cluster.upload(PENGUINS));
    let expected = learned_locally(quick_job);
    let downloads_for_four_jobs = || {
        let jobs = [0, 1, 0, 1].map(|upload| cluster.submit(&quick_job(&uploads[upload])));
        let worker = cluster.worker("one", &flags);
        jobs.iter().for_each(|job| assert_eq!(learned(&cluster, job), expected));
        n_downloads(worker)
    };
    assert_eq!([downloads_for_four_jobs(), downloads_for_four_jobs()], [1, 0]);

    let [file] = &cached(&data_dir)[..] else { panic!("one table is cached") };
    damage(file);
    assert_eq!(downloads_for_four_jobs(), 1);
}

#[test]
fn the_least_recently_used_table_makes_room_and_one_over_the_limit_is_not_kept() {
    let cluster = Cluster::start(&[]);
    // A table takes about 20 bytes a row, so two of the small ones fit.
    let worker = cluster.worker("one", &["--cache-size=100kB"]);
    let [a, b, c, large] = [2000, 2001, 2002, 8000].map(|n_rows| cluster.upload(saddle(n_rows)));
    for dataset in [&a, &b, &a, &c, &a, &large, &c, &a] {
        cluster.train(&plain_job(dataset, json!({"optimizer": {"epochs": 1}})));
        let files = cached(&worker.path(""));
        assert!(files.iter().map(|file| file.metadata().unwrap().len()).sum::<u64>() <= 100_000);
    }
    worker.wait_for_log("over --cache-size");
    assert_eq!(n_downloads(worker), 4);
}

#[test]
fn a_worker_that_cannot_write_its_cache_stops_and_fails_no_job() {
    let cluster = Cluster::start(&[]);
    let broken = cluster.worker("broken", &[]);
    fs::remove_dir(broken.path("cache")).unwrap();
    let job = cluster.submit(&quick_job(&cluster.upload(PENGUINS)));
    broken.fails_with("cannot keep a table");

    let _second = cluster.worker("second", &[]);
    assert_eq!(cluster.wait(&job)["status"], "succeeded");
}

#[test]
fn a_download_that_has_the_wrong_hash_is_never_trained_on() {
    let cluster = Cluster::start(&[SHORT_ACK_WAIT]);
    let first = cluster.worker("first", &["--cache-size=0"]);
    let body = quick_job(&cluster.upload(PENGUINS));
    cluster.train(&body);
    drop(first);
    // Submitting checks what it reads, so the damage comes after that.
    let job = cluster.submit(&body);
    damage(
        &fs::read_dir(cluster.data_dir().join("files")).unwrap().next().unwrap().unwrap().path(),
    );

    let worker = cluster.worker("second", &[]);
    assert_eq!(cluster.wait(&job)["error"]["code"], "damaged_dataset");
    assert_eq!(cached(&worker.path("")), [] as [PathBuf; 0]);
}

#[test]
fn a_deleted_dataset_leaves_the_cache() {
    let cluster = Cluster::start(&[SHORT_ACK_WAIT]);
    let worker = cluster.worker("one", &[]);
    let [deleted, kept] = [200, 201].map(|n_rows| cluster.upload(saddle(n_rows)));
    let train = |dataset| cluster.train(&plain_job(dataset, json!({"optimizer": {"epochs": 1}})));
    train(&deleted);
    train(&kept);
    assert_eq!(cached(&worker.path("")).len(), 2);
    cluster.delete(&format!("/v1/datasets/{deleted}")).expect(204);
    eventually(|| (cached(&worker.path("")).len() == 1).then_some(()));
    train(&kept);
    assert_eq!(n_downloads(worker), 2);
}
