//! Threads and checkpoints never change a bit, and a step never allocates.

use std::sync::Arc;

use fitwell_dataset::{Table, Values};
use fitwell_engine::{
    Data, EpochMetrics, Model, Request, Sources, Spec, StoppedBy, Trainer, plan, prepare,
};
use serde_json::{Value, json};

const EPOCHS: usize = 4;

fn prepared(rows: usize, mut job: Value) -> (Spec, Arc<Data>) {
    let wave = |rate: f64| (0..rows).map(move |row| (row as f64 * rate).sin());
    let shops: Vec<String> = (0..rows).map(|row| format!("shop {}", row * 7 % 90)).collect();
    let mut columns: Vec<_> = (1..20)
        .map(|column| (format!("x{column}"), Values::Number(wave(0.37 * column as f64).collect())))
        .collect();
    columns.push(("shop".into(), Values::Category(shops.iter().map(String::as_str).collect())));
    columns.push(("line".into(), Values::Number(wave(0.37).map(|x| 3.0 * x).collect())));
    columns.push((
        "y".into(),
        Values::Category(wave(0.74).map(|x| ["a", "b", "c"][(x * 1.4 + 1.5) as usize]).collect()),
    ));
    let sources =
        Sources { main: Arc::new(Table::from_columns(columns)), validation: None, test: None };
    job["dataset"] = json!(uuid::Uuid::nil());
    job["optimizer"]["epochs"] = json!(EPOCHS);
    let spec = plan(&Request::parse(job).unwrap(), &sources).unwrap().spec;
    let data = Arc::new(prepare(&spec, &sources).unwrap());
    (spec, data)
}

/// Between them: every regulariser, both precisions and the change between them, and both ways of
/// sharing the work.
fn jobs() -> [Value; 5] {
    [
        json!({"target": "y"}),
        json!({
            "target": "y", "preset": "plain", "model": {"hidden": [200, 150], "embedding_bins": 8}, "early_stopping": true,
            "optimizer": {"batch_size": 300, "averaging": 0.5}, "augmentation": {"noise": 0.1, "mixup": 0.2},
            "regularization": {"lambda": 1e-4, "penalty": "elastic_net", "dropout": 0.2, "weight_decay": 0.01},
        }),
        json!({
            "target": "y", "preset": "plain", "model": {"hidden": [200, 150], "batch_norm": true, "activation": "gelu"},
            "optimizer": {"kind": "sgd", "momentum": 0.9, "schedule": "cosine"}, "compute_precision": "f32",
        }),
        json!({"target": "line", "preset": "plain", "model": {"hidden": [32]}, "optimizer": {"batch_size": 4, "learning_rate": 0.005, "schedule": "cosine"}}),
        json!({
            "target": "y", "features": {"ignore": ["shop"], "image_shape": [4, 5, 1]}, "optimizer": {"batch_size": 75},
            "augmentation": {"flip": true, "shift": 1, "rotate": 10, "erase": 0.2, "noise": 0.1, "mixup": 0.2},
        }),
    ]
}

/// The curves and the stored model, with `between` given the trainer before each epoch.
fn run(
    spec: &Spec,
    data: &Arc<Data>,
    threads: [usize; EPOCHS],
    between: impl Fn(Trainer) -> Trainer,
) -> (Vec<EpochMetrics>, Vec<u8>) {
    let (mut trainer, mut curves) = (Trainer::new(spec, data.clone()), Vec::new());
    for threads in threads {
        trainer = between(trainer);
        curves.push(EpochMetrics {
            elapsed_s: 0.0,
            ..trainer.epoch(threads, &|| false).unwrap().unwrap()
        });
    }
    (curves, trainer.finish(StoppedBy::Epochs, threads[0]).unwrap().model.to_bytes())
}

#[test]
fn any_number_of_threads_and_any_checkpoint_give_the_same_bits() {
    for job in jobs() {
        let (spec, data) = prepared(1500, job.clone());
        let alone = run(&spec, &data, [1; EPOCHS], |trainer| trainer);
        assert!(alone == run(&spec, &data, [2, 5, 1, 3], |trainer| trainer), "threads: {job}");
        let resumed = |mut trainer: Trainer| {
            Trainer::resume(&spec, data.clone(), &trainer.checkpoint()).unwrap()
        };
        assert!(alone == run(&spec, &data, [1; EPOCHS], resumed), "checkpoints: {job}");
        assert!(
            alone != run(&Spec { seed: 1, ..spec.clone() }, &data, [1; EPOCHS], |trainer| trainer),
            "seed: {job}"
        );
        assert!(Model::from_bytes(&alone.1).unwrap().to_bytes() == alone.1, "storing: {job}");
    }
}

#[test]
fn an_epoch_of_many_steps_allocates_no_more_often_than_one_of_few() {
    for mut job in jobs() {
        let [few, many] = [500, 5].map(|batch_size| {
            job["optimizer"]["batch_size"] = json!(batch_size);
            job["compute_precision"] = json!("f32");
            let (spec, data) = prepared(1000, job.clone());
            let mut trainer = Trainer::new(&spec, data);
            allocation_counter::measure(|| drop(trainer.epoch(1, &|| false))).count_total
        });
        assert_eq!(few, many, "{job}");
    }
}
