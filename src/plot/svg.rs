//! Draws a [`Figure`] as SVG. plotters escapes the text.

use std::ops::Range;

use plotters::coord::Shift;
use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, ValueFormatter};
use plotters::element::DashedPathElement;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::{Axis, Figure, Mark, Role, Series};
use crate::domain::{Problem, Result};

const SIZE: (u32, u32) = (860, 500);
const LEFT: i32 = 24;
const INK: RGBColor = RGBColor(0x1c, 0x23, 0x30);
const GRID: RGBColor = RGBColor(0xe6, 0xe9, 0xef);
/// The viewer chooses the font, so the width of text can only be guessed.
const PIXELS_PER_CHAR: i32 = 7;

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;
type Pixel = (i32, i32);

impl Figure {
    pub fn to_svg(&self) -> Result<String> {
        let mut svg = String::new();
        self.draw(SVGBackend::with_string(&mut svg, SIZE).into_drawing_area())
            .map_err(Problem::internal)?;
        Ok(svg)
    }

    fn draw(&self, area: Area) -> Drawn {
        area.fill(&WHITE)?;
        let bold = ("sans-serif", 21, FontStyle::Bold).into_font().color(&INK);
        area.draw_text(&self.title, &bold, (LEFT, 20))?;
        let mut chart = ChartBuilder::on(&area)
            .margin(14)
            .margin_top(96)
            .margin_right(30)
            .x_label_area_size(46)
            .y_label_area_size(76)
            .build_cartesian_2d(self.x.clone(), self.y.clone())?;
        chart
            .configure_mesh()
            .disable_x_mesh()
            .light_line_style(TRANSPARENT)
            .bold_line_style(GRID)
            .axis_style(GRID)
            .label_style(text(Role::Aside, HPos::Left))
            .x_desc(&self.x.label)
            .y_desc(&self.y.label)
            .draw()?;
        let pixel = |x, y| chart.backend_coord(&(x, y));

        let [bottom, top] = self.y.range;
        for zone in &self.zones {
            let (start, end) = (pixel(zone.from, top), pixel(zone.to, bottom));
            area.draw(&Rectangle::new([start, end], colour(zone.role).mix(0.1).filled()))?;
            if end.0 - start.0 > width(zone.name) {
                let middle = (start.0.midpoint(end.0), start.1 - 10);
                area.draw_text(zone.name, &text(zone.role, HPos::Center), middle)?;
            }
        }
        let mut left = LEFT;
        for series in &self.series {
            draw_series(&area, series, &pixel)?;
            draw_key(&area, series, (left, 58))?;
            left += 44 + width(&series.name);
        }
        if self.series.is_empty() {
            let middle = (SIZE.0 as i32 / 2, SIZE.1 as i32 / 2);
            area.draw_text("Nothing to show", &text(Role::Aside, HPos::Center), middle)?;
        }
        area.present()
    }
}

fn draw_series(area: &Area, series: &Series, pixel: &dyn Fn(f64, f64) -> Pixel) -> Drawn {
    let (colour, points) = (colour(series.role), series.points.iter());
    let places: Vec<Pixel> = points.clone().map(|point| pixel(point.x, point.y)).collect();
    draw_marks(area, series, &places)?;
    for (point, (x, y)) in points.zip(places) {
        if series.mark == Mark::Bars {
            let corners = [(x - 40, y), (x + 40, pixel(point.x, 0.0).1)];
            area.draw(&Rectangle::new(corners, colour.mix(0.35).filled()))?;
        }
        if let Some([low, high]) = point.interval.map(|ends| ends.map(|y| pixel(point.x, y).1)) {
            let whisker =
                [(x - 5, low), (x + 5, low), (x, low), (x, high), (x - 5, high), (x + 5, high)];
            area.draw(&PathElement::new(whisker, colour.stroke_width(2)))?;
            area.draw(&Circle::new((x, y), 4, colour.filled()))?;
        }
    }
    Ok(())
}

fn draw_marks(area: &Area, series: &Series, places: &[Pixel]) -> Drawn {
    let colour = colour(series.role);
    let stroke = colour.stroke_width(2);
    match series.mark {
        Mark::Line | Mark::JoinedDots => area.draw(&PathElement::new(places, stroke))?,
        Mark::Dashes => area.draw(&DashedPathElement::new(places.to_vec(), 6, 5, stroke))?,
        Mark::Dots | Mark::Rings | Mark::Bars => {}
    }
    let (radius, style) = match series.mark {
        Mark::Dots | Mark::JoinedDots => (4, colour.filled()),
        Mark::Rings => (8, stroke),
        Mark::Line | Mark::Dashes | Mark::Bars => return Ok(()),
    };
    places.iter().try_for_each(|&place| area.draw(&Circle::new(place, radius, style)))
}

/// The series' entry in the legend.
fn draw_key(area: &Area, series: &Series, (x, y): Pixel) -> Drawn {
    match series.mark {
        Mark::Line | Mark::Dashes => draw_marks(area, series, &[(x, y), (x + 18, y)])?,
        Mark::Bars => {
            let style = colour(series.role).mix(0.35).filled();
            area.draw(&Rectangle::new([(x + 3, y - 6), (x + 15, y + 6)], style))?;
        }
        _ => draw_marks(area, series, &[(x + 9, y)])?,
    }
    area.draw_text(&series.name, &text(Role::Aside, HPos::Left).color(&INK), (x + 24, y))
}

fn width(text: &str) -> i32 {
    PIXELS_PER_CHAR * text.chars().count() as i32
}

fn text(role: Role, across: HPos) -> TextStyle<'static> {
    ("sans-serif", 16).into_font().color(&colour(role)).pos(Pos::new(across, VPos::Center))
}

/// Blue and orange stay apart under the common kinds of colour blindness.
fn colour(role: Role) -> RGBColor {
    match role {
        Role::Train | Role::Underfit => RGBColor(0x25, 0x63, 0xeb),
        Role::Validation => RGBColor(0xe8, 0x69, 0x0b),
        Role::TrainDev => RGBColor(0x93, 0x4f, 0xe0),
        Role::Best => RGBColor(0x0b, 0x8a, 0x5c),
        Role::Overfit => RGBColor(0xd1, 0x34, 0x45),
        Role::Aside => RGBColor(0x66, 0x70, 0x85),
    }
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (start, end): (i32, i32)) -> i32 {
        start + (self.share(*value).clamp(0.0, 1.0) * f64::from(end - start)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, _: Hint) -> Vec<f64> {
        self.ticks.iter().map(|tick| tick.at).collect()
    }

    fn range(&self) -> Range<f64> {
        self.range[0]..self.range[1]
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, value: &f64) -> String {
        let tick = self.ticks.iter().find(|tick| tick.at == *value);
        tick.map(|tick| tick.label.clone()).unwrap_or_default()
    }
}
