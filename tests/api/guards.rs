//! The token, other sites' pages, and slow clients.

use std::os::unix::fs::PermissionsExt;

use crate::harness::*;

const TOKEN: &str = "open-sesame";
const BEARER: (&str, &str) = ("authorization", "Bearer open-sesame");
const OTHER_SITE: (&str, &str) = ("origin", "https://other.example");

#[test]
fn a_token_guards_all_of_v1_and_stays_out_of_the_log() {
    let mut server = Server::with(&["--token", TOKEN]);
    for route in ["/v1/jobs", "/v1/nothing", &format!("/v1/jobs?access_token={TOKEN}")] {
        for wrong in
            ["", "Bearer ", "Bearer open", "Bearer open-sesame2", "Basic open-sesame", TOKEN]
        {
            let answer = server.send("GET", route, &[("authorization", wrong)], "");
            answer.problem(401, "unauthorized");
            assert_eq!(answer.header("www-authenticate"), "Bearer");
        }
    }
    server.send("POST", "/v1/datasets", &[], long_table(100_000)).problem(401, "unauthorized");
    server.send("GET", "/v1/jobs", &[BEARER, ("host", "trainer.example")], "").ok();
    for route in ["/healthz", "/readyz", "/metrics", "/openapi.json", "/docs"] {
        assert_eq!(server.get(route).status, 200, "{route}");
    }

    server.terminate();
    assert!(server.log().contains("unauthorized") && !server.log().contains(TOKEN));
    assert_eq!(server.n_files(), 0);
}

#[test]
fn beyond_loopback_a_token_is_made_once_and_kept_private() {
    let mut server = Server::with(&["--bind", "0.0.0.0:0", "--token", ""]);
    let shown = fitwell(&server.data_dir()).arg("token").output().unwrap().stdout;
    let token = String::from_utf8(shown).unwrap().trim().to_owned();

    assert!(token.len() >= 32 && server.greeting.contains(&token), "{}", server.greeting);
    for file in ["token", "fitwell.lock", "fitwell.db", "fitwell.db-wal"] {
        let mode = server.data_dir().join(file).metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600);
    }
    server.restart();
    assert!(!server.greeting.contains(&token));
    server.get("/v1/jobs").problem(401, "unauthorized");
    server.send("GET", "/v1/jobs", &[("authorization", &format!("Bearer {token}"))], "").ok();
}

#[test]
fn without_a_token_only_loopback_names_and_its_own_pages_are_answered() {
    let server = Server::start();
    let get = |header| server.send("GET", "/v1/jobs", &[header], "");
    for host in ["localhost", "LOCALHOST:8080", "127.0.0.2:1", "[::1]:8080"] {
        get(("host", host)).ok();
    }
    for host in
        ["other.example", "localhost.other.example", "127.0.0.1.other.example:80", "0.0.0.0"]
    {
        get(("host", host)).problem(403, "foreign_host");
    }

    let post = |header| server.send("POST", "/v1/datasets", &[header], PENGUINS);
    for origin in ["https://other.example", "null", "http://127.0.0.1:1"] {
        get(("origin", origin)).problem(403, "foreign_origin");
        post(("origin", origin)).problem(403, "foreign_origin");
    }
    post(("sec-fetch-site", "cross-site")).problem(403, "foreign_origin");
    assert_eq!(server.n_files(), 0);
    let own_page = format!("http://{}", server.address);
    post(("origin", &own_page)).expect(201);
}

#[test]
fn another_site_may_not_write_even_with_the_token_unless_it_is_allowed() {
    let post =
        |server: &Server| server.send("POST", "/v1/datasets", &[BEARER, OTHER_SITE], PENGUINS);
    let preflight = |server: &Server| {
        let answer = server.send(
            "OPTIONS",
            "/v1/jobs",
            &[OTHER_SITE, ("access-control-request-method", "POST")],
            "",
        );
        answer.header("access-control-allow-origin").to_owned()
    };

    for allowed in [&[][..], &["--allow-origin", "https://friend.example"]] {
        let server = Server::with(&[&["--token", TOKEN], allowed].concat());
        let refusal = post(&server);
        refusal.problem(403, "foreign_origin");
        assert_eq!(refusal.header("connection"), "close");
        assert_eq!(preflight(&server), "");
    }
    let server = Server::with(&["--token", TOKEN, "--allow-origin", "https://Other.example/"]);
    assert_eq!(preflight(&server), OTHER_SITE.1);
    let answer = post(&server);
    assert_eq!((answer.status, answer.header("access-control-allow-origin")), (201, OTHER_SITE.1));
}

#[test]
fn a_client_that_stalls_is_dropped_but_one_that_waits_is_not() {
    let server = Server::with(&["--client-timeout", "1", "--workers", "0"]);
    let job = server.submit(&quick_job(&server.upload(PENGUINS)));
    let stall = |route| {
        server.send_raw(&format!(
            "POST {route} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{{"
        ))
    };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            assert!(!server.send_raw("GET /v1/jobs HTTP/1.1\r\nHost: loc").contains("200"))
        });
        scope.spawn(|| assert!(stall("/v1/jobs").contains("request_timeout")));
        scope.spawn(|| assert!(stall("/v1/datasets").contains("request_timeout")));
        server.get(&path(&job, "?wait=1.5")).ok();
    });
}
