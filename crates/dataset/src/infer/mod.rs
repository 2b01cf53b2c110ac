//! Decides from all its rows what each column is, and makes the table.

mod context;
mod dates;
mod distinct;
mod labels;
mod missing_codes;
mod numbers;
mod shape;
mod strays;
mod times;

use context::{Choice, Context, LevelValues, Subject};
use distinct::Distinct;
use shape::{Shape, Surveyed, survey};
use strays::Tally;

use crate::cell::date::DateFormat;
use crate::cell::label::{is_blank, names_a_total};
use crate::cell::zone::Offsets;
use crate::error::{counted, listed, quoted};
use crate::grid::names::{DeclaredKind, Name, NameOrigin};
use crate::grid::{Column, Examples, Grid, Typed, lists};
use crate::options::Settings;
use crate::table::{Cells, MOST_SPELLINGS, Notation, expand, is_code_name};
use crate::{ColumnType, Error, Format, Parsed, Reading, Table, Warning};

const MOST_WARNINGS: usize = 100;

/// Reads a file with `scan`, which gets the columns that it must leave as text. It runs a second
/// time if later rows cast doubt on a column that was typed from the first ones.
pub fn scan_until_sure(scan: impl Fn(&[usize]) -> Result<Grid, Error>) -> Result<Grid, Error> {
    let mut grid = scan(&[])?;
    let doubtful: Vec<usize> =
        (0..grid.columns.len()).filter(|&at| is_doubtful(&grid.columns[at])).collect();
    if !doubtful.is_empty() {
        drop(grid);
        grid = scan(&doubtful)?;
    }
    Ok(grid)
}

fn is_doubtful(column: &Column) -> bool {
    let Column::Typed(typed) = column else { return false };
    let tally = || Tally {
        values: typed.values.iter().filter(|value| !value.is_nan()).count(),
        distinct_values: typed.distinct_at_least,
        strays: typed.strays.count,
        // Not known, so the least favourable for either rule that asks.
        distinct_strays: if typed.distinct_at_least > strays::MOST_CLASSES {
            usize::MAX
        } else {
            0
        },
    };
    typed.is_contradicted
        || typed.offsets.are_partial()
        || (typed.strays.count > 0 && !tally().is_column_of_values())
}

/// Types the columns that the rows so far show beyond doubt to be numbers or dates.
pub fn type_early(grid: &mut Grid, settings: &Settings, keep_as_text: &[usize]) {
    let (surveyed, mut context) =
        survey(grid.columns.clone(), &grid.names, &grid.places, grid.custom, settings);
    for (at, column) in surveyed.into_iter().enumerate() {
        let Surveyed::Text(distinct, shape) = column else { continue };
        let subject = context.subject(&grid.names[at], &distinct);
        let Ok(Choice { notation, doubt: None }) = shape.choose(&subject, &context) else {
            continue;
        };
        context.warnings.clear();
        let Some(values) = values(&subject, &notation, &mut context) else { continue };
        let needs_text = !context.warnings.is_empty()
            || !values.are_self_evident
            || keeps_spelling(&subject, &notation, &values.of_levels)
            || distinct.levels.iter().any(names_a_total);
        if !needs_text && keep_as_text.binary_search(&at).is_err() {
            grid.columns[at] = Column::Typed(typed(&distinct, notation, values));
        }
    }
}

/// Makes the table from a grid that is complete.
pub fn finish(mut grid: Grid, settings: &Settings, format: Format) -> Result<Parsed, Error> {
    lists::spread(&mut grid, settings)?;
    let Grid { names, columns, rows, places, repairs, mut warnings, custom, .. } = grid;
    if rows == 0 {
        return Err(Error::invalid("no_rows", "the file has no rows of data"));
    }
    let (surveyed, mut context) = survey(columns, &names, &places, custom, settings);
    let mut columns = Vec::new();
    for (name, column) in names.iter().zip(surveyed) {
        let n_warnings = context.warnings.len();
        let mut finished = match column {
            Surveyed::Typed(typed) => finish_typed(name, typed, &mut context),
            Surveyed::Text(distinct, shape) => finish_text(name, distinct, &shape, &mut context),
        };
        // Nothing about a column that the model does not use may trouble a prediction.
        if settings.is_predicting() && !context.trained.contains_key(name.text.as_str()) {
            context.warnings.truncate(n_warnings);
            finished = finished
                .or_else(|_| Ok((Reading::new(&name.text, ColumnType::Empty), Cells::Empty)));
        }
        let (mut reading, cells) = finished?;
        reading.is_index = name.declared.is_index;
        reading.list_len = name.declared.list_len;
        reading.had_subheading = name.declared.has_subheading;
        columns.push((reading, cells));
    }
    warnings.extend(repairs.warnings(places.word));
    let columns = drop_padding(&names, columns, &context, &mut warnings);
    if columns.is_empty() && !settings.is_predicting() {
        return Err(Error::invalid("no_rows", "the file has no columns of data"));
    }
    let mut table = Table::new(rows, columns);
    warnings.extend(missing_codes::apply(&mut table, settings)?);
    warnings.append(&mut context.warnings);
    if warnings.len() > MOST_WARNINGS {
        let more = warnings.drain(MOST_WARNINGS..).count();
        warnings.push(Warning::new(
            "more_warnings",
            format!("{} not shown.", counted(more, "more warning")),
        ));
    }
    Ok(Parsed { table, warnings, format })
}

