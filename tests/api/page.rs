//! How the page's files are served. `tests/page` drives the page itself, in a browser.

use crate::harness::*;

#[test]
fn the_page_needs_no_token_forbids_other_sources_and_is_cached_until_it_changes() {
    let server = Server::with(&["--token", "secret"]);
    let page = server.get("/");
    assert_eq!((page.status, page.header("content-type")), (200, "text/html; charset=utf-8"));
    let policy = page.header("content-security-policy");
    assert!(policy.starts_with("default-src 'none'"), "{policy}");
    assert!(!policy.contains("unsafe") && !policy.contains('*') && !policy.contains("http"));

    let again = |path| server.send("GET", path, &[("if-none-match", page.header("etag"))], "");
    assert_eq!((again("/").status, again("/page/main.js").status), (304, 200));
    assert!(server.get("/page/vendor/uplot/LICENSE").text.contains("MIT"));
    for path in ["/page/nothing.js", "/page/vendor", "/page/../main.rs"] {
        server.get(path).problem(404, "unknown_route");
    }
}
