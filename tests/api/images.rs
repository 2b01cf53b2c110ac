//! Image sets, from upload to remedy.

use std::io::{Cursor, Write};

use fitwell_dataset::png;
use rand::prelude::*;

use crate::harness::tables::{csv, plain_job};
use crate::harness::*;

const SIDE: usize = 10;
const CLASSES: [&str; 2] = ["across", "down"];

/// A short bright bar somewhere on noise: no single pixel tells the class.
fn bar(class: usize, noise: u8, random: &mut StdRng) -> Vec<u8> {
    let mut pixels: Vec<u8> = (0..SIDE * SIDE).map(|_| random.random_range(0..=noise)).collect();
    let (row, column) = (random.random_range(2..SIDE - 2), random.random_range(2..SIDE - 2));
    let step = [1, SIDE][class];
    (0..3).for_each(|along| pixels[row * SIDE + column - step + along * step] = 255);
    pixels
}

fn zipped(images: impl IntoIterator<Item = (String, Vec<u8>)>) -> Vec<u8> {
    zip_of(images.into_iter().map(|(path, pixels)| (path, png([SIDE, SIDE, 1], &pixels))))
}

fn zip_of(files: impl IntoIterator<Item = (String, Vec<u8>)>) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (path, file) in files {
        zip.start_file(path, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(&file).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn bars(count: usize, noise: u8, seed: u64) -> Vec<(String, Vec<u8>)> {
    let random = &mut StdRng::seed_from_u64(seed);
    let file = |n: usize| (format!("{}/{seed}-{n}.png", CLASSES[n % 2]), bar(n % 2, noise, random));
    (0..count).map(file).collect()
}

fn small_conv(dataset: &str) -> Value {
    json!({
        "dataset": dataset, "preset": "plain", "diagnosis": {"reference": {"loss": 0.01}},
        "model": {"conv": [{"channels": 16, "pool": 10}], "hidden": [16]},
        "optimizer": {"epochs": 25, "learning_rate": 0.01, "batch_size": 32},
    })
}

fn remedy<'a>(diagnosis: &'a Value, action: &str) -> &'a Value {
    let mut remedies = diagnosis["remedies"].as_array().unwrap().iter();
    &remedies.find(|remedy| remedy["action"] == action).unwrap_or_else(|| panic!("{diagnosis}"))["job"]
}

fn validation_loss(job: &Value) -> f64 {
    job["result"]["validation"]["loss"].as_f64().unwrap()
}

#[test]
fn a_default_job_learns_from_a_zip_of_folders() {
    let server = Server::start();
    let dataset = server.upload(zipped(bars(300, 100, 1)));
    let shown = server.get(&format!("/v1/datasets/{dataset}")).ok();
    assert_eq!(
        json!([shown["kind"], shown["rows"], shown["shape"], shown["classes"]]),
        json!(["images", 300, [10, 10, 1], CLASSES])
    );
    let row = &server.get(&format!("/v1/datasets/{dataset}/rows?limit=1")).ok()["items"][0];
    assert!(row["image"].as_str().unwrap().starts_with("data:image/png;base64,iVBOR"), "{row}");

    let job = server.train(&json!({"dataset": dataset, "optimizer": {"epochs": 25}}));
    assert_eq!(
        (&job["spec"]["augmentation"]["flip"], &job["warnings"]),
        (&json!(false), &json!([]))
    );
    assert_eq!(server.post("/v1/jobs?dry_run=true", &job["spec"]).ok()["spec"], job["spec"]);
    assert!(
        server.post(&path(&job, "/evaluate"), &json!({})).ok()["accuracy"].as_f64() > Some(0.9)
    );

    let new = bars(4, 50, 2);
    let answer = server.predict(&job, zipped(new.clone())).ok();
    assert_eq!(answer["predictions"], json!(["across", "down", "across", "down"]));
    assert_eq!(answer["keep"]["file"][1], "down/2-1.png");
    let one = server.predict(&job, png([SIDE, SIDE, 1], &new[1].1)).ok();
    assert_eq!(one["probabilities"][0], answer["probabilities"][1]);
    server.predict(&job, "image,b\nx,2\n").problem(422, "missing_column");
}

