//! Whether each column holds numbers, durations, dates or words.

use super::{Choice, Context, Distinct, Subject, dates, numbers};
use crate::cell::date::{self, DateFormat};
use crate::cell::missing::is_always_missing;
use crate::cell::number::NumberFormat;
use crate::grid::names::{DeclaredKind, Name};
use crate::grid::{Column, Custom, Places, Typed};
use crate::options::Settings;
use crate::table::Notation;
use crate::{ColumnType, Error};

pub enum Surveyed {
    Typed(Typed),
    Text(Distinct, Shape),
}

pub enum Shape {
    Numbers(numbers::Survey),
    Durations,
    Dates(dates::Survey),
    Words,
}

impl Shape {
    fn of(subject: &Subject, given: Option<&DateFormat>) -> Self {
        let Subject { name, declared, distinct, trained } = *subject;
        match trained.map(|reading| &reading.notation) {
            Some(Notation::Words) => Self::Words,
            Some(Notation::Date(format)) => {
                Self::Dates(dates::Survey::as_trained(distinct, format, given))
            }
            None if declared == DeclaredKind::Categories => Self::Words,
            None if declared == DeclaredKind::Strings => {
                // A month alone, such as `2024-01`, may as well be a code.
                let formats = [given.unwrap_or(&DateFormat::DayFirst), &DateFormat::MonthFirst];
                let is_date = |level: &str| {
                    is_always_missing(level)
                        || (level.len() >= 8
                            && formats.iter().any(|format| date::parse(level, format).is_some()))
                };
                let dates =
                    distinct.levels.iter().all(is_date).then(|| dates::Survey::of(distinct, given));
                dates.flatten().map_or(Self::Words, Self::Dates)
            }
            None if numbers::are_durations(distinct) => Self::Durations,
            _ => match numbers::Survey::of(distinct, trained.is_some()) {
                Some(numbers) if trained.is_some() => Self::Numbers(numbers),
                Some(numbers) => dates::Survey::of_numbers(name, distinct, given)
                    .map_or(Self::Numbers(numbers), Self::Dates),
                None => dates::Survey::of(distinct, given).map_or(Self::Words, Self::Dates),
            },
        }
    }

    pub fn choose(&self, subject: &Subject, context: &Context) -> Result<Choice, Error> {
        match self {
            Self::Numbers(survey) => survey.choose(subject, context),
            Self::Dates(survey) => survey.choose(subject, context),
            Self::Durations => Ok(Choice::sure(Notation::Number(NumberFormat::of_durations()))),
            Self::Words => Ok(Choice::sure(Notation::Words)),
        }
    }
}

/// Looks at each column alone, and gathers what one can tell another.
pub fn survey<'a>(
    columns: Vec<Column>,
    names: &[Name],
    places: &'a Places,
    custom: Custom,
    settings: &'a Settings<'a>,
) -> (Vec<Surveyed>, Context<'a>) {
    let trained = settings
        .expected
        .iter()
        .filter(|reading| reading.kind != ColumnType::Image)
        .map(|reading| (reading.name.as_str(), reading))
        .collect();
    let mut context = Context {
        settings,
        trained,
        places,
        custom,
        decimal: None,
        date_order: None,
        warnings: Vec::new(),
    };
    let (mut decimals, mut orders) = (Vec::new(), Vec::new());
    let survey_column = |(column, name): (Column, &Name)| match column {
        Column::Typed(typed) => {
            match &typed.notation {
                Notation::Number(format) => decimals.extend(format.decimal),
                Notation::Date(order @ (DateFormat::DayFirst | DateFormat::MonthFirst)) => {
                    orders.push(order.clone())
                }
                _ => {}
            }
            Surveyed::Typed(typed)
        }
        Column::Text(text) => {
            let distinct = Distinct::new(text);
            let shape = Shape::of(&context.subject(name, &distinct), settings.date_format.as_ref());
            match &shape {
                Shape::Numbers(survey) => decimals.extend(survey.evidence()),
                Shape::Dates(survey) => orders.extend(survey.evidence()),
                Shape::Durations | Shape::Words => {}
            }
            Surveyed::Text(distinct, shape)
        }
    };
    let surveyed = columns.into_iter().zip(names).map(survey_column).collect();
    (context.decimal, context.date_order) = (unanimous(decimals), unanimous(orders));
    (surveyed, context)
}

fn unanimous<T: PartialEq>(mut votes: Vec<T>) -> Option<T> {
    votes.dedup();
    votes.pop().filter(|_| votes.is_empty())
}
