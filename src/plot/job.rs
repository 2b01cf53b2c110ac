//! A job's learning curves.

use super::{Axis, Figure, Mark, Point, Role, Series, in_words};

/// More than a plot has pixels across. A longer curve keeps each stretch's lowest and highest value.
const MAX_STRETCHES: usize = 1000;

/// One score of a job. A curve has a value an epoch or else NaN, and is empty if the job has no such rows.
pub struct Learning<'a> {
    pub title: &'a str,
    pub metric: &'a str,
    pub train: &'a [f64],
    pub train_dev: &'a [f64],
    pub validation: &'a [f64],
    pub best_epoch: Option<u32>,
    pub reference: Option<f64>,
}

pub fn of_job(job: &Learning) -> Figure {
    let x = Axis::counting("Epoch", job.train.len());
    let mark = if job.train.len() > 1 { Mark::Line } else { Mark::Dots };
    let best_epoch = job.best_epoch.unwrap_or(0);
    let at_best =
        (best_epoch as usize).checked_sub(1).and_then(|at| job.validation.get(at).copied());
    let best = at_best.filter(|y| !y.is_nan()).map(|y| Point::at(best_epoch.into(), y));
    let series = vec![
        Series::level("Reference", &x, job.reference),
        Series::new("Training", Role::Train, mark, thinned(job.train)),
        Series::new("Train-dev", Role::TrainDev, mark, thinned(job.train_dev)),
        Series::new("Validation", Role::Validation, mark, thinned(job.validation)),
        Series::new(&format!("Best epoch: {best_epoch}"), Role::Best, Mark::Rings, best),
    ];
    Figure::new(job.title, x, &in_words(job.metric), series)
}

fn thinned(curve: &[f64]) -> Vec<Point> {
    let known: Vec<(u32, f64)> =
        (1..).zip(curve.iter().copied()).filter(|(_, value)| !value.is_nan()).collect();
    let by_value = |a: &&(u32, f64), b: &&(u32, f64)| a.1.total_cmp(&b.1);
    let mut kept: Vec<_> = (known.chunks(known.len().div_ceil(MAX_STRETCHES).max(1)))
        .flat_map(|stretch| [stretch.iter().min_by(by_value), stretch.iter().max_by(by_value)])
        .flatten()
        .collect();
    kept.sort_by_key(|(epoch, _)| *epoch);
    kept.dedup();
    kept.into_iter().map(|&(epoch, value)| Point::at(epoch.into(), value)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_curve_is_thinned_but_keeps_its_spikes() {
        let mut curve = vec![1.0; 1_000_000];
        (curve[123_456], curve[123_457], curve[9]) = (50.0, 0.1, f64::NAN);
        let points = thinned(&curve);
        assert!(points.len() <= 2 * MAX_STRETCHES);
        let spikes: Vec<_> = points.iter().filter(|p| p.y != 1.0).map(|p| (p.x, p.y)).collect();
        assert_eq!(spikes, [(123_457.0, 50.0), (123_458.0, 0.1)]);
    }
}
