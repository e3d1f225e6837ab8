//! A replay over time, as SVG: each queue's use of the busiest resource, and its jobs that wait.

use itertools::Itertools;
use svg::{
    Document, Node,
    node::element::{Line, Polygon, Rectangle, Text},
};
use tallyard_reconciler::Names;
use tallyard_scheduler::{Map, Resource};
use tallyard_sim::replay::{Job, Run};

use super::report::{Report, seconds, unit_for};
use crate::output::plain;

/// Told apart with any colour vision. The last is for all the queues that are left over.
const COLOURS: [&str; 7] = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#999999"];
const STEPS: usize = 240;
const LEFT: f64 = 60.0;
const PLOT_WIDTH: f64 = 720.0;
const PLOT_HEIGHT: f64 = 180.0;
const WIDTH: f64 = 1000.0;
const HEIGHT: f64 = 560.0;

/// For each colour, an average for each step of time.
struct Series {
    layers: Vec<[f64; STEPS]>,
    start_seconds: f64,
    span_seconds: f64,
}

pub fn draw(report: &Report, jobs: &[Job], runs: &[Run], names: &Names) -> String {
    let use_of = |resource: Resource| report.total.utilisation[names.name_of(resource)];
    let busiest = report.capacity.iter().max_by(|one, other| use_of(one.0).total_cmp(&use_of(other.0)));
    let (resource, capacity) = busiest.unwrap_or((Resource::CPU, 1));

    let queues = report.queues.iter().sorted_by_key(|queue| std::cmp::Reverse(queue.jobs));
    let layer_of: Map<&str, usize> =
        queues.zip(0..).map(|(queue, rank)| (&*queue.name, rank.min(COLOURS.len() - 1))).collect();
    let (mut used, mut waiting) = (Series::new(report), Series::new(report));
    for Run { job, start, end, .. } in runs {
        let percent = 100.0 * jobs[*job].resources.get(resource) as f64 / capacity as f64;
        used.add(layer_of[&*jobs[*job].queue], seconds(*start), seconds(*end), percent);
    }
    for (job, times) in jobs.iter().zip(&report.jobs) {
        waiting.add(
            layer_of[&*job.queue],
            times.submit_seconds,
            times.start_seconds.unwrap_or(report.end_seconds),
            1.0,
        );
    }

    let mut chart = Document::new().set("viewBox", (0, 0, WIDTH, HEIGHT)).set("width", WIDTH).set("height", HEIGHT);
    chart = chart.set("font-family", "sans-serif").set("font-size", 12).set("fill", "#333");
    chart.append(rectangle(0.0, 0.0, WIDTH, HEIGHT, "white"));
    chart.append(text(LEFT, 30.0, &report.headline()).set("font-size", 16).set("font-weight", "bold"));
    used.plot(&mut chart, 76.0, &format!("{} in use, % of the cluster", names.name_of(resource)), 100.0);
    waiting.plot(&mut chart, 326.0, "jobs waiting", 4.0 * round_step(waiting.peak().max(4.0) / 4.0));
    for (rank, name) in layer_of.keys().take(COLOURS.len()).enumerate() {
        let (x, y) = (LEFT + PLOT_WIDTH + 24.0, 76.0 + 20.0 * rank as f64);
        let is_shared = rank == COLOURS.len() - 1 && layer_of.len() > COLOURS.len();
        chart.append(rectangle(x, y, 12.0, 12.0, COLOURS[rank]));
        chart.append(text(x + 18.0, y + 10.0, if is_shared { "other queues" } else { name }));
    }
    format!("{chart}\n")
}

impl Series {
    fn new(report: &Report) -> Self {
        Self {
            layers: vec![[0.0; STEPS]; report.queues.len().min(COLOURS.len())],
            start_seconds: report.start_seconds,
            span_seconds: (report.end_seconds - report.start_seconds).max(1.0),
        }
    }

    fn add(&mut self, layer: usize, from_seconds: f64, to_seconds: f64, amount: f64) {
        let [from, to] =
            [from_seconds, to_seconds].map(|time| (time - self.start_seconds) / self.span_seconds * STEPS as f64);
        for step in from as usize..(to.ceil() as usize).min(STEPS) {
            self.layers[layer][step] += amount * (to.min(step as f64 + 1.0) - from.max(step as f64));
        }
    }

    /// The sum of the lowest `layers`.
    fn stacked(&self, layers: usize, step: usize) -> f64 {
        self.layers[..layers].iter().map(|layer| layer[step]).sum()
    }

    fn peak(&self) -> f64 {
        (0..STEPS).map(|step| self.stacked(self.layers.len(), step)).fold(0.0, f64::max)
    }

    fn plot(&self, chart: &mut Document, top: f64, title: &str, most: f64) {
        let bottom = top + PLOT_HEIGHT;
        let height = |value: f64| bottom - PLOT_HEIGHT * value / most;
        chart.append(text(LEFT, top - 12.0, title).set("font-weight", "bold"));
        for value in (0..=4).map(|quarter| most * f64::from(quarter) / 4.0) {
            let line = Line::new().set("x1", LEFT).set("x2", LEFT + PLOT_WIDTH).set("stroke", "#ddd");
            chart.append(line.set("y1", height(value)).set("y2", height(value)));
            chart.append(text(LEFT - 8.0, height(value) + 4.0, &value.to_string()).set("text-anchor", "end"));
        }
        // Each layer is drawn from the axis up, and the lower ones cover it.
        for layer in (0..self.layers.len()).rev() {
            let outline = (0..STEPS).flat_map(|step| {
                [step, step + 1].map(|edge| (PLOT_WIDTH * edge as f64 / STEPS as f64, self.stacked(layer + 1, step)))
            });
            let outline = outline.chain([(PLOT_WIDTH, 0.0), (0.0, 0.0)]);
            let points = outline.map(|(x, value)| format!("{},{:.1}", LEFT + x, height(value))).join(" ");
            chart.append(Polygon::new().set("points", points).set("fill", COLOURS[layer]));
        }
        let (unit_name, unit) = unit_for(self.span_seconds);
        let span = self.span_seconds / unit;
        for tick in (0..=span as usize).step_by(round_step((span / 10.0).max(1.0)) as usize) {
            let x = LEFT + PLOT_WIDTH * tick as f64 / span;
            chart.append(text(x, bottom + 16.0, &tick.to_string()).set("text-anchor", "middle"));
        }
        chart.append(text(LEFT + PLOT_WIDTH / 2.0, bottom + 34.0, unit_name).set("text-anchor", "middle"));
    }
}

/// The least of 1, 2, 5, 10, 20 and so on that is at least `step`.
fn round_step(step: f64) -> f64 {
    let power = 10f64.powf(step.log10().floor());
    [1.0, 2.0, 5.0].into_iter().map(|factor| factor * power).find(|&round| round >= step).unwrap_or(10.0 * power)
}

/// The library escapes the words.
fn text(x: f64, y: f64, words: &str) -> Text {
    Text::new(plain(words)).set("x", x).set("y", y)
}

fn rectangle(x: f64, y: f64, width: f64, height: f64, colour: &str) -> Rectangle {
    Rectangle::new().set("x", x).set("y", y).set("width", width).set("height", height).set("fill", colour)
}
