//! All of a job's features together: their places in a row, and encoding a table or writing the ONNX for it.

use fitwell_dataset::{ColumnType, Reading, Table};
use serde::{Deserialize, Serialize};

use super::bins::{Bins, Positions};
use super::category::{Category, MAX_ONE_HOT_LEVELS};
use super::columns::find_features;
use super::date::{Cycle, MAX_CYCLES};
use super::feature::Feature;
use super::image::ImageEncoder;
use super::layout::RowLayout;
use super::number::Scale;
use super::transform::Transform;
use crate::Warning;
use crate::base::error::Error;
use crate::kernel::RowMatrix;
use crate::onnx::graph::{Attribute, Graph, Value};
use crate::onnx::proto::DataType;
use crate::spec::Spec;

/// A row holds a level's code as an f32, which is exact up to here.
const MAX_LEVELS: usize = 1 << 24;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Encoder {
    pub features: Vec<Feature>,
    pub layout: RowLayout,
    /// In place of `features`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub images: Option<ImageEncoder>,
}

/// An encoded row as nodes of a graph. Numbers stay double until they are scaled, as they do in a table.
pub struct Encoded<'g> {
    pub graph: &'g Graph,
    /// One for each feature.
    pub inputs: Vec<Value<'g>>,
    /// Float matrices, to be put side by side.
    pub dense: Vec<Value<'g>>,
    /// For each of their columns, its place in an encoded row.
    pub places: Vec<usize>,
    pub positions: Option<Positions<'g>>,
    /// For each looked-up column, `[n]` codes. One past the last level is none.
    pub lookups: Vec<Value<'g>>,
    /// `[n]` codes. One past the last is a new entity.
    pub entities: Option<Value<'g>>,
    /// `[n, height, width, channels]`, standardised.
    pub pixels: Option<Value<'g>>,
}

impl Encoder {
    pub fn fit(
        spec: &Spec,
        table: &Table,
        selected: Vec<(usize, Reading)>,
        rows: &[u32],
    ) -> Result<Self, Error> {
        if let Some(shape) = spec.features.image_shape {
            let images = Some(ImageEncoder::fit(shape, table, selected, rows)?);
            return Ok(Self { features: Vec::new(), layout: RowLayout::of_images(shape), images });
        }
        let fit = |(column, reading)| Feature::fit(spec, table, column, reading, rows);
        let mut features: Vec<_> = selected.into_iter().map(fit).collect::<Result<_, _>>()?;
        let mut transforms =
            Vec::from_iter(features.iter_mut().flat_map(|one| &mut one.transforms));
        transforms.sort_by_key(|(_, transform)| transform.section());
        let mut layout = RowLayout::default();
        for (place, transform) in transforms {
            *place = layout.width();
            match transform {
                Transform::Scale(_) | Transform::Cycle(_) => {
                    (layout.dense, layout.continuous) = (*place + 1, *place + 1)
                }
                Transform::IsMissing | Transform::OneHot(_) => layout.dense += transform.width(),
                Transform::Position(bins) => layout.bins.push(bins.knots.len() - 1),
                Transform::Entity(_) => layout.entities = 1,
                Transform::Lookup(category) => {
                    category.first = layout.levels;
                    layout.levels += category.levels.len();
                    layout.lookups += 1;
                }
            }
        }
        Ok(Self { features, layout, images: None })
    }

    /// The most that [`Self::fit`] could come to, told from the table's profile.
    pub fn widest_layout(
        spec: &Spec,
        table: &Table,
        selected: &[(usize, Reading)],
    ) -> Result<RowLayout, Error> {
        if let Some(shape) = spec.features.image_shape {
            return Ok(RowLayout::of_images(shape));
        }
        let mut layout = RowLayout::default();
        for (column, reading) in selected {
            let profile = &table.columns()[*column];
            let for_missing = usize::from(profile.missing > 0);
            if spec.split.group.as_ref() == Some(&reading.name) {
                layout.entities = 1;
            } else if reading.kind == ColumnType::Category {
                let count = || table.labels(*column).map(|labels| labels.levels.len());
                match profile.distinct.map_or_else(count, Ok)? + for_missing {
                    levels @ ..=MAX_ONE_HOT_LEVELS => layout.dense += levels,
                    levels => {
                        (layout.lookups, layout.levels) =
                            (layout.lookups + 1, layout.levels + levels)
                    }
                }
            } else {
                layout.dense += 1
                    + for_missing
                    + MAX_CYCLES * usize::from(reading.kind == ColumnType::Datetime);
                layout.bins.extend(Some(spec.model.embedding_bins).filter(|&bins| bins > 0));
            }
        }
        if layout.levels > MAX_LEVELS {
            let detail = format!(
                "the categories have {} levels in all, and the limit is {MAX_LEVELS}",
                layout.levels
            );
            return Err(Error::at("features", "too_many_categories", detail));
        }
        Ok(layout)
    }

    /// The entity's place in an encoded row, and how many entities there are.
    pub fn entity(&self) -> Option<(usize, usize)> {
        self.features.iter().find_map(Feature::entity).map(|(place, levels)| (place, levels.len()))
    }

