//! Which loss a model has, and so how many outputs.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Loss {
    Regression,
    Binary,
    Multiclass(usize),
}

impl Loss {
    pub fn outputs(self) -> usize {
        if let Self::Multiclass(classes) = self { classes } else { 1 }
    }
}

/// Evaluates `$body` with `$name` as the `LossFn` of `$loss`, so that the choice is made outside any loop.
macro_rules! with_loss {
    ($loss:expr, $name:ident => $body:expr) => {{
        #[allow(unused_imports)]
        use $crate::loss::traits::LossFn as _;
        match $loss {
            $crate::loss::kind::Loss::Regression => {
                type $name = $crate::loss::squared_error::SquaredError;
                $body
            }
            $crate::loss::kind::Loss::Binary => {
                type $name = $crate::loss::logistic::Logistic;
                $body
            }
            $crate::loss::kind::Loss::Multiclass(_) => {
                type $name = $crate::loss::softmax::Softmax;
                $body
            }
        }
    }};
}
pub(crate) use with_loss;
