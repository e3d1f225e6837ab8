//! What is measured, and what it is held against.

use std::{collections::BTreeMap, fmt};

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Contender {
    Tallyard,
    KubeScheduler,
    /// The calls that the work cannot do without, with no scheduler.
    Ceiling,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Figure {
    PodsPerSecond,
    FirstBindSeconds,
    AllBoundSeconds,
    AllDoneSeconds,
    MedianMilliseconds,
    P99Milliseconds,
    SmallJobSeconds,
    HandoverSeconds,
    TakeoverSeconds,
    WritesStopSeconds,
    StatusGapSeconds,
    CpuSeconds,
    IdleCpuPercent,
    PeakRssMebibytes,
    ApiServerCpuSeconds,
    WritesPerPod,
}

#[derive(Clone, Copy, Serialize)]
pub enum Target {
    /// Times kube-scheduler's figure.
    AtLeastTimes(f64),
    AtMostTimes(f64),
    Under(f64),
}

/// One contender's run.
#[derive(Default, Serialize)]
pub struct Sample {
    pub figures: BTreeMap<Figure, f64>,
    pub writes: BTreeMap<String, usize>,
}

/// One piece of work.
#[derive(Serialize)]
pub struct Row {
    pub title: String,
    pub targets: BTreeMap<Figure, Target>,
    pub medians: BTreeMap<Figure, BTreeMap<Contender, f64>>,
    pub samples: BTreeMap<Contender, Vec<Sample>>,
    pub failures: Vec<String>,
}

#[derive(Serialize)]
pub struct Results {
    pub machine: String,
    pub kubernetes: String,
    pub runs: usize,
    pub scale: f64,
    pub rows: Vec<Row>,
}

impl Row {
    pub fn new(title: String, targets: &[(Figure, Target)]) -> Self {
        let targets = targets.iter().copied().collect();
        Self { title, targets, medians: BTreeMap::new(), samples: BTreeMap::new(), failures: Vec::new() }
    }

    pub fn add(&mut self, contender: Contender, sample: Sample) {
        let figures: Vec<_> = sample.figures.keys().copied().collect();
        self.samples.entry(contender).or_default().push(sample);
        for figure in figures {
            let median = percentile(self.values(figure, contender).collect(), 50);
            self.medians.entry(figure).or_default().insert(contender, median);
        }
    }

    pub fn values(&self, figure: Figure, contender: Contender) -> impl Iterator<Item = f64> {
        self.samples
            .get(&contender)
            .into_iter()
            .flatten()
            .filter_map(move |sample| sample.figures.get(&figure).copied())
    }

    /// Tallyard's median over kube-scheduler's.
    pub fn ratio(&self, figure: Figure) -> Option<f64> {
        let ratio = self.median(figure, Contender::Tallyard)? / self.median(figure, Contender::KubeScheduler)?;
        ratio.is_finite().then_some(ratio)
    }

    /// A target is not met if any run failed, since the others are then the lucky ones.
    pub fn meets(&self, figure: Figure, target: Target) -> bool {
        let is_met = match target {
            Target::AtLeastTimes(least) => self.ratio(figure).is_some_and(|ratio| ratio >= least),
            Target::AtMostTimes(most) => self.ratio(figure).is_some_and(|ratio| ratio <= most),
            Target::Under(limit) => self.median(figure, Contender::Tallyard).is_some_and(|value| value < limit),
        };
        is_met && self.failures.is_empty()
    }

    pub fn median(&self, figure: Figure, contender: Contender) -> Option<f64> {
        self.medians.get(&figure)?.get(&contender).copied()
    }
}

/// By nearest rank, so it is always one of the values.
pub fn percentile(mut values: Vec<f64>, percent: usize) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get((values.len() * percent).div_ceil(100).saturating_sub(1)).copied().unwrap_or(f64::NAN)
}

/// To three significant digits, or whole.
pub fn rounded(value: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].into_iter().filter(|&step| value < step).count();
    format!("{value:.decimals$}")
}

impl fmt::Display for Contender {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Tallyard => "Tallyard",
            Self::KubeScheduler => "kube-scheduler",
            Self::Ceiling => "Bare calls",
        })
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::PodsPerSecond => "Pods bound a second",
            Self::FirstBindSeconds => "First bind (s)",
            Self::AllBoundSeconds => "All bound (s)",
            Self::AllDoneSeconds => "All recorded as done (s)",
            Self::MedianMilliseconds => "Median wait (ms)",
            Self::P99Milliseconds => "p99 wait (ms)",
            Self::SmallJobSeconds => "A new small job is bound (s)",
            Self::HandoverSeconds => "After a clean stop (s)",
            Self::TakeoverSeconds => "After a kill (s)",
            Self::WritesStopSeconds => "All writes stop (s)",
            Self::StatusGapSeconds => "Longest gap in the status of a kind (s)",
            Self::CpuSeconds => "CPU (s)",
            Self::IdleCpuPercent => "CPU at rest (% of a core)",
            Self::PeakRssMebibytes => "Peak RSS (MiB)",
            Self::ApiServerCpuSeconds => "API server's CPU (s)",
            Self::WritesPerPod => "API writes per pod",
        })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::AtLeastTimes(times) => write!(out, "at least {times}×"),
            Self::AtMostTimes(times) => write!(out, "at most {times}×"),
            Self::Under(limit) => write!(out, "under {limit}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_judged_on_medians_and_missed_if_a_run_failed() {
        let rate = Figure::PodsPerSecond;
        let mut row = Row::new(String::new(), &[]);
        for (contender, rates) in
            [(Contender::Tallyard, [9000.0, 100.0, 900.0]), (Contender::KubeScheduler, [300.0, 1.0, 400.0])]
        {
            for value in rates {
                row.add(contender, Sample { figures: [(rate, value)].into(), ..Sample::default() });
            }
        }
        for (met, missed) in [
            (Target::AtLeastTimes(3.0), Target::AtLeastTimes(3.1)),
            (Target::AtMostTimes(3.0), Target::AtMostTimes(2.9)),
            (Target::Under(901.0), Target::Under(900.0)),
        ] {
            assert!(row.meets(rate, met) && !row.meets(rate, missed));
        }
        assert!(!row.meets(Figure::CpuSeconds, Target::Under(1.0)));
        row.failures.push("it crashed".into());
        assert!(!row.meets(rate, Target::AtLeastTimes(3.0)));
    }

    #[test]
    fn a_percentile_is_the_value_at_its_rank() {
        assert_eq!(percentile((1..=200).rev().map(f64::from).collect(), 99), 198.0);
        assert_eq!(percentile(vec![7.0], 99), 7.0);
    }
}
