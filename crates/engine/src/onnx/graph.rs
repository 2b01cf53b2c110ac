//! Builds an ONNX graph from expressions, such as `(x * graph.scalar(2.0f32)).op("Relu", [])`.
//!
//! Operators are ONNX's own, by name, and broadcast as NumPy's do. Nothing here checks shapes or
//! types: `tests/python/export.py` has ONNX's checker do that.

use std::cell::RefCell;
use std::collections::HashSet;

use ndarray::{ArrayView, Dimension, aview0, aview1};
use prost::Message;

use super::proto::{self, AttributeType, DataType};
use crate::base::error::Error;

const IR_VERSION: i64 = 8;
const ML_DOMAIN: &str = "ai.onnx.ml";
const OPERATOR_SETS: [(&str, i64); 2] = [("", 17), (ML_DOMAIN, 3)];
/// Protobuf's readers refuse a longer message.
const MAX_BYTES: usize = i32::MAX as usize;

pub struct Graph {
    output_name: &'static str,
    parts: RefCell<Parts>,
}

#[derive(Default)]
struct Parts {
    graph: proto::Graph,
    /// Of each value, by its number.
    names: Vec<String>,
    taken: HashSet<String>,
}

/// An input, a constant, or what a node computes.
#[derive(Clone, Copy)]
pub struct Value<'g> {
    pub graph: &'g Graph,
    number: usize,
}

pub enum Attribute {
    Float(f32),
    Int(i64),
    Ints(Vec<i64>),
    Strings(Vec<String>),
}

impl Graph {
    pub fn new(output_name: &'static str) -> Self {
        let taken = HashSet::from([output_name.to_owned()]);
        Self { output_name, parts: RefCell::new(Parts { taken, ..Parts::default() }) }
    }

    /// Of shape `[n, row_shape…]`. Inputs must come before anything else, to get the names they want.
    pub fn input(&self, name: &str, kind: DataType, row_shape: &[usize]) -> Value<'_> {
        let value = self.value(name.to_owned());
        let input = describe(value.name(), kind, row_shape);
        self.parts.borrow_mut().graph.input.push(input);
        value
    }

    pub fn constant<T: Element, D: Dimension>(&self, array: ArrayView<T, D>) -> Value<'_> {
        let value = self.numbered("constant");
        let mut raw_data = Vec::with_capacity(array.len() * size_of::<T>());
        array.iter().for_each(|element| element.write(&mut raw_data));
        let dims = array.shape().iter().map(|&size| size as i64).collect();
        let tensor =
            proto::Tensor { dims, data_type: T::TYPE as i32, name: value.name(), raw_data };
        self.parts.borrow_mut().graph.initializer.push(tensor);
        value
    }

    pub fn scalar<T: Element>(&self, element: T) -> Value<'_> {
        self.constant(aview0(&element))
    }

    pub fn vector<T: Element>(&self, elements: impl IntoIterator<Item = T>) -> Value<'_> {
        self.constant(aview1(&elements.into_iter().collect::<Vec<_>>()))
    }

    /// A node with one output.
    pub fn node(
        &self,
        operator: &str,
        inputs: &[Value],
        attributes: impl IntoIterator<Item = (&'static str, Attribute)>,
    ) -> Value<'_> {
        let value = self.numbered(operator);
        let node = proto::Node {
            input: inputs.iter().map(|input| input.name()).collect(),
            output: vec![value.name()],
            name: value.name(),
            op_type: operator.to_owned(),
            attribute: attributes.into_iter().map(|(name, value)| value.named(name)).collect(),
            domain: if operator == "LabelEncoder" { ML_DOMAIN } else { "" }.to_owned(),
        };
        self.parts.borrow_mut().graph.node.push(node);
        value
    }

    /// `[n, …]` matrices side by side.
    pub fn concat<'g>(&'g self, parts: &[Value<'g>]) -> Value<'g> {
        match parts {
            [only] => *only,
            _ => self.node("Concat", parts, [("axis", Attribute::Int(1))]),
        }
    }

    /// The file, whose output is `[n, width]`. It leaves the graph empty.
    pub fn finish(
        &self,
        output: Value,
        kind: DataType,
        width: usize,
        metadata: Vec<(&str, String)>,
    ) -> Result<Vec<u8>, Error> {
        self.node("Identity", &[output], []);
        let mut graph = self.parts.take().graph;
        graph.name = "fitwell".to_owned();
        graph.node.last_mut().expect("one was just added").output[0] = self.output_name.to_owned();
        graph.output.push(describe(self.output_name.to_owned(), kind, &[width]));
        let set =
            |(domain, version): (&str, _)| proto::OperatorSet { domain: domain.into(), version };
        let entry = |(key, value): (&str, _)| proto::Entry { key: key.into(), value };
        let model = proto::Model {
            ir_version: IR_VERSION,
            producer_name: "fitwell".to_owned(),
            producer_version: env!("CARGO_PKG_VERSION").to_owned(),
            graph,
            opset_import: OPERATOR_SETS.map(set).into(),
            metadata_props: metadata.into_iter().map(entry).collect(),
        };
        if model.encoded_len() > MAX_BYTES {
            let detail = "the model is over the 2 GiB that one ONNX file can hold";
            return Err(Error::new("model_too_large", detail));
        }
        Ok(model.encode_to_vec())
    }

    fn numbered(&self, stem: &str) -> Value<'_> {
        let number = self.parts.borrow().names.len();
        self.value(format!("{stem}_{number}"))
    }

    /// Columns can have any name, so one that is taken gets underscores until it is free.
    fn value(&self, mut name: String) -> Value<'_> {
        let mut parts = self.parts.borrow_mut();
        while !parts.taken.insert(name.clone()) {
            name.push('_');
        }
        parts.names.push(name);
        Value { graph: self, number: parts.names.len() - 1 }
    }
}

