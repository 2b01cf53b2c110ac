//! An image set, or a table of pixel columns, as rows of bytes.

use fitwell_dataset::{PixelFormat, Reading, Span, Table};
use serde::{Deserialize, Serialize};

use super::augment::ImageInput;
use super::columns::{find_features, numbers};
use crate::Warning;
use crate::base::error::Error;
use crate::kernel::RowMatrix;
use crate::onnx::graph::{Graph, Value};
use crate::onnx::proto::DataType;
use crate::spec::{Scaling, Spec};

/// The scaling is learned from about this many bytes of the training images.
const SAMPLE_BYTES: usize = 8 << 20;
/// Pixel columns are written this many at a time, to fill a cache line of each encoded row.
const COLUMNS_PER_PASS: usize = 64;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ImageEncoder {
    /// The column of images, or a column for each pixel and channel.
    pub readings: Vec<Reading>,
    pub format: PixelFormat,
    /// The digest of the table that `format` was fitted to.
    source: String,
}

impl ImageEncoder {
    /// A table's pixels get the range that they have in `rows`.
    pub fn fit(
        shape: [usize; 3],
        table: &Table,
        selected: Vec<(usize, Reading)>,
        rows: &[u32],
    ) -> Result<Self, Error> {
        let (columns, readings): (Vec<_>, Vec<_>) = selected.into_iter().unzip();
        let source = table.digest()?;
        if let Some(own) = table.pixel_format() {
            return Ok(Self { readings, source, format: PixelFormat { shape, ..own } });
        }
        let mut span = Span::EMPTY;
        for column in columns {
            let values = table.numbers(column)?;
            rows.iter().for_each(|&row| span.add(values[row as usize] as f32));
        }
        Ok(Self { readings, source, format: PixelFormat { shape, range: span.range() } })
    }

    /// Writes `rows` of `table` to `encoded`, from its `first_row` on.
    pub fn encode(
        &self,
        table: &Table,
        rows: &[u32],
        encoded: &mut RowMatrix,
        first_row: usize,
    ) -> Result<Vec<Warning>, Error> {
        let (mut warnings, bytes) = (Vec::new(), self.format.bytes());
        if let Some(own) = table.pixel_format().filter(|_| matches!(self.format.shape[2], 1 | 3)) {
            if own.has_usual_range() != self.format.has_usual_range() {
                warnings.push(self.rescaled(own.range));
            }
            for (to, &row) in (first_row..).zip(rows) {
                table.copy_image(
                    row as usize,
                    &self.format,
                    &mut encoded.bytes_of_mut(to)[..bytes],
                )?;
            }
            return Ok(warnings);
        }
        let columns = find_features(table, "rows", self.readings.iter())?;
        let mut write = |format: PixelFormat| {
            let (mut span, mut warnings) = (Span::EMPTY, Vec::new());
            for (pass, columns) in columns.chunks(COLUMNS_PER_PASS).enumerate() {
                let mut pixels = Vec::new();
                for (&column, reading) in
                    columns.iter().zip(&self.readings[pass * COLUMNS_PER_PASS..])
                {
                    let values = numbers(table, column, reading, "rows", &mut warnings)?;
                    let values = || rows.iter().map(|&row| values[row as usize] as f32);
                    values().for_each(|value| span.add(value));
                    pixels.push(values().map(|value| format.byte_of(value)).collect::<Vec<u8>>());
                }
                for row in 0..rows.len() {
                    let cells =
                        &mut encoded.bytes_of_mut(first_row + row)[pass * COLUMNS_PER_PASS..];
                    cells.iter_mut().zip(&pixels).for_each(|(byte, column)| *byte = column[row]);
                }
            }
            Ok::<_, Error>((span, warnings))
        };
        let (span, warnings) = write(self.format)?;
        // A split of the training file is in its range, whatever the odd pixel says.
        if span.suits(self.format.range) || table.digest()? == self.source {
            return Ok(warnings);
        }
        let own = PixelFormat { range: span.range(), ..self.format };
        if span.is_plainly_usual() && self.format.has_usual_range() {
            let (_, mut warnings) = write(own)?;
            warnings.push(self.rescaled(own.range));
            return Ok(warnings);
        }
        let detail = self.other_range(own.range) + "; scale them as in training";
        Err(Error::at("rows", "other_pixel_range", detail))
    }

    /// `[n, height, width, channels]`, rounded to bytes and scaled as in training.
    pub fn to_onnx<'g>(&self, graph: &'g Graph, input: &ImageInput) -> Value<'g> {
        let (format, raw) = (self.format, graph.input("image", DataType::Float, &input.shape));
        let lowest = graph.scalar(format.range[0]);
        let present = raw.op("IsNaN", []).op("Where", [lowest, raw]);
        let bytes = ((present - lowest) * graph.scalar(format.factor())).op("Round", []);
        let bytes = bytes.op("Clip", [0f32, 255.0].map(|bound| graph.scalar(bound)));
        (bytes - graph.vector(input.centers.iter().copied()))
            * graph.vector(input.factors.iter().copied())
    }

    fn rescaled(&self, range: [f32; 2]) -> Warning {
        let detail = self.other_range(range) + ". Each range was taken for black to white.";
        Warning::new("other_pixel_range", detail)
    }

    fn other_range(&self, [low, high]: [f32; 2]) -> String {
        let [own_low, own_high] = self.format.range;
        format!(
            "The pixels run from {low} to {high}, but those of training from {own_low} to {own_high}"
        )
    }

    /// Each channel's scaling and background, from the first `train_rows` encoded rows.
    pub fn fit_input(&self, spec: &Spec, encoded: &RowMatrix, train_rows: usize) -> ImageInput {
        let (shape @ [height, width, channels], bytes) = (self.format.shape, self.format.bytes());
        let (mut all, mut edge) = (vec![[0usize; 256]; channels], vec![[0usize; 256]; channels]);
        for row in (0..train_rows as u32).step_by((train_rows * bytes).div_ceil(SAMPLE_BYTES)) {
            for (place, pixel) in encoded.bytes_of(row)[..bytes].chunks_exact(channels).enumerate()
            {
                let is_edge = [0, height - 1].contains(&(place / width))
                    || [0, width - 1].contains(&(place % width));
                for (channel, &byte) in pixel.iter().enumerate() {
                    all[channel][usize::from(byte)] += 1;
                    edge[channel][usize::from(byte)] += usize::from(is_edge);
                }
            }
        }
        let scaling = |counts: &[usize; 256]| {
            let total = counts.iter().sum::<usize>() as f64;
            let moment = |power| {
                (0..)
                    .zip(counts)
                    .map(|(byte, &count)| f64::from(byte).powi(power) * count as f64)
                    .sum::<f64>()
                    / total
            };
            let (mean, std_dev) = (moment(1), (moment(2) - moment(1).powi(2)).sqrt());
            match spec.features.scaling {
                Scaling::None => (0.0, 1.0 / 255.0),
                // Bytes have no outliers to be robust against.
                Scaling::Standard | Scaling::Robust => (mean as f32, 1.0 / std_dev.max(0.1) as f32),
            }
        };
        let median = |counts: &[usize; 256]| {
            let (half, mut below) = (counts.iter().sum::<usize>().div_ceil(2), 0);
            counts
                .iter()
                .position(|count| {
                    below += count;
                    below >= half
                })
                .unwrap_or(0) as u8
        };
        let (centers, factors) = all.iter().map(scaling).unzip();
        ImageInput { shape, centers, factors, background: edge.iter().map(median).collect() }
    }
}
