//! One way to turn a column into inputs. A column may have several.

use serde::{Deserialize, Serialize};

use super::bins::Bins;
use super::category::{Category, UNSEEN};
use super::date::Cycle;
use super::number::Scale;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Transform {
    Scale(Scale),
    Cycle(Cycle),
    /// 1 where the number is missing.
    IsMissing,
    /// All zeros for an unseen label.
    OneHot(Category),
    Position(Bins),
    /// The code, by which the network picks a row of weights.
    Lookup(Category),
    /// The code of an entity that the split holds out by. The network does not read it; its effects do.
    Entity(Category),
}

impl Transform {
    /// An encoded row has its transforms' values in this order.
    pub fn section(&self) -> u8 {
        match self {
            Self::Scale(_) | Self::Cycle(_) => 0,
            Self::IsMissing | Self::OneHot(_) => 1,
            Self::Position(_) => 2,
            Self::Entity(_) => 3,
            Self::Lookup(_) => 4,
        }
    }

    pub fn category(&self) -> Option<&Category> {
        if let Self::OneHot(one) | Self::Lookup(one) | Self::Entity(one) = self {
            Some(one)
        } else {
            None
        }
    }

    pub fn width(&self) -> usize {
        if let Self::OneHot(category) = self { category.levels.len() } else { 1 }
    }

    /// For any but a [`Self::category`].
    pub fn encode(&self, values: impl Iterator<Item = f64>) -> Vec<f32> {
        match self {
            Self::Scale(scale) => values.map(|value| scale.encode(value) as f32).collect(),
            Self::Cycle(cycle) => values.map(|time| cycle.encode(time) as f32).collect(),
            Self::Position(bins) => values.map(|value| bins.encode(value) as f32).collect(),
            _ => values.map(|value| f32::from(value.is_nan())).collect(),
        }
    }

    /// Puts an encoded value, or a code, at the start of `cells`, which are zero.
    #[inline]
    pub fn write(&self, value: f32, cells: &mut [f32]) {
        match self {
            Self::OneHot(_) if value == UNSEEN => {}
            Self::OneHot(_) => cells[value as usize] = 1.0,
            _ => cells[0] = value,
        }
    }

    /// The reverse of [`Self::write`].
    pub fn read(&self, cells: &[f32]) -> f32 {
        let Self::OneHot(_) = self else { return cells[0] };
        cells[..self.width()].iter().position(|&flag| flag > 0.0).map_or(UNSEEN, |code| code as f32)
    }
}
