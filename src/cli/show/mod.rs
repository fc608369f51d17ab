//! `top` and `report`: show the cluster's ChurnReports, once or as they change.

mod follow;
mod reading;

use std::process::ExitCode;

use anyhow::Result;

use super::filter::Filter;
use super::output::{OutputArgs, terminal};
use super::stdio::print;
use crate::cluster::{self, ClusterArgs};
use crate::render::{Format, TopLayout, View};
use crate::sources::audit_log::Moment;
use reading::Query;

#[derive(Debug, clap::Args)]
struct SharedArgs {
    /// Only these controllers, as `top` or `kubectl get churnreports` names them
    #[arg(value_name = "CONTROLLER", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    names: Vec<String>,

    /// Only what has happened since then: a length of time such as 5m, or a time (UTC unless it says otherwise)
    #[arg(long, visible_alias = "since-time", value_name = "WHEN")]
    since: Option<Moment>,

    /// Keep showing it as it changes
    #[arg(short, long)]
    watch: bool,

    #[command(flatten)]
    target: ClusterArgs,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
enum TopFormat {
    /// One row for each controller
    #[default]
    Text,
    /// With the waste, the namespaces, a timeline, and the reason for what enforce would do
    Wide,
    /// As `report -o json`
    Json,
    /// As `report -o yaml`
    Yaml,
}

#[derive(Debug, clap::Args)]
pub struct TopArgs {
    /// The format of the table
    #[arg(short = 'o', long = "output", value_enum, default_value_t)]
    format: TopFormat,

    /// Print only the rows. Any notes go to standard error
    #[arg(long)]
    no_headers: bool,

    #[command(flatten)]
    shared: SharedArgs,

    #[command(flatten)]
    filter: Filter,
}

#[derive(Debug, clap::Args)]
pub struct ReportArgs {
    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    shared: SharedArgs,
}

/// How the findings are laid out.
#[derive(Clone, Copy)]
enum Layout {
    Top(TopLayout),
    Report(Format),
}

impl Layout {
    /// The text for standard output, and that for standard error.
    fn render(self, view: View<'_>) -> Result<(String, String)> {
        let view = view.on(terminal());
        Ok(match self {
            Self::Report(format) => (view.render(format)?, String::new()),
            Self::Top(table) if table.no_headers => (view.top(table), view.below_top()?),
            Self::Top(table) => (view.top(table) + &view.below_top()?, String::new()),
        })
    }
}

pub async fn top(args: TopArgs) -> Result<ExitCode> {
    let layout = match args.format {
        TopFormat::Json => Layout::Report(Format::Json),
        TopFormat::Yaml => Layout::Report(Format::Yaml),
        table => Layout::Top(TopLayout { wide: table == TopFormat::Wide, no_headers: args.no_headers }),
    };
    show(args.shared, &args.filter, layout).await
}

pub async fn report(args: ReportArgs) -> Result<ExitCode> {
    show(args.shared, &args.output.filter, Layout::Report(args.output.format)).await
}

async fn show(args: SharedArgs, filter: &Filter, layout: Layout) -> Result<ExitCode> {
    let client = cluster::connect(&args.target).await?;
    let filter = super::scope::resolve(&client, filter).await?;
    let query = Query { client, filter, names: args.names, since: args.since };
    if args.watch {
        let separator = match layout {
            Layout::Report(Format::Markdown | Format::Html | Format::Junit) => {
                anyhow::bail!("--watch needs a format that can be repeated: text, json or yaml")
            }
            Layout::Report(Format::Json) => follow::Repeat::After(""),
            Layout::Report(Format::Yaml) => follow::Repeat::After("---\n"),
            Layout::Report(Format::Text) | Layout::Top(_) => follow::Repeat::InPlace,
        };
        follow::run(&query, separator, |view| layout.render(view)).await?;
    } else {
        let (shown, aside) = layout.render(query.read().await?.view())?;
        print(&shown)?;
        eprint!("{aside}");
    }
    Ok(ExitCode::SUCCESS)
}
