//! The encoder as nodes. Numbers stay double until they are scaled, as they do there.
//!
//! Steps of one kind share their nodes, each being one column of an `[n, steps]` matrix.

use std::f64::consts::TAU;

use fitwell_dataset::ColumnType;

use super::graph::{Attribute, DataType, Graph, Value};
use super::labels::level_numbers;
use crate::Error;
use crate::data::encoder::{Encoder, MAX_VALUE, SQUEEZE, Step};

/// What the first layer of every member reads.
pub struct Encoded<'g> {
    pub graph: &'g Graph,
    /// Float matrices, to be put side by side.
    pub dense: Vec<Value<'g>>,
    /// For each of their columns, its place in a record.
    pub places: Vec<usize>,
    pub positions: Option<Positions<'g>>,
    /// For each looked-up column, `[n]` level numbers. One past the last level is none.
    pub lookups: Vec<Value<'g>>,
    /// `[n]` entities' numbers. One past the last is a new entity.
    pub entities: Option<Value<'g>>,
}

/// Where the embedded numbers lie.
#[derive(Clone, Copy)]
pub struct Positions<'g> {
    /// `[n, number]`, counting through the bins of all the numbers.
    pub bins: Value<'g>,
    /// `[n, number, 1]`: how far along its bin.
    pub fractions: Value<'g>,
}

struct Scale {
    fill: f64,
    center: f64,
    factor: f64,
    squeeze: bool,
}

/// One for each feature.
pub fn inputs<'g>(graph: &'g Graph, encoder: &Encoder) -> Vec<Value<'g>> {
    let inputs = encoder.features.iter().map(|feature| {
        let is_label = feature.reading.kind == ColumnType::Category;
        let kind = if is_label { DataType::String } else { DataType::Double };
        graph.input(&feature.reading.name, kind, &[1])
    });
    inputs.collect()
}

pub fn encode<'g>(
    graph: &'g Graph,
    encoder: &Encoder,
    inputs: &[Value<'g>],
) -> Result<Encoded<'g>, Error> {
    let (mut scales, mut cycles, mut flags, mut embedded) =
        (Group::new(), Group::new(), Group::new(), Group::new());
    let (mut dense, mut places, mut lookups) = (Vec::new(), Vec::new(), Vec::new());
    let mut entities = None;
    for (feature, &input) in encoder.features.iter().zip(inputs) {
        let is_label = feature.reading.kind == ColumnType::Category;
        let codes = feature.reading.missing_codes.iter().filter(|_| !is_label);
        let input = codes.fold(input, |input, &code| {
            input.op("Equal", [graph.scalar(code)]).op("Where", [graph.scalar(f64::NAN), input])
        });
        for &(place, ref step) in &feature.steps {
            match *step {
                Step::Scale { fill, center, factor, squeeze } => {
                    scales.push(input, place, Scale { fill, center, factor, squeeze });
                }
                Step::Cycle { period_s, phase } => cycles.push(input, place, (period_s, phase)),
                Step::IsMissing => flags.push(input, place, ()),
                Step::Position { fill, ref knots } => {
                    embedded.push(input, place, (fill, &knots[..]));
                }
                Step::OneHot { ref levels } => {
                    let numbers = level_numbers(input, &feature.reading, levels, 0, levels.len())?;
                    let is_level = numbers.op("Equal", [graph.vector(0..levels.len() as i64)]);
                    dense.push(is_level.cast(DataType::Float));
                    places.extend(place..place + levels.len());
                }
                Step::Entity { ref levels } => {
                    let numbers = level_numbers(input, &feature.reading, levels, 0, levels.len())?;
                    entities = Some(numbers.op("Squeeze", [graph.vector([1i64])]));
                }
                Step::Lookup { ref levels, first } => {
                    let none = encoder.layout.levels;
                    let numbers = level_numbers(input, &feature.reading, levels, first, none)?;
                    lookups.push(numbers.op("Squeeze", [graph.vector([1i64])]));
                }
            }
        }
    }
    let numbers = [
        (scales.apply(scale), &scales.places),
        (cycles.apply(cycle), &cycles.places),
        (flags.apply(|x, _| is_present(x).op("Not", [])), &flags.places),
    ];
    for (values, their_places) in numbers {
        dense.extend(values.map(|values| values.cast(DataType::Float)));
        places.extend(their_places);
    }
    Ok(Encoded { graph, dense, places, positions: embedded.apply(locate), lookups, entities })
}

