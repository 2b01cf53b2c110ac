//! Networks whose outputs are averaged. A single network is an ensemble of one.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::architecture::{Architecture, BLOCK_ROWS};
use super::batch::Block;
use super::cut::Cut;
use super::head;
use super::optimizer::Role;
use super::sequential::{Network, Scratch};
use super::strip::widest;
use super::weights::Weights;
use crate::base::container::{Reader, Writer};
use crate::base::error::Error;
use crate::base::interrupt::Interrupt;
use crate::features::encoder::Encoded;
use crate::kernel::{Backend, LANES, RowMatrix, ThreadTeam, cores};
use crate::learners::traits::{Parallelism, PredictingCost, Predictor, Swapper};
use crate::loss::outputs::Outputs;
use crate::onnx::graph::Value;

/// The multiply-adds, about a millisecond's, that pay for one more thread.
const WORK_PER_THREAD: usize = 100_000_000;

pub struct Ensemble(pub Vec<Network>);

#[derive(Serialize, Deserialize)]
struct Description {
    architecture: Architecture,
    members: usize,
}

impl Ensemble {
    pub fn load(description: serde_json::Value, file: &Reader) -> Result<Self, Error> {
        let Description { architecture, members } =
            serde_json::from_value(description).map_err(Error::storage)?;
        let member = |member: usize| {
            let mut weights = Weights::zeroed(&architecture);
            for (name, mut array) in weights.named_mut() {
                let (shape, values) = file.array(&format!("member{member}.{name}"))?;
                if shape != array.shape() {
                    return Err(Error::storage(format!(
                        "the model's `{name}` has the wrong shape"
                    )));
                }
                array.iter_mut().zip(values).for_each(|(slot, value)| *slot = value);
            }
            Ok(Network::from_weights(&architecture, weights, Backend::f32(), Role::Inference))
        };
        (0..members).map(member).collect::<Result<_, _>>().map(Self)
    }
}

impl Predictor for Ensemble {
    fn outputs(&self, encoded: &RowMatrix, rows: &[u32], threads: Parallelism) -> Outputs {
        outputs_on(threads, &Vec::from_iter(&self.0), encoded, rows)
    }

    fn cost(&self, n_rows: usize) -> PredictingCost {
        let (architecture, n_members) = (&self.0[0].architecture, self.0.len());
        let (layers, is_cut) = (architecture.layers(), Cut::pays(architecture));
        let widest = widest(layers.iter().copied());
        let in_convs: usize =
            architecture.conv_layers().iter().map(|conv| 4 * conv.values_per_image()).sum();
        let threads = useful_threads(architecture, n_members * n_rows, n_rows).max(1);
        let model_bytes = n_members * architecture.model_bytes() as usize;
        PredictingCost {
            work_per_row: n_members * architecture.work_per_row(),
            work_per_swap: n_members
                * if is_cut {
                    Cut::rest_of(architecture).work_per_row()
                } else {
                    architecture.work_per_row()
                },
            model_bytes,
            scratch_bytes: threads * 4 * (3 * widest * n_rows.min(BLOCK_ROWS) + in_convs),
            swapper_bytes: usize::from(is_cut)
                * (model_bytes + 4 * n_rows * layers[0].outputs * (n_members + 1)),
        }
    }