#[test]
fn a_table_of_pixels_trains_exactly_like_the_same_images() {
    let server = Server::start();
    let mut images = bars(100, 100, 1);
    images.sort();
    let line = |(path, pixels): &(String, Vec<u8>)| {
        let cells: Vec<_> = pixels.iter().map(u8::to_string).collect();
        format!("{},{}\n", path.split('/').next().unwrap(), cells.join(","))
    };
    let names: Vec<_> = (0..SIDE * SIDE).map(|pixel| format!("pixel{pixel}")).collect();
    let csv = format!("kind,{}\n", names.join(",")) + &images.iter().map(line).collect::<String>();
    let changes = json!({"augmentation": {"shift": 1, "rotate": 5, "erase": 0.2, "noise": 0.1, "mixup": 0.2}});
    let of_images =
        server.train(&with(small_conv(&server.upload(zipped(images))), changes.clone()));

    let table = with(with(small_conv(&server.upload(&csv)), changes), json!({"target": "kind"}));
    let problem = server.post("/v1/jobs", &table).problem(422, "conflicting_settings");
    assert!(problem["detail"].as_str().unwrap().contains("features.image_shape"), "{problem}");
    let shaped = |shape| with(table.clone(), json!({"features": {"image_shape": shape}}));
    server.post("/v1/jobs", &shaped(json!([10, 9, 1]))).problem(422, "conflicting_settings");
    let of_table = server.train(&shaped(json!([10, 10])));
    assert_eq!(of_table["result"], of_images["result"]);
    assert_eq!(server.predict(&of_table, &csv).ok()["predictions"].as_array().unwrap().len(), 100);
}

#[test]
fn train_and_test_folders_are_the_split() {
    let server = Server::start();
    let within = |side: &str, files: Vec<(String, Vec<u8>)>| {
        files
            .into_iter()
            .map(|(path, pixels)| (format!("bars/{side}/{path}"), pixels))
            .collect::<Vec<_>>()
    };
    let files = [within("train", bars(100, 9, 1)), within("test", bars(30, 9, 2))].concat();
    let job = server.train(&small_conv(&server.upload(zipped(files))));
    assert_eq!(job["result"]["rows"], json!({"train": 80, "validation": 20, "train_dev": 0}));
    assert_eq!(server.post(&path(&job, "/evaluate"), &json!({})).ok()["rows"], 30);
}

#[test]
fn an_underfit_dense_model_is_offered_convolution() {
    let server = Server::start();
    let linear = json!({"model": {"conv": [], "hidden": []}, "optimizer": {"epochs": 10}});
    let job = server.train(&with(small_conv(&server.upload(zipped(bars(1000, 100, 1)))), linear));
    let diagnosis = server.get(&path(&job, "/diagnosis")).ok();
    assert_eq!(diagnosis["bias"]["level"], "high");
    let cured = server.train(&with(
        remedy(&diagnosis, "add_convolution").clone(),
        json!({"optimizer": {"epochs": 10}}),
    ));
    assert!(validation_loss(&cured) < validation_loss(&job) / 2.0, "{}", cured["result"]);
}

#[test]
fn an_overfit_model_is_offered_augmentation_that_beats_stopping_early() {
    let server = Server::start();
    let dense = json!({
        "model": {"conv": [], "hidden": [256, 64]}, "split": {"validation": 0.6},
        "optimizer": {"epochs": 150, "learning_rate": 0.003},
    });
    let job = server.train(&with(small_conv(&server.upload(zipped(bars(600, 100, 1)))), dense));
    let diagnosis = server.get(&path(&job, "/diagnosis")).ok();
    assert_eq!(diagnosis["verdict"], "overfit");
    assert_eq!(remedy(&diagnosis, "flip")["augmentation"]["flip"], true);
    let stopped = server.train(&with(job["spec"].clone(), json!({"early_stopping": true})));
    let augmented = server.train(remedy(&diagnosis, "augment"));
    assert!(validation_loss(&augmented) < validation_loss(&stopped), "{}", augmented["result"]);
}

