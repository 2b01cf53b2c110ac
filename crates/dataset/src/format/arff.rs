//! Weka's ARFF: attributes with their types, and then rows, full or sparse.

use super::native::{Native, Value};
use super::text::TextInput;
use crate::error::{counted, quoted};
use crate::grid::names::{DeclaredKind, name_columns};
use crate::grid::{Custom, Grid};
use crate::options::Settings;
use crate::{Error, Format, Parsed, Warning, infer};

pub fn is_arff(head: &str) -> bool {
    let mut lines =
        head.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('%'));
    lines.next().is_some_and(|line| keyword(line).0 == "@relation")
}

/// In lower case, and what follows it.
fn keyword(line: &str) -> (String, &str) {
    let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    (word.to_lowercase(), rest.trim_start())
}

struct Attribute {
    name: String,
    kind: DeclaredKind,
    is_numeric: bool,
    /// What a sparse row leaves out: 0, or a nominal's first value.
    zero: String,
}

impl Attribute {
    fn value(&self, text: String, line: u64) -> Result<Value<'static>, Error> {
        if !self.is_numeric || text.is_empty() {
            return Ok(if text.is_empty() { Value::Missing } else { Value::Text(text.into()) });
        }
        let number = text.parse().map(Value::Integer).or_else(|_| text.parse().map(Value::Float));
        number.map_err(|_| {
            invalid(
                line,
                &format!("has {} for the numeric attribute {}", quoted(&text), quoted(&self.name)),
            )
        })
    }
}

fn invalid(line: u64, what: &str) -> Error {
    Error::invalid("invalid_arff", format!("line {line} {what}"))
}

pub fn read(text: &TextInput, settings: &Settings) -> Result<Parsed, Error> {
    let (mut attributes, mut columns) = (Vec::new(), Vec::new());
    let (mut grid, mut has_weights) = (None::<Grid>, false);
    text.each_line(|line, number| {
        match (&mut grid, line.starts_with('@').then(|| keyword(line))) {
            _ if line.starts_with('%') => {}
            (None, Some((word, rest))) if word == "@attribute" => {
                attributes.push(attribute(rest, number)?);
                settings.limits.check_columns(attributes.len())?;
            }
            (None, Some((word, _))) if word == "@data" => {
                let headings: Vec<_> = attributes.iter().map(|attribute| &attribute.name).collect();
                let mut names = name_columns(&headings, settings.expected);
                names
                    .iter_mut()
                    .zip(&attributes)
                    .for_each(|(name, own)| name.declared.kind = own.kind);
                columns = names.iter().map(|name| Native::new(name, settings)).collect();
                grid = Some(Grid::new(names, "line"));
            }
            (None, _) => {}
            (Some(grid), _) => {
                settings.limits.check_table(8 * (grid.rows as u64 + 1) * columns.len() as u64)?;
                let (cells, is_weighted) = row(line, number, &attributes)?;
                has_weights |= is_weighted;
                for ((column, cell), attribute) in columns.iter_mut().zip(cells).zip(&attributes) {
                    column.push(
                        cell.map_or(Ok(Value::Missing), |text| attribute.value(text, number))?,
                    )?;
                }
                grid.end_row(number);
            }
        }
        Ok(())
    })?;
    let mut grid = grid.ok_or_else(|| Error::invalid("no_rows", "the ARFF file has no `@data`"))?;
    (grid.columns, grid.custom) =
        (columns.into_iter().map(Native::finish).collect(), Custom::DecimalPoint);
    grid.warnings.extend(
        has_weights.then(|| Warning::new("ignored_weights", "The rows' weights were not read.")),
    );
    infer::finish(grid, settings, Format::of("arff"))
}

