//! A blocking client that shows every answer as it came.

use std::io::{Read, Write};
use std::net::TcpStream;

use ureq::http::{HeaderMap, Request};

use super::{PATIENCE, Value, eventually, id, path, study_path};

#[derive(Clone)]
pub struct Api {
    /// Such as `127.0.0.1:40000`.
    pub address: String,
    agent: ureq::Agent,
}

pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    pub bytes: Vec<u8>,
}

impl Api {
    pub fn new(address: String) -> Self {
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        Self { address, agent: config.timeout_global(Some(PATIENCE)).build().into() }
    }

    /// It fails only if no whole answer came.
    pub fn try_send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: impl AsRef<[u8]>,
    ) -> Result<Answer, ureq::Error> {
        let mut request =
            Request::builder().method(method).uri(format!("http://{}{path}", self.address));
        for &(name, value) in headers {
            request = request.header(name, value);
        }
        let response = match method {
            "POST" | "PUT" => self.agent.run(request.body(body.as_ref())?)?,
            _ => self.agent.run(request.body(())?)?,
        };
        let (head, body) = response.into_parts();
        let bytes = body.into_with_config().read_to_vec()?;
        let text = String::from_utf8_lossy(&bytes).into_owned();
        Ok(Answer { status: head.status.as_u16(), headers: head.headers, text, bytes })
    }

    #[track_caller]
    pub fn send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: impl AsRef<[u8]>,
    ) -> Answer {
        self.try_send(method, path, headers, body).expect("an answer")
    }

    /// Sends these bytes, and returns all that comes back before the server hangs up.
    pub fn send_raw(&self, request: &str) -> String {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        answer
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Answer {
        self.send("GET", path, &[], "")
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: &Value) -> Answer {
        self.send("POST", path, &[], body.to_string())
    }

    #[track_caller]
    pub fn delete(&self, path: &str) -> Answer {
        self.send("DELETE", path, &[], "")
    }

    /// The new dataset's id.
    #[track_caller]
    pub fn upload(&self, file: impl AsRef<[u8]>) -> String {
        id(&self.send("POST", "/v1/datasets", &[], file).expect(201)).to_owned()
    }

    /// The job as it was accepted.
    #[track_caller]
    pub fn submit(&self, body: &Value) -> Value {
        self.post("/v1/jobs", body).expect(202)
    }

    /// The job once it has ended, in whatever way.
    #[track_caller]
    pub fn wait(&self, job: &Value) -> Value {
        let read = || self.get(&path(job, "?wait=60")).ok();
        eventually(|| Some(read()).filter(|job| !job["finished_at"].is_null()))
    }

    /// The job once it has reported at least this epoch.
    #[track_caller]
    pub fn wait_for_epoch(&self, job: &Value, epoch: u64) -> Value {
        eventually(|| {
            let job = self.get(&path(job, "")).ok();
            let has_reached = job["progress"]["epoch"].as_u64() >= Some(epoch);
            assert!(has_reached || job["finished_at"].is_null(), "it ended too soon: {job}");
            has_reached.then_some(job)
        })
    }

    /// The job once it has succeeded.
    #[track_caller]
    pub fn train(&self, body: &Value) -> Value {
        let job = self.wait(&self.submit(body));
        assert_eq!(job["status"], "succeeded", "{}", job["error"]);
        job
    }

    /// The study as it was accepted.
    #[track_caller]
    pub fn submit_study(&self, body: &Value) -> Value {
        self.post("/v1/studies", body).expect(202)
    }

    /// The study once it has ended, in whatever way.
    #[track_caller]
    pub fn wait_for_study(&self, study: &Value) -> Value {
        let read = || self.get(&study_path(study, "?wait=60")).ok();
        eventually(|| Some(read()).filter(|study| !study["finished_at"].is_null()))
    }

    /// The study once it has succeeded.
    #[track_caller]
    pub fn study(&self, body: &Value) -> Value {
        let study = self.wait_for_study(&self.submit_study(body));
        assert_eq!(study["status"], "succeeded", "{}", study["error"]);
        study
    }

    /// The oldest first.
    #[track_caller]
    pub fn jobs_of(&self, study: &Value) -> Vec<Value> {
        let mut jobs = self.all(&format!("/v1/jobs?sort=created_at&study={}", id(study)));
        std::mem::take(jobs.as_array_mut().expect("a list"))
    }

    /// Every item of a list, page after page.
    #[track_caller]
    pub fn all(&self, path: &str) -> Value {
        let separator = if path.contains('?') { '&' } else { '?' };
        let (mut items, mut page) = (Vec::new(), self.get(path).ok());
        loop {
            items.append(page["items"].as_array_mut().expect("items"));
            let after = match &page["next"] {
                Value::Null => return items.into(),
                Value::String(cursor) => cursor.clone(),
                number => number.to_string(),
            };
            page = self.get(&format!("{path}{separator}after={after}")).ok();
        }
    }

    #[track_caller]
    pub fn predict(&self, job: &Value, file: impl AsRef<[u8]>) -> Answer {
        self.send("POST", &path(job, "/predict"), &[], file)
    }
}

impl Answer {
    /// The body, after checking the status. An empty one is `null`.
    #[track_caller]
    pub fn expect(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        if self.text.is_empty() {
            Value::Null
        } else {
            serde_json::from_str(&self.text).expect("JSON")
        }
    }

    #[track_caller]
    pub fn ok(&self) -> Value {
        self.expect(200)
    }

    /// The problem, after checking that it is a whole one with this status and code.
    #[track_caller]
    pub fn problem(&self, status: u16, code: &str) -> Value {
        let problem = self.refusal(status);
        assert_eq!(problem["code"], code, "{problem}");
        problem
    }

    /// Like [`Answer::problem`], with any code.
    #[track_caller]
    pub fn refusal(&self, status: u16) -> Value {
        let problem = self.expect(status);
        assert_eq!(self.header("content-type"), "application/problem+json");
        assert_eq!(problem["status"], status);
        for field in ["type", "title", "code", "detail"] {
            assert!(problem[field].as_str().is_some_and(|text| !text.is_empty()), "{problem}");
        }
        problem
    }

    /// Empty if there is none.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}