#[test]
fn validation_images_from_another_camera_are_a_mismatch_and_not_overfitting() {
    let server = Server::start();
    let negative =
        |(path, pixels): (String, Vec<u8>)| (path, pixels.iter().map(|byte| 255 - byte).collect());
    let other = server.upload(zipped(bars(300, 60, 2).into_iter().map(negative)));
    let split = json!({"split": {"validation_dataset": other}});
    let job = server.train(&with(small_conv(&server.upload(zipped(bars(1500, 60, 1)))), split));
    let diagnosis = server.get(&path(&job, "/diagnosis")).ok();
    let findings = pluck(&diagnosis["findings"], "code");
    assert!(findings.as_array().unwrap().contains(&json!("distribution_mismatch")), "{findings}");
    assert_eq!(diagnosis["variance"]["level"], "low");
    assert_eq!(diagnosis["remedies"][0]["action"], "match_data");
}

#[test]
fn pixels_in_another_range_are_pointed_out() {
    let server = Server::start();
    let job = server.train(&small_conv(&server.upload(zipped(bars(20, 60, 1)))));
    let centred = include_bytes!("../../crates/dataset/tests/fixtures/images_centred.npz");
    assert_eq!(
        pluck(&server.predict(&job, centred).ok()["warnings"], "code"),
        json!(["other_pixel_range"])
    );
}

#[test]
fn pixel_columns_from_0_to_1_are_those_from_0_to_255_and_others_are_refused() {
    let server = Server::start();
    let table = |scale: fn(f64) -> f64| {
        csv("a,b,c,d,y", 40, |row, draws| {
            let pixels = [(); 4].map(|()| scale((255.0 * draws.uniform()).round()).to_string());
            format!("{},class {}", pixels.join(","), row % 2)
        })
    };
    let shape = json!({"features": {"image_shape": [2, 2, 1]}, "optimizer": {"epochs": 3}});
    let job = server.train(&plain_job(&server.upload(table(|byte| byte)), shape));
    let as_bytes = server.predict(&job, table(|byte| byte)).ok();
    let as_fractions = server.predict(&job, table(|byte| byte / 255.0)).ok();
    assert_eq!(as_fractions["probabilities"], as_bytes["probabilities"]);
    assert_eq!(pluck(&as_fractions["warnings"], "code"), json!(["other_pixel_range"]));
    server.predict(&job, table(|byte| byte / 127.5 - 1.0)).problem(422, "other_pixel_range");
}

#[test]
fn a_long_probe_tells_how_long_it_may_take() {
    let server = Server::start();
    let changes = json!({"optimizer": {"epochs": 1}, "diagnosis": {"reference": "auto"}});
    let job =
        server.submit(&with(small_conv(&server.upload(zipped(bars(12_000, 250, 1)))), changes));
    eventually(|| {
        let job = server.get(&path(&job, "")).ok();
        assert!(job["finished_at"].is_null(), "it ended untold");
        let progress = &job["progress"];
        (progress["phase"] == "diagnosing" && progress["eta_s"].as_f64() > Some(0.0)).then_some(())
    });
}

#[test]
fn a_study_runs_on_images() {
    let server = Server::start();
    let job = with(
        small_conv(&server.upload(zipped(bars(300, 60, 1)))),
        json!({"optimizer": {"epochs": 15}}),
    );
    let study = server.study(&json!({"kind": "sweep", "job": job, "values": [0, 10]}));
    assert_eq!(study["result"]["best"]["value"], 0);
}

