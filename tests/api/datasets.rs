//! Uploading, reading and deleting datasets.

use std::io::Write;

use crate::harness::*;

pub const FORM: (&str, &str) = ("content-type", "multipart/form-data; boundary=cut");

/// A multipart form of `(part's name, content)`.
pub fn form(parts: &[(&str, &str)]) -> String {
    let part = |(name, content): &(&str, &str)| {
        let disposition = format!("form-data; name=\"{name}\"; filename=\"../../birds.csv\"");
        format!("--cut\r\nContent-Disposition: {disposition}\r\n\r\n{content}\r\n")
    };
    parts.iter().map(part).chain(["--cut--\r\n".to_owned()]).collect()
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn an_upload_is_profiled_and_can_be_read_at_its_location() {
    let server = Server::start();
    let answer = server.send("POST", "/v1/datasets?name=penguins.csv", &[], PENGUINS);
    let dataset = answer.expect(201);

    assert_eq!(server.get(answer.header("location")).ok(), dataset);
    assert_eq!(dataset["name"], "penguins.csv");
    assert_eq!((&dataset["kind"], &dataset["rows"]), (&json!("table"), &json!(344)));
    assert_eq!(id(&dataset).parse::<uuid::Uuid>().unwrap().get_version_num(), 7);
    let (species, mass) = (&dataset["columns"][0], &dataset["columns"][5]);
    assert_eq!(
        *species,
        json!({"name": "species", "type": "category", "missing": 0, "distinct": 3})
    );
    assert_eq!((&mass["name"], &mass["missing"]), (&json!("body_mass_g"), &json!(2)));
    // pandas gives 4201.754386.
    assert!((mass["mean"].as_f64().unwrap() - 4201.754386).abs() < 1e-5);
}

#[test]
fn raw_gzipped_and_multipart_bodies_give_the_same_dataset() {
    let server = Server::start();
    // The second is large enough to go through a file.
    for table in [PENGUINS.to_owned(), long_table(100_000)] {
        let upload = |headers: &[_], body: &[u8]| {
            server.send("POST", "/v1/datasets", headers, body).expect(201)
        };
        let raw =
            upload(&[("content-type", "application/x-www-form-urlencoded")], table.as_bytes());
        let multipart = upload(&[FORM], form(&[("file", &table)]).as_bytes());
        assert_eq!(multipart["name"], "../../birds.csv");
        for other in [multipart, upload(&[], &gzip(&table))] {
            assert_eq!((&other["rows"], &other["columns"]), (&raw["rows"], &raw["columns"]));
        }
    }
    assert_eq!(server.n_files(), 6, "a table each, and no spooled body");
    assert!(!server.scratch("birds.csv").exists(), "a name is never a path");
}

#[test]
fn rows_come_in_file_order_as_they_were_understood() {
    let server = Server::start();
    let dataset = server.upload(PENGUINS);
    let rows = server.all(&format!("/v1/datasets/{dataset}/rows?limit=43"));

    let species: Value = PENGUINS.lines().skip(1).filter_map(|row| row.split(',').next()).collect();
    assert_eq!(pluck(&rows, "species"), species);
    assert_eq!((&rows[0]["bill_length_mm"], &rows[3]["sex"]), (&json!(39.1), &Value::Null));
    let past_the_end = server.get(&format!("/v1/datasets/{dataset}/rows?after={}", u64::MAX));
    assert_eq!(past_the_end.ok(), json!({"items": [], "next": null}));
}

#[test]
fn reading_options_override_what_is_detected() {
    let server = Server::start();
    let dataset = server.send("POST", "/v1/datasets?header=false", &[], PENGUINS).expect(201);
    assert_eq!(dataset["rows"], 345);
}

#[test]
fn datasets_are_listed_newest_first_and_a_cursor_outlives_its_item() {
    let server = Server::start();
    let mut ids: Vec<_> = (0..5).map(|_| server.upload(PENGUINS)).collect();
    ids.reverse();
    assert_eq!(pluck(&server.all("/v1/datasets?limit=2"), "id"), json!(ids));
    assert_eq!(server.get("/v1/datasets?limit=5").ok()["next"], Value::Null);

    let cursor = server.get("/v1/datasets?limit=2").ok()["next"].as_str().unwrap().to_owned();
    server.delete(&format!("/v1/datasets/{}", ids[1])).expect(204);
    let rest = server.get(&format!("/v1/datasets?after={cursor}")).ok();
    assert_eq!(pluck(&rest["items"], "id"), json!(ids[2..]));
}

#[test]
fn a_dataset_stays_while_an_unfinished_job_needs_it() {
    let server = Server::with(&["--workers", "0"]);
    let (main, test) = (server.upload(PENGUINS), server.upload(PENGUINS));
    let job = server.submit(&with(quick_job(&main), json!({"split": {"test_dataset": test}})));
    let paths = [main, test].map(|dataset| format!("/v1/datasets/{dataset}"));
    for path in &paths {
        server.delete(path).problem(409, "dataset_in_use");
    }

    server.post(&path(&job, "/cancel"), &json!({})).ok();
    for path in &paths {
        server.delete(path).expect(204);
        server.get(path).problem(404, "not_found");
        server.get(&format!("{path}/rows")).problem(404, "not_found");
    }
    assert_eq!(server.n_files(), 0);
}

#[test]
fn files_past_a_limit_are_refused_and_leave_nothing() {
    let limits = ["--max-upload", "2MiB", "--max-decompressed", "1MiB", "--max-columns", "7"];
    let server = Server::with(&limits);
    let refuse = |body: &[u8]| server.send("POST", "/v1/datasets", &[], body).refusal(413);

    let long = long_table(80_000);
    assert_eq!(refuse(long.as_bytes())["code"], "upload_too_large");
    assert_ne!(refuse(&gzip(&long))["code"], "upload_too_large");
    refuse(PENGUINS.as_bytes());
    // With no length given beforehand, it is refused once too much has come.
    let head = "POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nConnection: close";
    let chunked = format!(
        "{head}\r\nTransfer-Encoding: chunked\r\n\r\n{:x}\r\n{long}\r\n0\r\n\r\n",
        long.len()
    );
    assert!(server.send_raw(&chunked).contains("upload_too_large"));
    assert_eq!((server.n_files(), server.all("/v1/datasets")), (0, json!([])));
}

#[test]
fn a_small_file_that_unpacks_to_a_large_table_is_read_only_if_the_budget_has_room() {
    let file = gzip(&format!("a,b,c,d\n{}", "1,2,3,4\n5,6,7,8\n".repeat(1_000_000)));
    let upload =
        |memory| Server::with(&["--memory", memory]).send("POST", "/v1/datasets", &[], &file);
    assert_eq!(upload("1GiB").expect(201)["rows"], 2_000_000);
    upload("48MiB").problem(413, "table_too_large");
}

#[test]
fn an_upload_that_breaks_off_is_not_taken_for_a_shorter_file() {
    let server = Server::start();
    let table = long_table(80_000);
    let mut stream = std::net::TcpStream::connect(&server.address).unwrap();
    let head = "POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9000000";
    write!(stream, "{head}\r\n\r\n{table}").unwrap();
    eventually(|| (server.n_files() == 1).then_some(()));
    drop(stream);

    eventually(|| server.log().contains("incomplete_body").then_some(()));
    assert_eq!((server.n_files(), server.all("/v1/datasets")), (0, json!([])));
}
