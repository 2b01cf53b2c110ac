//! Data augmentation: from an image's bytes to standardised pixels `[row][column][channel]`, with a random
//! flip, shift, rotation, erasing and noise; and mixup, for images and tables alike.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use rand::RngExt;
use rand_distr::Beta;
use rand_pcg::Pcg64Mcg;
use serde::{Deserialize, Serialize};

use crate::base::random::Key;
use crate::kernel::math::Draws;
use crate::kernel::{LANES, Lanes};
use crate::spec::Augmentation;

/// Each side of an erased rectangle is between these shares of the image's.
const ERASED_SIDE: (f64, f64) = (0.15, 0.5);

/// A pixel is (byte − center) · factor, with those of its channel.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ImageInput {
    /// Height, width and channels.
    pub shape: [usize; 3],
    pub centers: Vec<f32>,
    pub factors: Vec<f32>,
    /// The usual bytes at the edge. They fill what a shift or a rotation uncovers.
    pub background: Vec<u8>,
}

/// Mixup (Zhang et al., 2018): another row to blend into this one.
#[derive(Clone, Copy, Default)]
pub struct Mixup {
    pub row: u32,
    pub share: f32,
}

impl Mixup {
    /// The share is from Beta(α, α), and the smaller side of it.
    pub fn draw(row: u32, alpha: f64, generator: &mut Pcg64Mcg) -> Self {
        let share: f64 = generator.sample(Beta::new(alpha, alpha).expect("α is positive"));
        Self { row, share: share.min(1.0 - share).max(0.0) as f32 }
    }

    pub fn blend(&self, own: &mut [f32], other: &[f32]) {
        own.iter_mut().zip(other).for_each(|(own, other)| *own += (other - *own) * self.share);
    }
}

/// Keeps an image's draws apart.
enum Choice {
    Flip,
    Down,
    Across,
    Angle,
    Erase,
    Noise,
}

