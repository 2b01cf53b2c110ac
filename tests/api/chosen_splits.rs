//! `split.by: "auto"`: what it finds, what it leaves alone, and what the scores then mean.

use crate::harness::tables::*;
use crate::harness::*;

fn default_job(dataset: &str) -> Value {
    json!({"dataset": dataset, "target": "y", "diagnosis": {"reference": "none"}})
}

fn resolved(server: &Server, job: &Value) -> Value {
    server.post("/v1/jobs?dry_run=true", job).ok()
}

fn diagnosis_of(server: &Server, job: &Value) -> Value {
    let job = server.train(&with(job.clone(), json!({"diagnosis": {"reference": "auto"}})));
    server.get(&path(&job, "/diagnosis")).ok()
}

/// A number that stays the same for `key`.
fn trait_of(key: usize, which: u64) -> f64 {
    // Seeds that lie close give draws that go together, so the bits are stirred first.
    let stir = |bits: u64, _| (bits ^ bits >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    Draws((0..3).fold((key as u64 + 1) << 8 | which, stir)).normal()
}

/// 200 patients of 10 rows, in no order. Each has a label that nothing predicts.
fn patients(header: &str) -> String {
    csv(header, 2000, |row, draws| {
        let id = row * 77 % 200;
        let (height, pulse) = (trait_of(id, 0), trait_of(id, 1) + 0.1 * draws.normal());
        format!("{id},{height:.4},{pulse:.4},{}", class(trait_of(id, 2) > 0.0))
    })
}

/// Day `number` of a calendar whose months all have 28 days.
fn date(number: usize) -> [usize; 3] {
    [2020 + number / 336, 1 + number / 28 % 12, 1 + number % 28]
}

fn iso(number: usize) -> String {
    let [year, month, day] = date(number);
    format!("{year}-{month:02}-{day:02}")
}

/// A target that wanders, so that only its neighbours in time tell it.
fn wandering(header: &str, time: impl Fn(usize) -> String) -> String {
    let mut level = 0.0;
    csv(header, 1200, |row, draws| {
        level += 0.2 * draws.normal();
        let x = draws.normal();
        format!("{},{x:.4},{:.4}", time(row), level + 0.3 * x)
    })
}

#[test]
fn each_kind_of_table_gets_its_split_and_the_spec_gives_the_same_again() {
    let server = Server::start();
    let in_parts = |row| date(row).map(|part| part.to_string()).join(",");
    let by_month_name = |row| {
        let [year, month, _] = date(row * 3);
        let names = "JanFebMarAprMayJunJulAugSepOctNovDec";
        format!("{year},{}", &names[3 * month - 3..3 * month])
    };
    let panel = |header, n_entities: usize, n_times: usize| {
        csv(header, n_entities * n_times, |row, draws| {
            let (entity, time) = (row / n_times, row % n_times);
            let y = trait_of(entity, 0) + time as f64 / n_times as f64 + 0.2 * draws.normal();
            format!("e{entity},{},{:.3},{y:.3}", iso(30 * time), draws.normal())
        })
    };
    let sides = csv("x,fold,y", 200, |row, draws| {
        format!(
            "{},{},{}",
            draws.normal(),
            ["Train", "Train", "val", "test"][row % 4],
            draws.normal()
        )
    });
    let cases = [
        (patients("patient_id,height,pulse,y"), "group", json!("patient_id")),
        (patients("Subject,height,pulse,y"), "group", json!("Subject")),
        (panel("land,when,x,y", 60, 10), "group", json!("land")),
        (panel("land,when,x,y", 8, 100), "time", json!("when")),
        (wandering("when,x,y", iso), "time", json!("when")),
        (wandering("when,x,y", |row| iso(1200 - row)), "time", json!("when")),
        (wandering("Jahr,Monat,Tag,x,y", in_parts), "time", json!(["Jahr", "Monat", "Tag"])),
        (wandering("yr,mnth,x,y", by_month_name), "time", json!(["yr", "mnth"])),
        (sides, "column", json!("fold")),
    ];
    for (table, setting, expected) in cases {
        let job = default_job(&server.upload(table));
        let first = resolved(&server, &job);
        assert_eq!(first["spec"]["split"][setting], expected, "{}", first["spec"]["split"]);
        assert!(detail(&first["warnings"], "split_chosen").unwrap().contains("`split.by`"));
        let again = resolved(&server, &first["spec"]);
        assert_eq!((&again["spec"], &again["split_id"]), (&first["spec"], &first["split_id"]));

        let shuffled = resolved(&server, &with(job, json!({"split": {"by": "rows"}})));
        assert_eq!(shuffled["spec"]["split"][setting], Value::Null);
        assert_ne!(shuffled["split_id"], first["split_id"]);
    }
}

#[test]
fn what_only_describes_a_row_leaves_the_shuffle_alone() {
    let server = Server::start();
    let table = |name: &str, cell: &dyn Fn(usize, usize) -> (String, f64)| {
        csv(&format!("{name},x,y"), 1500, |row, draws| {
            let (text, effect) = cell(row, (draws.uniform() * 20_000.0) as usize);
            format!("{text},{:.4},{:.4}", draws.normal(), effect + draws.normal())
        })
    };
    let tables = [
        table("state", &|_, draw| (format!("s{}", draw % 40), trait_of(draw % 40, 0))),
        table("date_of_birth", &|_, draw| (iso(draw / 4), draw as f64 / 5000.0)),
        table("geboren", &|_, draw| (iso(draw), draw as f64 / 5000.0)),
        table("year", &|_, draw| ((1990 + draw % 30).to_string(), (draw % 30) as f64 / 10.0)),
        table("weight", &|row, _| ((40 + row / 30).to_string(), row as f64 / 400.0)),
        table("date", &|row, _| (iso(row), 0.0)),
        // Far fewer kinds of row than rows, so copies are just data.
        csv("a,b,y", 1500, |row, draws| {
            format!("{},{},{}", row % 7, row * row % 11, draws.normal())
        }),
    ];
    for table in tables {
        let job = default_job(&server.upload(&table));
        let (own, shuffled) = (
            resolved(&server, &job),
            resolved(&server, &with(job, json!({"split": {"by": "rows"}}))),
        );
        assert_eq!(own["split_id"], shuffled["split_id"], "{}", &table[..30]);
        assert_eq!(own["spec"]["features"]["types"], json!({}));
    }
}

#[test]
fn labels_that_belong_to_patients_score_as_chance_yet_known_patients_are_known() {
    let server = Server::start();
    let table = patients("patient_id,height,pulse,y");
    let dataset = server.upload(&table);
    let job = server.train(&default_job(&dataset));
    assert!(number(&job["result"]["validation"]["accuracy"]) < 0.7);

    let refit = with(job["spec"].clone(), json!({"split": {"validation": 0, "test": 0}}));
    let refit = server.train(&refit);
    let known = server.post(&path(&refit, "/evaluate"), &json!({"dataset": dataset})).ok();
    assert!(number(&known["accuracy"]) > 0.99 && number(&known["loss"]) < 0.1, "{known}");

    // An id is no quantity: new ones are all alike, and like none at all.
    let new = server.predict(&refit, "patient_id,height,pulse\n200,0.1,0.2\n9000,0.1,0.2\n").ok();
    let nameless = server.predict(&refit, "height,pulse\n0.1,0.2\n").ok();
    assert_eq!(new["warnings"], json!([]));
    assert_eq!(
        [&new["probabilities"][0], &new["probabilities"][1]],
        [&nameless["probabilities"][0]; 2]
    );
    assert!(detail(&nameless["warnings"], "no_entity").is_some());
    let as_json = r#"{"rows": [{"patient_id": 7, "height": 0.5, "pulse": 0.25}]}"#;
    let as_csv = server.predict(&refit, "patient_id,height,pulse\n7,0.5,0.25\n").ok();
    assert_eq!(server.predict(&refit, as_json).ok(), as_csv);
}

#[test]
fn the_diagnosis_gives_both_readings_and_names_the_column_that_a_shuffle_leaks() {
    let server = Server::start();
    let job = default_job(&server.upload(patients("patient_id,height,pulse,y")));
    let grouped = diagnosis_of(&server, &job);
    let other = &grouped["other_splits"][0];
    assert_eq!(other["by"], "rows");
    assert!(number(&other["loss"]) < 0.2 && number(&grouped["losses"]["validation"]) > 0.6);
    assert!(grouped["summary"].as_str().unwrap().contains("known `patient_id`"));
    assert_eq!(detail(&grouped["findings"], "split_leakage"), None);

    let shuffled = diagnosis_of(&server, &other["job"]);
    assert!(detail(&shuffled["findings"], "split_leakage").unwrap().contains("`patient_id`"));
    assert!(!shuffled["summary"].as_str().unwrap().contains("carries over"));
    let remedy = &shuffled["remedies"][0];
    assert_eq!(remedy["action"], "split_by_group");
    assert_eq!(resolved(&server, &remedy["job"])["split_id"], resolved(&server, &job)["split_id"]);
}

#[test]
fn a_wandering_target_is_never_a_good_fit_and_its_shuffle_leaks() {
    let server = Server::start();
    let job = default_job(&server.upload(wandering("when,x,y", iso)));
    let timed = diagnosis_of(&server, &job);
    assert!(["data_limited", "overfit"].contains(&timed["verdict"].as_str().unwrap()), "{timed}");
    assert!(timed["summary"].as_str().unwrap().contains("later ones by `when`"));
    let mut remedies = timed["remedies"].as_array().unwrap().iter();
    let refit = server.train(&remedies.find(|one| one["action"] == "refit").unwrap()["job"]);
    assert_eq!(refit["result"]["rows"]["train"], 1200);

    let shuffled = diagnosis_of(&server, &with(job, json!({"split": {"by": "rows"}})));
    assert!(detail(&shuffled["findings"], "split_leakage").unwrap().contains("`when`"));
}

#[test]
fn a_date_alone_teaches_the_calendar_and_later_rows_get_the_latest_level() {
    let server = Server::start();
    // Days since 2021-01-04, a Monday. Weekends add 10, and from day 800 on all days add 20.
    let day = |number: usize| {
        let start = jiff::civil::date(2021, 1, 4);
        start.checked_add(jiff::Span::new().days(number as i64)).unwrap().to_string()
    };
    let demand = |number: usize| {
        f64::from(100 + 10 * u8::from(number % 7 >= 5) + 20 * u8::from(number >= 800))
    };
    let table = csv("day,y", 1100, |row, draws| {
        format!("{},{:.2}", day(row), demand(row) + draws.normal())
    });
    let dataset = server.upload(table);
    for split in [json!({}), json!({"time": "day"})] {
        let job = server.train(&with(default_job(&dataset), json!({"split": split})));
        assert_eq!(job["spec"]["split"]["time"], "day");
        let days = [350, 355, 1106, 1111];
        let rows = days.iter().fold("day\n".to_owned(), |text, &number| text + &day(number) + "\n");
        let predicted = numbers(&server.predict(&job, rows).ok()["predictions"]);
        days.iter().zip(predicted).for_each(|(&day, found)| assert_near(found, demand(day), 4.0));
    }
}

#[test]
fn copies_stay_on_one_side_so_random_labels_score_as_chance() {
    let server = Server::start();
    let table = csv("row_id,a,b,c,d,e,f,g,h,y", 1500, |row, _| {
        let cells: String =
            (0..8).map(|which| format!("{:.4},", trait_of(row * 7 % 300, which))).collect();
        format!("{row},{cells}{}", class(trait_of(row * 7 % 300, 8) > 0.0))
    });
    let job = default_job(&server.upload(table));
    let [together, shuffled] =
        ["auto", "rows"].map(|by| server.train(&with(job.clone(), json!({"split": {"by": by}}))));
    assert_eq!(together["spec"]["split"]["by"], "copies");
    assert_eq!(
        together["result"]["rows"],
        json!({"train": 1050, "validation": 300, "train_dev": 0})
    );
    let accuracy = |job: &Value| number(&job["result"]["validation"]["accuracy"]);
    assert!(accuracy(&together) < 0.7 && accuracy(&shuffled) > 0.9);
    let test = server.post(&path(&together, "/evaluate"), &json!({})).ok();
    assert!(test["rows"] == 150 && number(&test["accuracy"]) < 0.75);
}

#[test]
fn a_column_of_only_train_and_test_still_gives_validation_rows() {
    let server = Server::start();
    let table = csv("x,set,y", 200, |row, draws| {
        format!(
            "{},{},{}",
            draws.normal(),
            if row < 150 { "train" } else { "test" },
            draws.normal()
        )
    });
    let job = server.train(&plain_job(&server.upload(table), json!({})));
    assert_eq!(job["result"]["rows"], json!({"train": 120, "validation": 30, "train_dev": 0}));
    assert_eq!(server.post(&path(&job, "/evaluate"), &json!({})).ok()["rows"], 50);
}

#[test]
fn a_few_groups_always_leave_validation_rows_and_are_cross_validated() {
    let server = Server::start();
    let table = csv("subject,x,y", 3200, |row, draws| {
        let x = draws.normal();
        format!("{},{x:.4},{:.4}", row / 400, x + trait_of(row / 400, 0))
    });
    let dataset = server.upload(table);
    for seed in 0..12 {
        let job = resolved(&server, &plain_job(&dataset, json!({"split": {"seed": seed}})));
        assert_eq!(job["spec"]["split"]["group"], "subject");
    }
    let diagnosis = diagnosis_of(&server, &plain_job(&dataset, json!({})));
    assert!(number(&diagnosis["cross_validation"]["rows"]) >= 2000.0, "{diagnosis}");
}

#[test]
fn a_time_that_cannot_order_the_rows_is_refused() {
    let server = Server::start();
    let dataset = server.upload(patients("patient_id,height,pulse,y"));
    let cases = [
        (json!([]), "out_of_range"),
        (json!(7), "invalid_value"),
        (json!(["patient_id", "puls"]), "unknown_column"),
        (json!(["height", "pulse"]), "invalid_split"),
    ];
    for (time, code) in cases {
        let job = plain_job(&dataset, json!({"split": {"time": time}}));
        assert_eq!(server.post("/v1/jobs", &job).problem(422, code)["field"], "split.time");
    }
}