    fn swapper<'a>(
        &'a self,
        encoded: &'a RowMatrix,
        rows: &'a [u32],
        interrupt: Interrupt,
    ) -> Option<Swapper<'a>> {
        let architecture =
            Some(&self.0[0].architecture).filter(|architecture| Cut::pays(architecture))?;
        let mut cuts = Vec::new();
        for cut in self.0.iter().map(Cut::of) {
            let mut sums = RowMatrix::zeroed(rows.len(), cut.width());
            for (place, &row) in rows.iter().enumerate().take_while(|_| !interrupt()) {
                cut.add(sums.row_mut(place), encoded.row(row), 0..encoded.width, 1.0);
            }
            cuts.push((cut, sums));
        }
        let all = Vec::from_iter(0..rows.len() as u32);
        Some(Box::new(move |mixed, changed| {
            let mut total = Array2::zeros((rows.len(), architecture.loss.outputs()));
            for (cut, unchanged) in &cuts {
                let mut sums = RowMatrix::zeroed(rows.len(), cut.width());
                for (&place, &row) in all.iter().zip(rows) {
                    let (sums, old, new) =
                        (sums.row_mut(place as usize), encoded.row(row), mixed.row(place));
                    sums.copy_from_slice(unchanged.row(place));
                    for places in
                        changed.iter().filter(|&places| old[places.clone()] != new[places.clone()])
                    {
                        cut.add(sums, old, places.clone(), -1.0);
                        cut.add(sums, new, places.clone(), 1.0);
                    }
                }
                total += &outputs_on(Parallelism::Shared, &[&cut.rest], &sums, &all).to_array();
            }
            Outputs::from_array(architecture.loss, (total / cuts.len() as f32).view())
        }))
    }

    fn describe(&self) -> serde_json::Value {
        serde_json::json!(Description {
            architecture: self.0[0].architecture.clone(),
            members: self.0.len()
        })
    }

    fn save_arrays(&self, file: &mut Writer) {
        for (member, network) in self.0.iter().enumerate() {
            for (name, array) in network.weights().named_mut() {
                file.add(&format!("member{member}.{name}"), array.shape(), &array);
            }
        }
    }

    fn to_onnx<'g>(&self, encoded: &Encoded<'g>) -> Value<'g> {
        match &Vec::from_iter(self.0.iter().map(|member| member.to_onnx(encoded)))[..] {
            [only] => *only,
            members => encoded.graph.node("Mean", members, []),
        }
    }
}

fn useful_threads(architecture: &Architecture, n_passes: usize, n_rows: usize) -> usize {
    let by_work = architecture.work_per_row().saturating_mul(n_passes) / WORK_PER_THREAD;
    by_work.min(n_rows.div_ceil(BLOCK_ROWS)).min(architecture.most_threads()).min(cores())
}

fn outputs_on(
    threads: Parallelism,
    members: &[&Network],
    encoded: &RowMatrix,
    rows: &[u32],
) -> Outputs {
    let useful = useful_threads(&members[0].architecture, members.len() * rows.len(), rows.len());
    let scratch = || members[0].new_scratch(rows.len().min(BLOCK_ROWS), Role::Inference);
    let team = match threads {
        Parallelism::Own(threads) => ThreadTeam::new(useful.min(threads), scratch),
        Parallelism::Shared => ThreadTeam::borrowed(useful, scratch),
    };
    mean_outputs(members, encoded, rows, &team)
}

/// A thread's scratch must hold a block, or all the rows.
pub fn mean_outputs(
    members: &[&Network],
    encoded: &RowMatrix,
    rows: &[u32],
    team: &ThreadTeam<Scratch>,
) -> Outputs {
    let (loss, isa) = (members[0].architecture.loss, members[0].backend.isa);
    let (mut outputs, share) = (Outputs::zeroed(loss, rows.len()), 1.0 / members.len() as f32);
    team.for_each_chunk(&mut outputs.values, BLOCK_ROWS / LANES * loss.outputs(), |index, sums, scratch| {
        let mut blocks = rows[index * BLOCK_ROWS..].chunks(BLOCK_ROWS);
        let (rows, mut upcoming) = (blocks.next().unwrap_or_default(), blocks.next().unwrap_or_default());
        for member in members {
            let block = Block { upcoming: std::mem::take(&mut upcoming), ..Block::of(encoded, rows) };
            member.predict(block, scratch, &mut |_| ());
            for (group, sums) in sums.chunks_exact_mut(loss.outputs()).enumerate() {
                head::transpose_outputs(isa, &scratch.work.outputs, block.padded_rows(), group * LANES, &mut scratch.by_output);
                dispatch!(isa, simd => for (sum, output) in sums.iter_mut().zip(&scratch.by_output) {
                    sum.store(output.load(simd).mul_add(share, sum.load(simd)));
                });
            }
        }
    });
    outputs
}
