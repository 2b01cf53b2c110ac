//! The remedies that only images have.

use super::Advisor;
use crate::spec::{Augmentation, Conv, Task, gentle_shift};

const WIDEST_CONV: usize = 256;

impl Advisor<'_> {
    /// For high bias.
    pub(super) fn add_image_capacity(&mut self) {
        self.add_convolution();
        let conv = &self.spec.model.conv;
        let widen = |layer: &Conv| {
            let channels = (2 * layer.channels).clamp(32, WIDEST_CONV.max(layer.channels));
            Conv { channels, ..*layer }
        };
        let wider: Vec<Conv> = conv.iter().map(widen).collect();
        if wider != *conv {
            let channels: Vec<_> = wider.iter().map(|layer| layer.channels).collect();
            let detail = format!("Give the convolutions {channels:?} channels.");
            self.offer("widen_convolution", detail, |job| job.model.conv = wider);
        }
    }

    /// For high variance.
    pub(super) fn regularize_images(&mut self) {
        let Some(shape) = self.spec.features.image_shape else { return };
        let (own, epochs) = (&self.spec.augmentation, self.ample_epochs());
        // A number to predict is often a position, which moving the image would change.
        let can_move = self.spec.task == Task::Classification && shape[0].min(shape[1]) > 4;
        let shift = if can_move { own.shift.max(gentle_shift(shape)).max(1) } else { own.shift };
        let erase = (own.erase + 0.25).min(0.5).max(own.erase);
        if (shift, erase) != (own.shift, own.erase) {
            let moved = if shift > 0 {
                format!("Shift each image by up to {shift} px and blank")
            } else {
                "Blank".to_owned()
            };
            let detail = format!(
                "{moved} a part of {:.0}% of the images, afresh in each epoch.",
                100.0 * erase
            );
            self.offer("augment", detail, |job| {
                job.augmentation = Augmentation { shift, erase, ..*own };
                job.optimizer.epochs = epochs;
            });
        }
        self.add_convolution();
        if can_move && !own.flip {
            let detail = "Mirror half the images. Do so only if that keeps the class, as for animals but not for digits.";
            self.offer("flip", detail.to_owned(), |job| {
                (job.augmentation.flip, job.optimizer.epochs) = (true, epochs);
            });
        }
    }

    pub(super) fn soften_image_changes(&mut self) {
        let (own, shift) =
            (&self.spec.augmentation, self.spec.features.image_shape.map_or(0, gentle_shift));
        let (shift, rotate, erase) =
            (own.shift.min(shift), own.rotate.min(10.0), own.erase.min(0.25));
        let detail =
            format!("Lower `shift` to {shift}, `rotate` to {rotate} and `erase` to {erase}.");
        self.offer("lower_augmentation", detail, |job| {
            job.augmentation = Augmentation { shift, rotate, erase, ..*own };
        });
    }

    /// It cures both: sharing weights between places fits more with fewer of them.
    fn add_convolution(&mut self) {
        let is_offered = self.remedies.iter().any(|remedy| remedy.action == "add_convolution");
        let Some(shape) = self.spec.features.image_shape else { return };
        if !self.spec.model.conv.is_empty() || is_offered {
            return;
        }
        let (epochs, rate) =
            (self.ample_epochs(), self.spec.optimizer.learning_rate.min(10.0 * self.usual_rate()));
        let detail = "Put convolutions ahead of the dense layers, to find a pattern wherever it lies in the image.";
        self.offer("add_convolution", detail.to_owned(), |job| {
            job.model.conv = Conv::stack_for(shape);
            job.model.batch_norm = job.optimizer.batch_size > 1;
            (job.optimizer.epochs, job.optimizer.learning_rate) = (epochs, rate);
        });
    }
}
