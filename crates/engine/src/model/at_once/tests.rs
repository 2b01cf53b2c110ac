//! The short cut takes clean rows, and whatever it takes it answers as the general path does.

use std::sync::Arc;

use fitwell_dataset::{Limits, ReadOptions, read_bytes};
use serde_json::{Value, json};

use crate::{Model, Predictions, Request, Sources, StoppedBy, Trainer, plan, prepare};

fn model(mut job: Value) -> Model {
    let mut file = "größe;share;color;shop;grade;zip;flag;day;class;amount\n".to_owned();
    for row in 0..400 {
        let (x, color) = ((row as f64).sin(), ["red", "Green", "", "紫"][row % 4]);
        let size = if row % 9 == 0 { String::new() } else { format!("{x:.4}").replace('.', ",") };
        let (shop, grade, day) = (row % 50, row % 3, row % 28 + 1);
        let (share, zip) = if row == 1 {
            Default::default()
        } else {
            (format!("{}%", row % 70), format!("00{grade}"))
        };
        let (flag, class) = (row % 2 == 0, ["a", "b"][usize::from(x > 0.0)]);
        file += &format!(
            "{size};{share};{color};shop {shop};{grade};{zip};{flag};{day}/03/2020;{class};{}\n",
            row % 37
        );
    }
    let table = read_bytes(file.as_bytes(), &ReadOptions::default(), &Limits::default()).unwrap();
    let sources = Sources { main: Arc::new(table.table), validation: None, test: None };
    job["dataset"] = json!(uuid::Uuid::nil());
    job["split"]["by"] = json!("rows");
    job["features"]["types"] = json!({"grade": "category", "zip": "category"});
    let spec = plan(&Request::parse(job).unwrap(), &sources).unwrap().spec;
    let mut trainer = Trainer::new(&spec, Arc::new(prepare(&spec, &sources).unwrap()));
    trainer.epoch(1, &|| false).unwrap();
    trainer.finish(StoppedBy::Epochs, 1).unwrap().model
}

/// Whether the short cut took the body.
#[track_caller]
fn check(model: &Model, body: &str) -> bool {
    let Some(rows) = model.encode_at_once(body.as_bytes(), &Limits::default(), None) else {
        return false;
    };
    let options = ReadOptions { expected: model.readings(), ..ReadOptions::default() };
    let parsed = read_bytes(body.as_bytes(), &options, &Limits::default()).expect(body);
    let expected: Predictions = model.predict(&parsed.table, None).expect(body);
    let found = [model.predict_together(&[&rows]), model.predict_together(&[&rows; 3])];
    assert!(found.iter().flatten().all(|found| *found == expected), "{body}");
    assert_eq!(parsed.warnings, [], "{body}");
    true
}

#[test]
fn it_agrees_with_the_general_path_on_all_that_it_takes() {
    let clean = json!({
        "größe": 0.125, "share": null, "color": "紫", "shop": "shop 7", "grade": 2, "zip": null,
        "flag": true, "day": "04/03/2020", "class": "b", "amount": 12, "id": "extra",
    });
    let odd_values = json!([
        null, 0, 1, -0.0, 1.0, 1.234, 1e-7, 1e300, 18_446_744_073_709_551_615u64, -5, 1_583_280_000,
        true, false, "", " ", "NA", "?", "1", "1,5", "001", "red", "RED", " red", "pink", "shop 49",
        "2020-03-04", " 2020-03-04T05:06:07+01:00", "03/14/2020", "\u{fffd}", "a\nb", [1], {"a": 1},
    ]);
    let odd_keys =
        ["", " ", "color ", "COLOR", "a  b", "a\tb", "rows", "\u{feff}shop", "id", "color"];
    let normalized = json!({"hidden": [40, 9], "batch_norm": true, "activation": "selu"});
    for job in [
        json!({"target": "class"}),
        json!({"target": "color", "preset": "plain", "model": normalized}),
        json!({"target": "amount", "model": {"hidden": []}}),
    ] {
        let model = model(job);
        for rows in [json!([clean]), json!([clean, clean, clean])] {
            assert!(check(&model, &json!({"rows": rows}).to_string()));
        }
        let escaped = json!({"rows": [clean]}).to_string().replace('ö', "\\u00f6");
        assert!(check(&model, &escaped.replace('紫', "\\u7d2b")));

        for name in clean.as_object().unwrap().keys() {
            let mut row = clean.clone();
            for value in odd_values.as_array().unwrap() {
                row[name] = value.clone();
                check(&model, &json!({"rows": [row]}).to_string());
                check(&model, &json!({"rows": [clean, row]}).to_string());
            }
            row.as_object_mut().unwrap().remove(name);
            check(&model, &json!({"rows": [row]}).to_string());
        }
        let members = &clean.to_string()[1..];
        for key in odd_keys {
            check(&model, &format!(r#"{{"rows": [{{{}: "red", {members}]}}"#, json!(key)));
        }
        for body in [json!({"rows": []}), json!([[clean]]), json!({"rows": [clean], "more": 1})] {
            assert!(!check(&model, &body.to_string()));
        }
    }
}
