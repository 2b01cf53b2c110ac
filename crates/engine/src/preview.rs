//! A picture of what a job's augmentation does to its training images.

use fitwell_dataset::png;

use crate::base::error::Error;
use crate::base::random::{Key, Purpose};
use crate::data::prepared::prepare;
use crate::data::sources::Sources;
use crate::features::augment::Mixup;
use crate::spec::Spec;

/// The grey lines between the images.
const GAP: usize = 2;
const GAP_BYTE: u8 = 128;

/// A PNG file with a row for each of up to `images` training images: the image, then `draws` draws.
pub fn augmented_sheet(
    spec: &Spec,
    sources: &Sources,
    images: usize,
    draws: usize,
) -> Result<Vec<u8>, Error> {
    if spec.features.image_shape.is_none() {
        return Err(Error::new("no_images", "this job learns from a table, not from images"));
    }
    let data = prepare(spec, sources)?;
    let input = data.encoder.layout.image.as_ref().expect("the job has an image shape");
    let ([height, width, channels], key) = (input.shape, Key::new(spec.seed, Purpose::Step));
    let rows = data.train.sample(images, Key::new(spec.split.seed, Purpose::TrainSample)).rows;
    let shown_channels = if channels < 3 { 1 } else { 3 };
    let shape =
        [rows.len() * (height + GAP) - GAP, (draws + 1) * (width + GAP) - GAP, shown_channels];
    let mut sheet = vec![GAP_BYTE; shape.iter().product()];
    let (mut pixels, mut other) = (vec![0.0; input.bytes()], vec![0.0; input.bytes()]);
    for (line, &row) in rows.iter().enumerate() {
        for draw in 0..=draws {
            let (bytes, key) = (data.encoded.bytes_of(row), key.with(line).with(draw));
            if draw == 0 {
                input.scale(bytes, &mut pixels);
            } else {
                input.draw(bytes, &spec.augmentation, key.with(0), &mut pixels);
            }
            if draw > 0 && spec.augmentation.mixup > 0.0 {
                let partner = rows[(line + draw) % rows.len()];
                input.draw(
                    data.encoded.bytes_of(partner),
                    &spec.augmentation,
                    key.with(1),
                    &mut other,
                );
                Mixup::draw(partner, spec.augmentation.mixup, &mut key.generator())
                    .blend(&mut pixels, &other);
            }
            let bytes: Vec<u8> = input.unscale(&pixels).collect();
            for (place, pixel) in bytes.chunks_exact(channels).enumerate() {
                let (y, x) =
                    (line * (height + GAP) + place / width, draw * (width + GAP) + place % width);
                sheet[(y * shape[1] + x) * shown_channels..][..shown_channels]
                    .copy_from_slice(&pixel[..shown_channels]);
            }
        }
    }
    Ok(png(shape, &sheet))
}