impl ImageInput {
    /// Of one image.
    pub fn bytes(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn scale(&self, bytes: &[u8], pixels: &mut [f32]) {
        pixels.iter_mut().zip(bytes).for_each(|(pixel, &byte)| *pixel = byte.into());
        self.standardize(pixels);
    }

    /// The bytes that would give `pixels`.
    pub fn unscale(&self, pixels: &[f32]) -> impl Iterator<Item = u8> {
        let scales = self.centers.iter().zip(&self.factors).cycle();
        pixels
            .iter()
            .zip(scales)
            .map(|(pixel, (center, factor))| (pixel / factor + center).round() as u8)
    }

    /// Like [`Self::scale`], with the changes that `key` draws. Mixup is the caller's.
    pub fn draw(&self, bytes: &[u8], changes: &Augmentation, key: Key, pixels: &mut [f32]) {
        let chance = |choice: Choice| key.with(choice as usize).unit();
        let is_flipped = changes.flip && chance(Choice::Flip) < 0.5;
        let shift = [Choice::Down, Choice::Across].map(|choice| {
            (chance(choice) * (2 * changes.shift + 1) as f64) as isize - changes.shift as isize
        });
        if changes.rotate > 0.0 {
            let angle = ((2.0 * chance(Choice::Angle) - 1.0) * changes.rotate).to_radians();
            self.turn(bytes, is_flipped, shift, angle as f32, pixels);
        } else {
            self.slide(bytes, is_flipped, shift, pixels);
        }
        self.standardize(pixels);
        if chance(Choice::Erase) < changes.erase {
            self.erase(key.with(Choice::Erase as usize), pixels);
        }
        if changes.noise > 0.0 {
            dispatch!(crate::kernel::isa(), simd => {
                let mut draws = Draws::new(simd, key.with(Choice::Noise as usize));
                for pixels in pixels.chunks_mut(LANES) {
                    let noise = (draws.normal() * changes.noise as f32).to_array();
                    pixels.iter_mut().zip(noise).for_each(|(pixel, noise)| *pixel += noise);
                }
            });
        }
    }

    /// Gives each pixel a vector of its own, as a convolution takes it.
    pub fn spread(&self, pixels: &[f32], image: &mut [Lanes]) {
        image[..self.shape[0] * self.shape[1]].fill(Lanes::ZERO);
        for channel in 0..self.shape[2] {
            let values = pixels.chunks_exact(self.shape[2]).zip(&mut *image);
            values.for_each(|(pixel, lanes)| lanes.0[channel] = pixel[channel]);
        }
    }

    fn standardize(&self, pixels: &mut [f32]) {
        if let ([center], [factor]) = (&self.centers[..], &self.factors[..]) {
            return pixels.iter_mut().for_each(|pixel| *pixel = (*pixel - center) * factor);
        }
        for pixel in pixels.chunks_exact_mut(self.shape[2]) {
            for ((value, center), factor) in pixel.iter_mut().zip(&self.centers).zip(&self.factors)
            {
                *value = (*value - center) * factor;
            }
        }
    }

    /// The bytes of a pixel, which may lie outside the image.
    #[inline]
    fn at<'a>(&'a self, bytes: &'a [u8], row: isize, column: isize) -> &'a [u8] {
        let ([height, width, channels], row, column) = (self.shape, row as usize, column as usize);
        match row < height && column < width {
            true => &bytes[(row * width + column) * channels..][..channels],
            false => &self.background,
        }
    }

    fn slide(
        &self,
        bytes: &[u8],
        is_flipped: bool,
        [down, across]: [isize; 2],
        pixels: &mut [f32],
    ) {
        let [height, width, channels] = self.shape;
        for (channel, &byte) in
            self.background.iter().enumerate().filter(|_| (down, across) != (0, 0))
        {
            pixels[channel..].iter_mut().step_by(channels).for_each(|value| *value = byte.into());
        }
        let [to, from] = [across, -across].map(|offset| offset.max(0) as usize * channels);
        for (row, line) in (-down..).zip(pixels.chunks_exact_mut(width * channels)) {
            if (row as usize) < height {
                let source = &bytes[row as usize * width * channels..][from..width * channels];
                line[to..].iter_mut().zip(source).for_each(|(value, &byte)| *value = byte.into());
            }
            if is_flipped {
                line.reverse();
                line.chunks_exact_mut(channels).filter(|_| channels > 1).for_each(<[f32]>::reverse);
            }
        }
    }

    /// Rotates about the middle, between the four nearest pixels.
    fn turn(
        &self,
        bytes: &[u8],
        is_flipped: bool,
        shift: [isize; 2],
        angle: f32,
        pixels: &mut [f32],
    ) {
        let [height, width, channels] = self.shape;
        let middle = [height, width].map(|side| (side - 1) as f32 / 2.0);
        let ((sine, cosine), mirror) = (angle.sin_cos(), if is_flipped { -1.0 } else { 1.0 });
        for (row, line) in (0..).zip(pixels.chunks_exact_mut(width * channels)) {
            for (column, pixel) in (0..).zip(line.chunks_exact_mut(channels)) {
                let y = (row - shift[0]) as f32 - middle[0];
                let x = ((column - shift[1]) as f32 - middle[1]) * mirror;
                let (y, x) = (middle[0] + cosine * y + sine * x, middle[1] + cosine * x - sine * y);
                let [top, left] = [y, x].map(|at| at as isize - isize::from(at < 0.0));
                let (down, across) = (y - top as f32, x - left as f32);
                let corners = [(0, 0), (0, 1), (1, 0), (1, 1)]
                    .map(|(row, column)| self.at(bytes, top + row, left + column));
                for (channel, value) in pixel.iter_mut().enumerate() {
                    let [a, b, c, d] = corners.map(|corner| f32::from(corner[channel]));
                    let (upper, lower) = (a + (b - a) * across, c + (d - c) * across);
                    *value = upper + (lower - upper) * down;
                }
            }
        }
    }

    fn erase(&self, key: Key, pixels: &mut [f32]) {
        let [rows, columns] = [0, 1].map(|axis| {
            let (side, key) = (self.shape[axis], key.with(axis));
            let share = ERASED_SIDE.0 + (ERASED_SIDE.1 - ERASED_SIDE.0) * key.with(0).unit();
            let length = (share * side as f64).ceil() as usize;
            let start = (key.with(1).unit() * (side - length + 1) as f64) as usize;
            start..start + length
        });
        let [_, width, channels] = self.shape;
        for row in rows {
            pixels[(row * width + columns.start) * channels..][..columns.len() * channels]
                .fill(0.0);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    const BYTES: [u8; 9] = [1, 2, 3, 4, 5, 6, 7, 8, 9];
    const NONE: Augmentation =
        Augmentation { noise: 0.0, mixup: 0.0, flip: false, shift: 0, rotate: 0.0, erase: 0.0 };

    fn input() -> ImageInput {
        ImageInput {
            shape: [3, 3, 1],
            centers: vec![50.0],
            factors: vec![0.5],
            background: vec![20],
        }
    }

    fn draws(changes: Augmentation) -> impl Iterator<Item = Vec<u8>> {
        (0..1000).map(move |seed| {
            let mut pixels = [0.0; 9];
            input().draw(&BYTES, &changes, Key(0).with(seed), &mut pixels);
            input().unscale(&pixels).collect()
        })
    }

    #[test]
    fn flips_and_shifts_give_each_of_their_forms_and_no_other() {
        let forms = |changes| draws(changes).collect::<BTreeSet<_>>();
        assert_eq!(forms(NONE), [BYTES.to_vec()].into());
        let mirrored = vec![3, 2, 1, 6, 5, 4, 9, 8, 7];
        assert_eq!(forms(Augmentation { flip: true, ..NONE }), [BYTES.to_vec(), mirrored].into());
        let shifted = forms(Augmentation { shift: 1, ..NONE });
        assert!(shifted.len() == 9 && shifted.contains(&vec![20, 20, 20, 20, 1, 2, 20, 4, 5]));
        let both = Augmentation { shift: 1, flip: true, ..NONE };
        assert_eq!(forms(Augmentation { rotate: 1e-6, ..both }), forms(both));
    }

    #[test]
    fn a_quarter_turn_moves_whole_pixels() {
        let mut pixels = [0.0; 9];
        input().turn(&BYTES, false, [0, 0], std::f32::consts::FRAC_PI_2, &mut pixels);
        assert_eq!(pixels.map(|pixel| pixel.round() as u8), [3, 6, 9, 2, 5, 8, 1, 4, 7]);
    }

    #[test]
    fn erasing_and_noise_are_as_frequent_and_as_strong_as_asked() {
        let erased = draws(Augmentation { erase: 0.3, ..NONE }).filter(|image| image.contains(&50));
        assert!((255..345).contains(&erased.count()));
        let noisy = draws(Augmentation { noise: 1.0, ..NONE });
        let variance = noisy.map(|image| (f64::from(image[8]) - 9.0).powi(2)).sum::<f64>() / 1000.0;
        assert!((3.5..4.7).contains(&variance), "{variance}");
    }
}
