//! Logs that something which is retried has begun to fail, and that it works again, but not each try.

use parking_lot::Mutex;

pub struct Outage {
    activity: &'static str,
    cause: Mutex<Option<String>>,
}

impl Outage {
    pub fn new(activity: &'static str) -> Self {
        Self { activity, cause: Mutex::default() }
    }

    pub fn begin(&self, cause: &str) {
        if self.cause.lock().replace(cause.to_owned()).as_deref() != Some(cause) {
            tracing::warn!(cause, "{} fails; trying again", self.activity);
        }
    }

    pub fn end(&self) {
        if self.cause.lock().take().is_some() {
            tracing::info!("{} works again", self.activity);
        }
    }

    pub fn note<T>(&self, result: anyhow::Result<T>) -> Option<T> {
        match &result {
            Ok(_) => self.end(),
            Err(error) => self.begin(&format!("{error:#}")),
        }
        result.ok()
    }
}