/// The steps of one kind, each with its input and its place in a record.
struct Group<'g, T> {
    inputs: Vec<Value<'g>>,
    places: Vec<usize>,
    steps: Vec<T>,
}

impl<'g, T> Group<'g, T> {
    fn new() -> Self {
        Self { inputs: Vec::new(), places: Vec::new(), steps: Vec::new() }
    }

    fn push(&mut self, input: Value<'g>, place: usize, step: T) {
        self.inputs.push(input);
        self.places.push(place);
        self.steps.push(step);
    }

    /// Calls `encode` with the inputs side by side, unless there are none.
    fn apply<U>(&self, encode: impl FnOnce(Value<'g>, &[T]) -> U) -> Option<U> {
        Some(encode(self.inputs.first()?.graph.concat(&self.inputs), &self.steps))
    }
}

fn scale<'g>(x: Value<'g>, steps: &[Scale]) -> Value<'g> {
    let graph = x.graph;
    let each = |field: fn(&Scale) -> f64| graph.vector(steps.iter().map(field));
    let centered = filled(x, each(|step| step.fill)) - each(|step| step.center);
    let scaled = zero_for_nan(centered * each(|step| step.factor)).clip(-MAX_VALUE, MAX_VALUE);
    if !steps.iter().any(|step| step.squeeze) {
        return scaled;
    }
    let relative = scaled * each(|step| if step.squeeze { SQUEEZE.recip() } else { 0.0 });
    scaled / (relative * relative + graph.scalar(1.0)).op("Sqrt", [])
}

/// Each step is a period in seconds and a phase.
fn cycle<'g>(times: Value<'g>, steps: &[(f64, f64)]) -> Value<'g> {
    let graph = times.graph;
    let periods = graph.vector(steps.iter().map(|&(period_s, _)| period_s));
    let phases = graph.vector(steps.iter().map(|&(_, phase)| phase));
    let remainders = graph.node("Mod", &[times, periods], [("fmod", Attribute::Int(1))]);
    zero_for_nan(((remainders / periods + phases) * graph.scalar(TAU)).op("Sin", []))
}

/// Each step is a fill and the knots. ONNX has no search, and comparing with every knot would take
/// hundreds of times the memory, so this is a binary search, unrolled.
fn locate<'g>(x: Value<'g>, steps: &[(f64, &[f64])]) -> Positions<'g> {
    let graph = x.graph;
    let x = filled(x, graph.vector(steps.iter().map(|&(fill, _)| fill)));
    let all_bins = || steps.iter().flat_map(|(_, knots)| knots.windows(2));
    let most_bins = steps.iter().map(|(_, knots)| knots.len() - 1).max().unwrap_or(1);
    // The search goes through a copy of the lower edges in which every number has as many.
    let span = most_bins.next_power_of_two();
    let (mut edges, mut bin_at, mut first_bin) = (Vec::new(), Vec::new(), 0);
    for (_, knots) in steps {
        let lower = &knots[..knots.len() - 1];
        edges.extend((0..span).map(|bin| lower.get(bin).copied().unwrap_or(f64::INFINITY)));
        bin_at.extend((0..span).map(|bin| (first_bin + bin.min(lower.len() - 1)) as i64));
        first_bin += lower.len();
    }
    let edges = graph.vector(edges);
    let mut found = graph.vector((0..steps.len()).map(|number| (number * span) as i64));
    for power in (0..span.ilog2()).rev() {
        let further = found + graph.scalar(1i64 << power);
        found = x.op("Less", [further.look_up(edges)]).op("Where", [found, further]);
    }
    let bins = found.look_up(graph.vector(bin_at));
    let lower = bins.look_up(graph.vector(all_bins().map(|bin| bin[0])));
    let widths = bins.look_up(graph.vector(all_bins().map(|bin| bin[1] - bin[0])));
    let fractions = zero_for_nan((x - lower) / widths).clip(0.0, 1.0).cast(DataType::Float);
    Positions { bins, fractions: fractions.op("Unsqueeze", [graph.vector([2i64])]) }
}

/// An infinity is missing too, as it is in a file.
fn is_present(x: Value) -> Value {
    x.op("Abs", []).op("Less", [x.graph.scalar(f64::INFINITY)])
}

fn filled<'g>(x: Value<'g>, fills: Value<'g>) -> Value<'g> {
    is_present(x).op("Where", [x, fills])
}

fn zero_for_nan(x: Value) -> Value {
    x.op("IsNaN", []).op("Where", [x.graph.scalar(0.0), x])
}