/// Drops the nameless, empty columns that spare delimiters make, and reports the names we made up.
fn drop_padding(
    names: &[Name],
    columns: Vec<(Reading, Cells)>,
    context: &Context,
    warnings: &mut Vec<Warning>,
) -> Vec<(Reading, Cells)> {
    let has_header = names.iter().any(|name| name.origin != NameOrigin::Missing);
    let is_filled = |(_, cells): &(Reading, Cells)| !matches!(cells, Cells::Empty);
    let filled = columns.iter().position(is_filled).unwrap_or(0)
        ..=columns.iter().rposition(is_filled).unwrap_or(0);
    let (mut kept, mut renamed, mut dropped) = (Vec::new(), Vec::new(), 0);
    for (at, (name, column)) in names.iter().zip(columns).enumerate() {
        let is_padding = name.origin == NameOrigin::Missing
            && !is_filled(&column)
            && (has_header || !filled.contains(&at));
        if is_padding && !context.trained.contains_key(name.text.as_str()) {
            dropped += 1;
            continue;
        }
        if has_header && name.origin != NameOrigin::Given {
            renamed.push(format!("column {} is {}", at + 1, quoted(&name.text)));
        }
        kept.push(column);
    }
    if dropped > 0 {
        let detail = format!("{} with no name and no values dropped.", counted(dropped, "column"));
        warnings.push(Warning::new("empty_columns", detail));
    }
    if let count @ 1.. = renamed.len() {
        let detail = format!(
            "{} with an empty or repeated name renamed: {}.",
            counted(count, "column"),
            listed(renamed, count)
        );
        warnings.push(Warning::new("renamed_columns", detail));
    }
    kept
}

/// `None` if the notation is words.
fn values(subject: &Subject, notation: &Notation, context: &mut Context) -> Option<LevelValues> {
    match notation {
        Notation::Number(format) => Some(LevelValues {
            of_levels: numbers::values(subject, format, context),
            offsets: Offsets::default(),
            are_self_evident: !format.is_duration,
        }),
        Notation::Date(format) => Some(times::read(subject, format, context)),
        Notation::Words | Notation::Pixels(_) => None,
    }
}

fn is_used_as_labels(reading: &Reading) -> bool {
    matches!(reading.kind, ColumnType::Category | ColumnType::Text)
}

fn keeps_spelling(subject: &Subject, notation: &Notation, values: &[f64]) -> bool {
    let matters =
        || is_code_name(subject.name) || numbers::spelling_matters(subject.distinct, values);
    matches!(notation, Notation::Number(_))
        && subject.trained.map_or_else(matters, is_used_as_labels)
}

fn strays(distinct: &Distinct, values: &[f64]) -> Examples {
    distinct.examples(|at| numbers::is_stray(distinct.levels.get(at), values[at]))
}

fn typed(distinct: &Distinct, notation: Notation, values: LevelValues) -> Typed {
    let LevelValues { of_levels: ref values, offsets, .. } = values;
    let mut typed = Typed::new(notation, expand(values, &distinct.codes));
    typed.offsets = offsets;
    typed.strays = strays(distinct, values);
    typed.distinct_at_least = values.iter().filter(|value| !value.is_nan()).count();
    typed
}