    /// Writes `rows` of `table` to `encoded`, from its `first_row` on.
    pub fn encode(
        &self,
        table: &Table,
        rows: &[u32],
        encoded: &mut RowMatrix,
        first_row: usize,
    ) -> Result<Vec<Warning>, Error> {
        if let Some(images) = &self.images {
            return images.encode(table, rows, encoded, first_row);
        }
        let (entity, read): (Vec<_>, Vec<_>) =
            self.features.iter().partition(|one| one.entity().is_some());
        let columns = find_features(table, "rows", read.iter().map(|one| &one.reading))?;
        let entity = entity.into_iter().map(|one| (one, table.position(&one.reading.name)));
        let mut features =
            entity.chain(read.into_iter().zip(columns.into_iter().map(Some))).peekable();
        // Rows are written a few columns at a time: one would touch every cache line for four bytes, and
        // all would double the memory.
        let at_once = (self.layout.width() / 8).clamp(1, 16);
        let (mut pending, mut warnings) = (Vec::new(), Vec::new());
        while let Some((feature, column)) = features.next() {
            pending.extend(feature.transforms.iter().zip(feature.encode(
                table,
                column,
                rows,
                &mut warnings,
            )?));
            if pending.len() >= at_once || features.peek().is_none() {
                for row in 0..rows.len() {
                    let cells = encoded.row_mut(first_row + row);
                    for ((place, transform), values) in &pending {
                        transform.write(values[row], &mut cells[*place..]);
                    }
                }
                pending.clear();
            }
        }
        Ok(warnings)
    }

    /// Transforms of one kind share their nodes, each being one column of a matrix.
    pub fn to_onnx<'g>(&self, graph: &'g Graph) -> Result<Encoded<'g>, Error> {
        let (mut scales, mut cycles, mut flags, mut bins) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let (mut inputs, mut dense, mut lookups, mut entities) =
            (Vec::new(), Vec::new(), Vec::new(), None);
        for Feature { reading, transforms, .. } in &self.features {
            let is_label = reading.kind == ColumnType::Category;
            let raw = graph.input(
                &reading.name,
                if is_label { DataType::String } else { DataType::Double },
                &[1],
            );
            inputs.push(raw);
            let input =
                reading.missing_codes.iter().filter(|_| !is_label).fold(raw, |input, &code| {
                    input
                        .op("Equal", [graph.scalar(code)])
                        .op("Where", [graph.scalar(f64::NAN), input])
                });
            let codes = |one: &Category, unseen| one.to_onnx(input, reading, unseen);
            let squeezed = |codes: Value<'g>| codes.op("Squeeze", [graph.vector([1i64])]);
            for &(place, ref transform) in transforms {
                match transform {
                    Transform::Scale(scale) => scales.push((input, place, scale)),
                    Transform::Cycle(cycle) => cycles.push((input, place, cycle)),
                    Transform::IsMissing => flags.push((input, place, ())),
                    Transform::Position(one) => bins.push((input, place, one)),
                    Transform::OneHot(one) => {
                        let count = one.levels.len();
                        let is_level =
                            codes(one, count)?.op("Equal", [graph.vector(0..count as i64)]);
                        dense.push((is_level, Vec::from_iter(place..place + count)));
                    }
                    Transform::Entity(one) => {
                        entities = Some(squeezed(codes(one, one.levels.len())?))
                    }
                    Transform::Lookup(one) => {
                        lookups.push(squeezed(codes(one, self.layout.levels)?))
                    }
                }
            }
        }
        dense.extend(together(&scales, Scale::to_onnx));
        dense.extend(together(&cycles, Cycle::to_onnx));
        dense.extend(together(&flags, |x, _| x.is_present().op("Not", [])));
        let images = self.images.as_ref().zip(self.layout.image.as_ref());
        Ok(Encoded {
            graph,
            inputs,
            places: dense.iter().flat_map(|(_, places)| places).copied().collect(),
            dense: dense.into_iter().map(|(values, _)| values.cast(DataType::Float)).collect(),
            positions: together(&bins, Bins::to_onnx).map(|(positions, _)| positions),
            lookups,
            entities,
            pixels: images.map(|(encoder, input)| encoder.to_onnx(graph, input)),
        })
    }
}

impl<'g> Encoded<'g> {
    /// `[n, place]`. The graph has the dense inputs in another order than an encoded row does.
    pub fn dense_at(&self, places: impl Iterator<Item = usize>) -> Value<'g> {
        let column_of = |place| self.places.iter().position(|&at| at == place).map(|at| at as i64);
        let inputs =
            [self.graph.concat(&self.dense), self.graph.vector(places.filter_map(column_of))];
        self.graph.node("Gather", &inputs, [("axis", Attribute::Int(1))])
    }
}

/// What `to_onnx` makes of these transforms' inputs side by side, with their places; or nothing if there are none.
fn together<'g, T: Copy, U>(
    all: &[(Value<'g>, usize, T)],
    to_onnx: impl FnOnce(Value<'g>, &[T]) -> U,
) -> Option<(U, Vec<usize>)> {
    let (inputs, places, transforms): (Vec<_>, Vec<_>, Vec<_>) = all.iter().copied().collect();
    Some((to_onnx(inputs.first()?.graph.concat(&inputs), &transforms), places))
}
