//! Prints figures beside their baselines and targets.

/// What a figure has to stay under.
#[derive(Clone, Copy)]
pub enum Target {
    TimesBaseline(f64),
    Absolute(f64),
    None,
}

pub fn heading(title: &str, baseline: &str) {
    println!("\n{title:<50} {:>12} {baseline:>12} {:>6}  target", "guard", "ratio");
}

pub fn row(what: &str, unit: &str, figure: f64, baseline: Option<f64>, target: Target) {
    let ratio = baseline.map(|baseline| figure / baseline);
    let verdict = |met| if met { "met" } else { "MISSED" };
    let target = match target {
        Target::TimesBaseline(most) => format!("{most}x: {}", verdict(ratio.unwrap() <= most)),
        Target::Absolute(most) => format!("{most} {unit}: {}", verdict(figure < most)),
        Target::None => String::new(),
    };
    let show = |value: f64| format!("{value:.1} {unit}");
    println!(
        "  {what:<48} {:>12} {:>12} {:>6}  {target}",
        show(figure),
        baseline.map(show).unwrap_or_default(),
        ratio.map(|ratio| format!("{ratio:.2}")).unwrap_or_default(),
    );
}

pub fn percentile(samples: &mut [f64], percent: usize) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[(samples.len() - 1) * percent / 100]
}

pub fn micros(duration: std::time::Duration) -> f64 {
    duration.as_secs_f64() * 1e6
}

/// User and system seconds of all children that have ended.
pub fn cpu_of_children() -> f64 {
    let stat = std::fs::read_to_string("/proc/self/stat").unwrap();
    let fields = stat.rsplit(')').next().unwrap().split_whitespace();
    let ticks: f64 = fields.skip(13).take(2).map(|field| field.parse::<f64>().unwrap()).sum();
    ticks / rustix::param::clock_ticks_per_second() as f64
}
