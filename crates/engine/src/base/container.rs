//! How models, records and probes are stored: a safetensors file of plain f32 arrays, with the rest
//! as JSON in one more.

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::Error;

/// Not in the file's header, whose size is limited and a model's categories are not.
const DESCRIPTION: &str = "description.json";

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    content: T,
}

pub struct Writer(Vec<(String, Dtype, Vec<usize>, Vec<u8>)>);

impl Writer {
    pub fn new(version: u32, content: &impl Serialize) -> Self {
        let json = serde_json::to_vec(&Versioned { version, content });
        let json = json.expect("a description is plain data");
        Self(vec![(DESCRIPTION.to_owned(), Dtype::U8, vec![json.len()], json)])
    }

    pub fn add<'a>(
        &mut self,
        name: &str,
        shape: &[usize],
        values: impl IntoIterator<Item = &'a f32>,
    ) {
        let bytes = values.into_iter().flat_map(|value| value.to_le_bytes()).collect();
        self.0.push((name.to_owned(), Dtype::F32, shape.to_vec(), bytes));
    }

    pub fn finish(&self) -> Vec<u8> {
        let tensors = self.0.iter().map(|(name, kind, shape, bytes)| {
            let view = TensorView::new(*kind, shape.clone(), bytes);
            (name, view.expect("the bytes have the array's shape"))
        });
        safetensors::serialize(tensors, None).expect("the views are consistent")
    }
}

pub struct Reader<'a>(SafeTensors<'a>);

impl<'a> Reader<'a> {
    /// Opens `what` if its version is at most `newest`, and gives its description too.
    pub fn open<T: DeserializeOwned>(
        bytes: &'a [u8],
        what: &str,
        newest: u32,
    ) -> Result<(Self, T), Error> {
        let stored = SafeTensors::deserialize(bytes).map_err(Error::storage)?;
        let json = stored.tensor(DESCRIPTION).map_err(Error::storage)?.data();
        let Versioned::<&RawValue> { version, content } =
            serde_json::from_slice(json).map_err(Error::storage)?;
        if version > newest {
            return Err(Error::storage(format!(
                "the {what} has format {version}, from a newer release"
            )));
        }
        let description = serde_json::from_str(content.get()).map_err(Error::storage)?;
        Ok((Self(stored), description))
    }

    /// The shape and the values.
    pub fn array(&self, name: &str) -> Result<(Vec<usize>, Vec<f32>), Error> {
        let tensor = self.0.tensor(name).map_err(Error::storage)?;
        let values = tensor.data().as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes));
        Ok((tensor.shape().to_vec(), values.collect()))
    }
}
