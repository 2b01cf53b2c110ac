//! A job body: the settings that the user gave, to be laid over a preset's.

use fitwell_dataset::{LABEL_COLUMN, SPLIT_COLUMN, Table};
use serde_json::{Map, Value, json};

use super::choices::{Preset, StoppingRule};
use super::keys::DatasetIds;
use super::presets::DataShape;
use super::settings::Spec;
use crate::base::error::{Error, hint_at_likeliest, likeness};

/// What other trainers call our settings.
const SYNONYMS: [(&str, &str); 8] = [
    ("lr", "learning_rate"),
    ("alpha", "lambda"),
    ("l2", "lambda"),
    ("l1", "lambda"),
    ("layers", "hidden"),
    ("max_iter", "epochs"),
    ("max_epochs", "epochs"),
    ("label", "target"),
];

/// A job body whose fields are all known, of the right type and in range.
#[derive(Clone, Debug)]
pub struct Request {
    given: Map<String, Value>,
    /// The body over `plain`. What no preset changes, such as the split, is already final here.
    pub(crate) draft: Spec,
}

impl Request {
    pub fn parse(mut body: Value) -> Result<Self, Error> {
        make_whole(&mut body);
        let Value::Object(mut given) = body else {
            return Err(Error::new("invalid_value", "a job is a JSON object"));
        };
        let mut template = json!(Spec::plain());
        merge(
            &mut template,
            &json!({"early_stopping": StoppingRule::USUAL, "split": {"fold": {"index": 0, "of": 0}}}),
        );
        template["model"]["conv"] = json!([{"channels": 0, "kernel": 0, "pool": 0}]);
        refuse_unknown_fields(&given, &template, "", &template)?;
        given.retain(|name, value| !(name == "target" && value.is_null()));
        if !given.contains_key("dataset") {
            return Err(missing("dataset"));
        }
        if let Some(Value::Array(sides)) =
            given.get_mut("features").and_then(|features| features.get_mut("image_shape"))
            && sides.len() == 2
        {
            sides.push(1.into());
        }
        // A class is a string, but one spelled `1` or `true` is naturally sent without quotes.
        if let Some(class @ (Value::Number(_) | Value::Bool(_))) = given.get_mut("positive_class") {
            *class = class.to_string().into();
        }
        given.entry("preset").or_insert("tuned".into());
        let draft = lay_over(&given, Spec::plain())?;
        Ok(Self { given, draft })
    }

    pub fn datasets(&self) -> DatasetIds {
        self.draft.datasets()
    }

    /// With the settings that an image set brings along, unless they were given.
    pub(crate) fn completed_for(&self, table: &Table) -> Result<Self, Error> {
        let Some(format) = table.pixel_format() else {
            return if self.gives("target") { Ok(self.clone()) } else { Err(missing("target")) };
        };
        let mut body = json!({"target": LABEL_COLUMN});
        let split = &self.draft.split;
        if table.position(SPLIT_COLUMN).is_some() && split.group.is_none() && split.time.is_none() {
            body["split"] = json!({"column": SPLIT_COLUMN});
        }
        merge(&mut body, &Value::Object(self.given.clone()));
        let shape = self.draft.features.image_shape.unwrap_or(format.shape);
        merge(&mut body, &json!({"features": {"image_shape": shape}}));
        Self::parse(body)
    }

    /// With `changes` laid over what was given.
    pub(crate) fn with(&self, changes: &Value) -> Result<Self, Error> {
        let mut body = Value::Object(self.given.clone());
        merge(&mut body, changes);
        Self::parse(body)
    }

    /// Fills in what was left out from the preset. `draft` has its task settled.
    pub(crate) fn resolve(&self, draft: &Spec, shape: &DataShape) -> Result<Spec, Error> {
        let preset = match draft.preset {
            Preset::Tuned => Spec::plain().tuned_for(draft, shape),
            Preset::Plain => Spec::plain(),
        };
        Ok(Spec { task: draft.task, ..lay_over(&self.given, preset)? })
    }

    /// Whether a refit may find its length with a pilot. A spec that is posted again gives both of
    /// these settings, and its `epochs` was only ever a cap.
    pub(crate) fn allows_pilot(&self) -> bool {
        self.draft.preset == Preset::Tuned
            && (self.gives("early_stopping") || !self.gives("optimizer.epochs"))
    }

    /// Whether the user gave the setting at this dotted path.
    pub(crate) fn gives(&self, path: &str) -> bool {
        let mut names = path.split('.');
        let first = names.next().and_then(|name| self.given.get(name));
        first.and_then(|first| names.try_fold(first, |value, name| value.get(name))).is_some()
    }
}

