//! A job's settings, their presets, and their checks.

mod check;
mod choices;
mod conv;
mod keys;
mod presets;
mod request;
mod settings;
pub(crate) use check::MAX_EPOCHS;
pub use choices::*;
pub use conv::Conv;
pub use keys::DatasetIds;
pub(crate) use keys::digest;
pub(crate) use presets::{DataShape, gentle_shift};
pub use request::{Request, merge, set_at};
pub use settings::*;
