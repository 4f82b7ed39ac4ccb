//! The cases as an SVG: a row for each, with bars for CPU, memory and speed.

use std::fmt;

use super::meter::Figures;
use super::report::{CaseReport, grouped};

const LEFT: usize = 180;
const TOP: usize = 64;
const PANEL: usize = 250;
const LONGEST_BAR: f64 = 180.0;
const BAR: usize = 13;
const ROW: usize = 3 * BAR + 12;

struct Panel {
    title: &'static str,
    figure: fn(&Figures) -> f64,
    label: fn(f64) -> String,
}

const PANELS: [Panel; 3] = [
    Panel {
        title: "CPU seconds per million events",
        figure: |run| run.cpu_seconds_per_million,
        label: |seconds| format!("{seconds:.1}"),
    },
    Panel {
        title: "Peak memory in MB",
        figure: |run| run.peak_rss_mb,
        label: grouped,
    },
    Panel {
        title: "Events per second",
        figure: |run| run.events_per_second,
        label: grouped,
    },
];

fn colour(process: &str) -> &'static str {
    match process {
        "Debezium" => "#e69f00",
        "db2stream" => "#0072b2",
        _ => "#999999",
    }
}

pub struct Chart<'a>(pub &'a [CaseReport]);

impl fmt::Display for Chart<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (width, height) = (LEFT + PANELS.len() * PANEL, TOP + self.0.len() * ROW);
        writeln!(
            f,
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="11" fill="#222">
<title>CPU, memory and speed of Debezium, db2stream and the floor</title>
<rect width="{width}" height="{height}" fill="#fff"/>
<text x="{}" y="22">Each group of bars has its own scale.</text>"##,
            LEFT + 2 * PANEL
        )?;
        for (x, process) in (LEFT..)
            .step_by(100)
            .zip(["Debezium", "db2stream", "floor"])
        {
            let (colour, text_x) = (colour(process), x + 16);
            writeln!(
                f,
                r#"<rect x="{x}" y="12" width="11" height="11" fill="{colour}"/><text x="{text_x}" y="22">{process}</text>"#
            )?;
        }
        for (x, panel) in (LEFT..).step_by(PANEL).zip(&PANELS) {
            writeln!(
                f,
                r#"<text x="{x}" y="52" font-size="12" font-weight="bold">{}</text>"#,
                panel.title
            )?;
        }
        for (top, case) in (TOP..).step_by(ROW).zip(self.0) {
            let name = case.name.replace('&', "&amp;").replace('<', "&lt;");
            writeln!(
                f,
                r#"<text x="10" y="{}" font-size="12">{name}</text>"#,
                top + 2 * BAR - 3
            )?;
            for (x, panel) in (LEFT..).step_by(PANEL).zip(&PANELS) {
                let values = || {
                    case.processes()
                        .map(|(process, runs)| (process, (panel.figure)(&runs.median)))
                };
                let largest = values()
                    .map(|(_, value)| value)
                    .fold(f64::MIN_POSITIVE, f64::max);
                for (y, (process, value)) in (top..).step_by(BAR).zip(values()) {
                    let length = LONGEST_BAR * value / largest;
                    writeln!(
                        f,
                        r#"<rect x="{x}" y="{y}" width="{length:.1}" height="{}" fill="{}"/><text x="{:.1}" y="{}">{}</text>"#,
                        BAR - 2,
                        colour(process),
                        x as f64 + length + 4.0,
                        y + BAR - 3,
                        (panel.label)(value)
                    )?;
                }
            }
        }
        writeln!(f, "</svg>")
    }
}
