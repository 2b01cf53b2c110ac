//! What all routes share: idempotency, the OpenAPI description, logs and metrics.

use crate::harness::*;

const KEY: [(&str, &str); 1] = [("idempotency-key", "first try")];

#[test]
fn a_repeated_post_makes_one_resource_even_at_once_or_after_a_restart() {
    let mut server = Server::start();
    let at_once = |server: &Server, route: &str, body: &str, status| {
        let post = || server.send("POST", route, &KEY, body).expect(status);
        let made =
            std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(post)).map(|t| t.join()));
        let ids = made.map(|resource| id(&resource.unwrap()).to_owned());
        assert_eq!(pluck(&server.all(route), "id"), json!([ids[0]]));
        assert!(ids.iter().all(|id| *id == ids[0]));
        ids[0].clone()
    };
    for _ in 0..2 {
        let dataset = at_once(&server, "/v1/datasets", PENGUINS, 201);
        at_once(&server, "/v1/jobs", &quick_job(&dataset).to_string(), 202);
        assert_eq!(server.n_files(), 1);
        server.restart();
    }
}

#[test]
fn a_key_is_refused_for_a_different_request() {
    let server = Server::start();
    let dataset = server.send("POST", "/v1/datasets", &KEY, PENGUINS).expect(201);
    for (route, body) in [("/v1/datasets", "a,b\n1,2\n"), ("/v1/datasets?header=false", PENGUINS)] {
        server.send("POST", route, &KEY, body).problem(422, "idempotency_key_reused");
    }

    let post = |body: &Value| server.send("POST", "/v1/jobs", &KEY, format!("\u{feff}{body:#}"));
    let mut body = quick_job(id(&dataset));
    let job = post(&body).expect(202);
    body.sort_all_objects();
    assert_eq!(
        post(&body).header("location"),
        path(&job, ""),
        "the order of fields is no difference"
    );
    post(&with(body, json!({"seed": 1}))).problem(422, "idempotency_key_reused");
}

#[test]
fn the_description_is_whole_and_its_page_is_served_from_here() {
    let server = Server::start();
    let answer = server.get("/openapi.json");
    let description = answer.ok();

    assert_eq!(description["info"]["title"], "fitwell");
    for reference in answer.text.split("\"$ref\":\"#").skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(description.pointer(pointer).is_some(), "{pointer} is not defined");
    }
    let request = &description["components"]["schemas"]["JobRequest"];
    assert_eq!(request["required"], json!(["dataset"]));
    let spec = server.submit(&quick_job(&server.upload(PENGUINS)))["spec"].take();
    for setting in spec.as_object().unwrap().keys() {
        assert!(request["properties"].get(setting).is_some(), "{setting} is not described");
    }

    let page = server.get("/docs");
    assert!(page.status == 200 && !page.text.contains("://"), "{}", page.text);
    let script = server.get("/docs/swagger-initializer.js").text;
    assert!(
        script.contains("/openapi.json") && script.contains("\"validatorUrl\": \"none\""),
        "{script}"
    );
}

#[test]
fn each_request_is_logged_as_json_under_its_id() {
    let mut server = Server::start();
    let made_id = server.get("/v1/jobs").header("x-request-id").to_owned();
    let answer = server.send("GET", "/v1/nothing", &[("x-request-id", "from the client")], "");
    assert_eq!(answer.header("x-request-id"), "from the client");
    server.terminate();

    let log = server.log();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let line = |id: &str| lines.iter().find(|line| line["span"]["request_id"] == id).unwrap();
    assert_eq!(
        (&line(&made_id)["path"], &line(&made_id)["status"]),
        (&json!("/v1/jobs"), &json!(200))
    );
    assert_eq!(line("from the client")["code"], "unknown_route");
}

#[test]
fn prometheus_sees_the_queue_the_outcomes_and_the_routes() {
    let server = Server::with(&["--workers", "1"]);
    let dataset = server.upload(PENGUINS);
    let figure = |name: &str| {
        let text = server.get("/metrics").text;
        let value = text.lines().find_map(|line| line.strip_prefix(&format!("fitwell_{name} ")));
        value.unwrap_or_else(|| panic!("no {name} in {text}")).parse::<f64>().unwrap()
    };

    let all_rows = json!({"split": {"validation": 0, "test": 0}});
    server.train(&with(quick_job(&dataset), all_rows));
    eventually(|| (figure("jobs_finished_total{outcome=\"succeeded\"}") == 1.0).then_some(()));
    assert_eq!(figure("trained_rows_total"), 344.0 * 5.0);
    assert!(figure("rows_per_second") > 0.0);

    server.wait_for_epoch(&server.submit(&endless_job(&dataset)), 1);
    server.submit(&quick_job(&dataset));
    assert_eq!([figure("queue_depth"), figure("jobs{status=\"running\"}")], [1.0, 1.0]);
    let posts = "{method=\"POST\",route=\"/v1/jobs\",status=\"202\"}";
    assert_eq!(figure(&format!("http_request_duration_seconds_count{posts}")), 3.0);
}