#[test]
fn the_augmented_images_can_be_seen() {
    let server = Server::start();
    let dataset = server.upload(zipped(bars(20, 60, 1)));
    let sheet = |augmentation: Value| {
        let job = server.submit(&with(small_conv(&dataset), json!({"augmentation": augmentation})));
        let answer = server.get(&path(&job, "/augmented.png?images=1&draws=2"));
        assert_eq!(answer.header("content-type"), "image/png");
        let file = zip_of([("a/1.png".to_owned(), answer.bytes)]);
        let table = fitwell_dataset::read_bytes(&file, &Default::default(), &Default::default())
            .unwrap()
            .table;
        let (format, mut pixels) = (table.pixel_format().unwrap(), [0; 340]);
        assert_eq!(format.shape, [10, 34, 1]);
        table.copy_image(0, &format, &mut pixels).unwrap();
        [0, 12, 24].map(|left| {
            pixels.chunks(34).flat_map(|line| line[left..][..SIDE].to_vec()).collect::<Vec<u8>>()
        })
    };
    let [original, first, second] = sheet(json!({}));
    assert!(bars(20, 60, 1).iter().any(|(_, pixels)| *pixels == original));
    assert!(first == original && second == original);
    let [same, first, second] = sheet(json!({"rotate": 30}));
    assert!(same == original && first != original && second != first);

    let table = server.submit(&quick_job(&server.upload(PENGUINS)));
    server.get(&path(&table, "/augmented.png")).problem(422, "no_images");
    server.get(&path(&table, "/augmented.png?draws=17")).problem(422, "out_of_range");
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let server = Server::start();
    let job = small_conv(&server.upload(zipped(bars(20, 60, 1))));
    for (changes, field) in [
        (json!({"model": {"conv": [{"channels": 8, "kernel": 2}]}}), "model.conv"),
        (json!({"model": {"conv": [{"channels": 0}]}}), "model.conv"),
        (json!({"model": {"conv": [{"channels": 8, "stride": 2}]}}), "model.conv[0].stride"),
        (json!({"model": {"embedding_bins": 8}}), "model.embedding_bins"),
        (json!({"augmentation": {"shift": 10}}), "augmentation.shift"),
        (json!({"features": {"image_shape": [10, 10, 2]}}), "features.image_shape"),
        (json!({"target": "image"}), "target"),
    ] {
        assert_eq!(
            server.post("/v1/jobs", &with(job.clone(), changes)).refusal(422)["field"],
            field
        );
    }
}

#[test]
fn copies_of_an_image_stay_on_one_side_even_across_folders() {
    let server = Server::start();
    let copied = |folders: [&'static str; 2]| {
        let place = move |(number, (path, pixels)): (usize, (String, Vec<u8>))| {
            let n_copies = if number < 40 { 2 } else { 1 };
            let at = |folder| (path.replace('/', &format!("/{folder}/")), pixels.clone());
            folders[..n_copies].iter().map(at).collect::<Vec<_>>()
        };
        let job = small_conv(
            &server.upload(zipped(bars(140, 100, 1).into_iter().enumerate().flat_map(place))),
        );
        server.train(&with(job, json!({"optimizer": {"epochs": 1}})))
    };
    let (shuffled, in_sides) = (copied(["old", "new"]), copied(["train", "test"]));
    assert_eq!([&shuffled["spec"]["split"]["by"], &in_sides["spec"]["split"]["by"]], ["copies"; 2]);
    let diagnosis = server.get(&path(&shuffled, "/diagnosis")).ok();
    assert!(!pluck(&diagnosis["findings"], "code").to_string().contains("duplicate_rows"));
    // The 40 training images that the test folders repeat are left out.
    assert_eq!(in_sides["result"]["rows"], json!({"train": 80, "validation": 20, "train_dev": 0}));
}