impl<'g> Value<'g> {
    pub fn name(self) -> String {
        self.graph.parts.borrow().names[self.number].clone()
    }

    /// A node with no attributes, whose first input is this value.
    pub fn op<const N: usize>(self, operator: &str, others: [Self; N]) -> Self {
        self.graph.node(operator, &[&[self], &others[..]].concat(), [])
    }

    /// An infinity is missing too, as it is in a file.
    pub fn is_present(self) -> Self {
        self.op("Abs", []).op("Less", [self.graph.scalar(f64::INFINITY)])
    }

    pub fn filled(self, fills: Self) -> Self {
        self.is_present().op("Where", [self, fills])
    }

    pub fn zero_for_nan(self) -> Self {
        self.op("IsNaN", []).op("Where", [self.graph.scalar(0.0), self])
    }

    pub fn cast(self, to: DataType) -> Self {
        self.graph.node("Cast", &[self], [("to", Attribute::Int(to as i64))])
    }

    pub fn clip(self, lowest: f64, highest: f64) -> Self {
        self.op("Clip", [lowest, highest].map(|bound| self.graph.scalar(bound)))
    }

    /// `table[self]`: each index becomes that row of the table.
    pub fn look_up(self, table: Self) -> Self {
        table.op("Gather", [self])
    }

    /// Joins every axis after the first.
    pub fn flatten(self) -> Self {
        self.op("Flatten", [])
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident),*) => {$(
        impl std::ops::$operator for Value<'_> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                self.op(stringify!($operator), [other])
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

/// What a constant can be made of.
pub trait Element: Copy {
    const TYPE: DataType;

    fn write(self, bytes: &mut Vec<u8>);
}

macro_rules! elements {
    ($($element:ty => $kind:ident),*) => {$(
        impl Element for $element {
            const TYPE: DataType = DataType::$kind;

            fn write(self, bytes: &mut Vec<u8>) {
                bytes.extend(self.to_le_bytes());
            }
        }
    )*};
}
elements!(f32 => Float, f64 => Double, i64 => Int64);

impl Attribute {
    fn named(self, name: &str) -> proto::Attribute {
        let blank = |kind: AttributeType| proto::Attribute {
            name: name.to_owned(),
            kind: kind as i32,
            ..Default::default()
        };
        match self {
            Self::Float(f) => proto::Attribute { f: Some(f), ..blank(AttributeType::Float) },
            Self::Int(i) => proto::Attribute { i: Some(i), ..blank(AttributeType::Int) },
            Self::Ints(ints) => proto::Attribute { ints, ..blank(AttributeType::Ints) },
            Self::Strings(strings) => proto::Attribute { strings, ..blank(AttributeType::Strings) },
        }
    }
}

fn describe(name: String, kind: DataType, row_shape: &[usize]) -> proto::ValueInfo {
    let rows = proto::Dimension { dim_value: None, dim_param: Some("n".to_owned()) };
    let fixed = |&size: &usize| proto::Dimension { dim_value: Some(size as i64), dim_param: None };
    let shape =
        proto::Shape { dim: [rows].into_iter().chain(row_shape.iter().map(fixed)).collect() };
    let tensor_type = proto::TensorType { elem_type: kind as i32, shape };
    proto::ValueInfo { name, kind: proto::Type { tensor_type } }
}
