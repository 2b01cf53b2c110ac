//! Where each kind of value lies in an encoded row.

use serde::{Deserialize, Serialize};

use super::augment::ImageInput;
use crate::kernel::RowMatrix;

/// What an encoded row holds, in order: dense values, positions along bins, the entity, then
/// level numbers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RowLayout {
    pub dense: usize,
    /// The leading dense values that are measurements rather than flags. Noise is added to these.
    pub continuous: usize,
    /// The bins of each embedded number, at most 255.
    pub bins: Vec<usize>,
    /// 1 if a row holds its entity's number, which the network does not read.
    #[serde(default)]
    pub entities: usize,
    /// Looked-up category columns. Each holds a level number, or a negative number for none.
    pub lookups: usize,
    /// The levels of all of those together.
    pub levels: usize,
    /// If so, a row holds only the bytes of an image.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<ImageInput>,
}

impl RowLayout {
    /// For images whose scaling is yet to be learned.
    pub fn of_images(shape: [usize; 3]) -> Self {
        Self { image: Some(ImageInput { shape, ..ImageInput::default() }), ..Self::default() }
    }

    pub fn width(&self) -> usize {
        let image_words = self.image.as_ref().map_or(0, |image| RowMatrix::width_of(image.bytes()));
        self.dense + self.bins.len() + self.entities + self.lookups + image_words
    }
}