fn attribute(mut rest: &str, line: u64) -> Result<Attribute, Error> {
    let unnamed = || invalid(line, "has an attribute with no name");
    let name = take_value(&mut rest, &[' ', '\t', '{']).ok_or_else(unnamed)?.ok_or_else(unnamed)?;
    let (kind, zero) =
        match (rest.strip_prefix('{'), keyword(rest).0.split('[').next().unwrap_or_default()) {
            (Some(mut values), _) => (
                DeclaredKind::Categories,
                take_value(&mut values, &[',', '}']).flatten().unwrap_or_default(),
            ),
            (None, "numeric" | "real" | "integer") => (DeclaredKind::Unknown, "0".to_owned()),
            (None, "date") => (DeclaredKind::Unknown, String::new()),
            (None, "string") => (DeclaredKind::Strings, String::new()),
            (None, kind) => {
                return Err(invalid(
                    line,
                    &format!(
                        "gives {} the type {}, which is not read",
                        quoted(&name),
                        quoted(kind)
                    ),
                ));
            }
        };
    Ok(Attribute {
        name,
        kind,
        is_numeric: kind == DeclaredKind::Unknown && !zero.is_empty(),
        zero,
    })
}

/// A cell for each attribute, and whether the row has a weight.
fn row(
    line: &str,
    number: u64,
    attributes: &[Attribute],
) -> Result<(Vec<Option<String>>, bool), Error> {
    let unclosed =
        || Error::invalid("unclosed_quote", format!("a quote on line {number} is never closed"));
    let mut cells = Vec::with_capacity(attributes.len());
    let mut rest = line;
    if let Some(pairs) = line.strip_prefix('{') {
        cells.extend(attributes.iter().map(|attribute| Some(attribute.zero.clone())));
        rest = pairs.trim_start();
        while !rest.starts_with('}') {
            let index = take_value(&mut rest, &[' ', '\t'])
                .flatten()
                .and_then(|index| index.parse::<usize>().ok());
            let cell = index.and_then(|index| cells.get_mut(index));
            *cell
                .ok_or_else(|| invalid(number, "has a sparse value with no attribute's index"))? =
                take_value(&mut rest, &[',', '}']).ok_or_else(unclosed)?;
            rest = rest.trim_start_matches([',', ' ']);
        }
        return Ok((cells, rest.contains('{')));
    }
    // Weka takes tabs and spaces for commas.
    let stops: &[char] = if line.contains(',') || attributes.len() == 1 {
        &[',', '\t', '%']
    } else {
        &[' ', '\t', '%']
    };
    while !(rest.is_empty()
        || rest.starts_with('%')
        || (cells.len() == attributes.len() && rest.starts_with('{')))
    {
        cells.push(take_value(&mut rest, stops).ok_or_else(unclosed)?);
        rest = rest.strip_prefix(',').unwrap_or(rest).trim_start();
    }
    if cells.len() != attributes.len() {
        let (cells, attributes) =
            (counted(cells.len(), "value"), counted(attributes.len(), "attribute"));
        return Err(Error::invalid(
            "ragged_row",
            format!("line {number} has {cells}, but the file declares {attributes}"),
        ));
    }
    Ok((cells, rest.starts_with('{')))
}

/// Takes a value off `rest`, in quotes or up to one of `stops`. It is `None` for a bare `?`, and the
/// whole is `None` if a quote is never closed.
fn take_value(rest: &mut &str, stops: &[char]) -> Option<Option<String>> {
    let text = rest.trim_start();
    let Some(quote) = text.chars().next().filter(|first| matches!(first, '\'' | '"')) else {
        let (value, after) = text.split_at(text.find(stops).unwrap_or(text.len()));
        *rest = after.trim_start();
        return Some(Some(value.trim_end().to_owned()).filter(|value| value != "?"));
    };
    let (mut value, mut characters) = (String::new(), text[1..].chars());
    loop {
        value.push(match characters.next()? {
            character if character == quote => break,
            '\\' => match characters.next()? {
                'n' | 'r' => '\n',
                't' => '\t',
                other => other,
            },
            other => other,
        });
    }
    *rest = characters.as_str().trim_start();
    Some(Some(value))
}