fn finish_typed(
    name: &Name,
    typed: Typed,
    context: &mut Context,
) -> Result<(Reading, Cells), Error> {
    let Typed { notation, mut values, strays, offsets, .. } = typed;
    let (declared_zone, name) = (&name.declared.zone, name.text.as_str());
    let kind = if matches!(notation, Notation::Date(_)) {
        ColumnType::Datetime
    } else {
        ColumnType::Number
    };
    let mut filled = values.iter().filter(|value| !value.is_nan());
    match context.trained.get(name) {
        Some(trained)
            if !is_used_as_labels(trained)
                && filled.clone().take(strays.count).count() < strays.count =>
        {
            return Err(context.refuse_strays(name, kind, &strays));
        }
        _ => context.warn_of_strays(name, kind, &strays),
    }
    if filled.next().is_none() && !context.trained.contains_key(name) {
        return Ok((Reading::new(name, ColumnType::Empty), Cells::Empty));
    }
    let is_time_of_day = notation == Notation::Date(DateFormat::TimeOfDay);
    let mut reading = Reading::written(name, kind, notation);
    if kind == ColumnType::Datetime {
        let given = context.settings.time_zone.as_ref().filter(|_| !is_time_of_day);
        reading.zone =
            times::place(&mut values, declared_zone.clone().or_else(|| offsets.zone()), given);
    }
    values.shrink_to_fit();
    Ok((reading, Cells::Numbers(values)))
}

fn finish_text(
    column: &Name,
    mut distinct: Distinct,
    shape: &Shape,
    context: &mut Context,
) -> Result<(Reading, Cells), Error> {
    let is_padding = column.origin == NameOrigin::Missing && distinct.levels.iter().all(is_blank);
    let name = column.text.as_str();
    let trained = context.trained.get(name).copied();
    let subject = context.subject(column, &distinct);
    let Choice { notation, doubt } = shape.choose(&subject, context)?;
    context.warnings.extend(doubt);
    let mut gaps_were_na = false;
    let kind = match values(&subject, &notation, context) {
        Some(values) if !keeps_spelling(&subject, &notation, &values.of_levels) => {
            return finish_typed(column, typed(&distinct, notation, values), context);
        }
        Some(LevelValues { of_levels: values, .. }) => {
            context.warn_of_strays(name, ColumnType::Number, &strays(&distinct, &values));
            numbers::merge_spellings(&mut distinct, &values);
            match trained.is_none() && is_code_name(name) {
                true => labels::kind(name, &distinct),
                false => ColumnType::Number,
            }
        }
        None if is_padding && trained.is_none() => ColumnType::Empty,
        None => {
            gaps_were_na = labels::drop_missing(column, &mut distinct, context);
            if column.declared.kind == DeclaredKind::Strings && trained.is_none() {
                context.warnings.extend(numbers::kept_as_labels(name, &distinct));
            }
            finish_words(name, &mut distinct, trained, context)?
        }
    };
    let mut reading = Reading::written(name, kind, notation);
    reading.gaps_were_na = gaps_were_na;
    if kind == ColumnType::Empty {
        return Ok((reading, Cells::Empty));
    }
    if let Some(trained) = trained.filter(|trained| trained.kind == ColumnType::Category) {
        labels::respell(&mut distinct, trained, &reading);
        // The labels are now the training file's, and so is the way to get numbers from them.
        reading.notation = trained.notation.clone();
    }
    if distinct.levels.len() <= MOST_SPELLINGS && kind != ColumnType::Text {
        reading.spellings = distinct.levels.iter().map(str::to_owned).collect();
    }
    Ok((reading, Cells::Coded { levels: distinct.levels, codes: distinct.codes }))
}

fn finish_words(
    name: &str,
    distinct: &mut Distinct,
    trained: Option<&Reading>,
    context: &mut Context,
) -> Result<ColumnType, Error> {
    let undecoded =
        distinct.examples(|at| distinct.levels.get(at).contains(char::REPLACEMENT_CHARACTER));
    context.warn(
        "undecodable_text",
        name,
        &undecoded,
        "with a character that was lost in decoding, now or earlier (see `encoding`)",
    );
    let kind = match trained {
        Some(reading) if reading.kind == ColumnType::Text => ColumnType::Text,
        Some(_) => ColumnType::Category,
        None => labels::kind(name, distinct),
    };
    if kind == ColumnType::Category {
        context.settings.limits.check_categories(name, distinct.levels.len())?;
        context.warn(
            "merged_labels",
            name,
            &distinct.respaced,
            "merged with the same label without its odd spaces",
        );
        // A file to predict has too few rows to tell the usual spelling: training knows it.
        if trained.is_none_or(|reading| reading.spellings.is_empty()) {
            labels::merge_variants(name, distinct, context);
        }
    }
    Ok(kind)
}