fn missing(field: &str) -> Error {
    Error::at(field, "missing_field", format!("`{field}` is required"))
}

fn lay_over(given: &Map<String, Value>, preset: Spec) -> Result<Spec, Error> {
    let (mut given, mut preset) = (Value::Object(given.clone()), json!(preset));
    if let Some(stopping) = given.get_mut("early_stopping").filter(|stopping| **stopping != false) {
        if *stopping == true {
            *stopping = json!(StoppingRule::USUAL);
        }
        if !preset["early_stopping"].is_object() {
            preset["early_stopping"] = json!(StoppingRule::USUAL);
        }
    }
    merge(&mut preset, &given);
    let spec: Spec = serde_path_to_error::deserialize(preset).map_err(|error| {
        let field = error.path().to_string();
        Error::at(
            &field,
            "invalid_value",
            format!("`{field}`: {}", in_plain_words(&error.inner().to_string())),
        )
    })?;
    spec.check()?;
    Ok(spec)
}

/// Many clients write 5 as `5.0`, which serde would refuse for a count.
fn make_whole(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(make_whole),
        Value::Object(fields) => fields.values_mut().for_each(make_whole),
        Value::Number(number) => {
            if let Some(whole) =
                number.as_f64().filter(|whole| whole.fract() == 0.0 && whole.abs() < 1e15)
            {
                *number = (whole as i64).into();
            }
        }
        _ => {}
    }
}

/// Objects merge field by field; anything else replaces.
pub fn merge(base: &mut Value, over: &Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (name, value) in over {
                merge(base.entry(name).or_insert(Value::Null), value);
            }
        }
        (base, over) => *base = over.clone(),
    }
}

/// Sets the dotted `path`. What is in the way, such as `"early_stopping": true`, becomes an object.
pub fn set_at(body: &mut Value, path: &str, value: Value) {
    let slot = path.split('.').fold(body, |parent, name| {
        if !parent.is_object() {
            *parent = json!({});
        }
        &mut parent[name]
    });
    *slot = value;
}

/// An object that is empty in the template, such as `features.types`, takes any names.
fn refuse_unknown_fields(
    given: &Map<String, Value>,
    known: &Value,
    prefix: &str,
    template: &Value,
) -> Result<(), Error> {
    for (name, value) in given {
        let path = format!("{prefix}{name}");
        match (known.get(name), value) {
            (None, _) => {
                let detail =
                    format!("there is no setting `{path}`{}", suggestion(name, prefix, template));
                return Err(Error::at(&path, "unknown_field", detail));
            }
            (Some(known @ Value::Object(fields)), Value::Object(given)) if !fields.is_empty() => {
                refuse_unknown_fields(given, known, &format!("{path}."), template)?;
            }
            (Some(Value::Array(items)), Value::Array(given)) => {
                let Some(known @ Value::Object(_)) = items.first() else { continue };
                for (at, item) in given.iter().enumerate() {
                    let Value::Object(item) = item else { continue };
                    refuse_unknown_fields(item, known, &format!("{path}[{at}]."), known)?;
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// The setting most like `name`, wherever it belongs; a tie goes to the object that it was put in.
fn suggestion(name: &str, prefix: &str, template: &Value) -> String {
    let name = SYNONYMS.iter().find(|(theirs, _)| *theirs == name).map_or(name, |(_, ours)| ours);
    let (mut candidates, mut objects) = (Vec::new(), vec![(String::new(), template)]);
    while let Some((parent, object)) = objects.pop() {
        for (field, value) in object.as_object().into_iter().flatten() {
            let bonus = if parent == prefix { 0.05 } else { 0.0 };
            candidates.push((
                format!("{parent}{field}"),
                likeness(name, field).map(|score| score + bonus),
            ));
            objects.push((format!("{parent}{field}."), value));
        }
    }
    hint_at_likeliest(candidates.iter().map(|(path, score)| (&**path, *score)))
}

/// serde's message, for people: without the names of Rust's types.
fn in_plain_words(message: &str) -> String {
    const WHOLE: &str = "a whole number, 0 or more";
    let types = [("u32", WHOLE), ("u64", WHOLE), ("usize", WHOLE), ("f64", "a number")];
    let reword = |message: String, (name, words)| {
        message.replace(&format!("expected {name}"), &format!("expected {words}"))
    };
    types.into_iter().fold(message.to_owned(), reword)
}
