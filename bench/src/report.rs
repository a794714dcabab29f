//! Samples, and the Markdown tables that show them.

use std::time::Instant;

#[derive(Clone, Default)]
pub struct Samples(Vec<f64>);

impl Samples {
    pub fn add_milliseconds_since(&mut self, start: Instant) {
        self.add(start.elapsed().as_secs_f64() * 1000.0);
    }

    pub fn add(&mut self, value: f64) {
        self.0.push(value);
    }

    pub fn median(&self) -> f64 {
        self.percentile(50)
    }

    pub fn percentile(&self, percent: usize) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[(sorted.len() * percent).div_ceil(100) - 1]
    }
}

pub fn heading(title: &str) {
    println!("\n### {title}\n\n| measure | restamp | baseline | ratio | target |\n|---|---|---|---|---|");
}

/// A value beside its baseline, with the greatest ratio that meets the target, if there is one.
pub fn ratio(measure: &str, unit: &str, [value, baseline]: [f64; 2], target: Option<f64>) {
    let ratio = value / baseline;
    let target = target.map(|limit| verdict(ratio <= limit, &format!("{limit}×"))).unwrap_or_default();
    println!("| {measure} | {} | {} | {ratio:.2}× | {target} |", shown(value, unit), shown(baseline, unit));
}

/// A value that has a limit of its own.
pub fn absolute(measure: &str, unit: &str, value: f64, limit: Option<f64>) {
    let target = limit.map(|limit| verdict(value <= limit, &shown(limit, unit))).unwrap_or_default();
    println!("| {measure} | {} | | | {target} |", shown(value, unit));
}

fn verdict(is_met: bool, limit: &str) -> String {
    format!("at most {limit}: {}", if is_met { "met" } else { "MISSED" })
}

fn shown(value: f64, unit: &str) -> String {
    let decimals = [100.0, 10.0].iter().filter(|step| value < **step && value.fract() != 0.0).count();
    format!("{value:.decimals$} {unit}").trim_end().to_owned()
}
