//! `skewlab up`.

use std::fmt::Write;
use std::os::fd::AsFd;

use anyhow::Result;
use serde_json::json;
use skewlab_experiment::run::live::Publication;
use skewlab_experiment::run::up::{self, Options, Ready};
use skewlab_experiment::{Registry, Status};

use crate::inside::VisitArgs;
use crate::print;

/// Build a lab and keep it up, for other terminals and a browser to use
///
/// The scenario's background processes and events run, but its foreground processes do not. The
/// lab ends with this command, or on `skewlab down`.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  skewlab up app.toml --name demo --publish 8080:server:8000 --from client
  skewlab do cut client server --lab demo

Exit status: 0 done; 1 a process failed; 2 bad input, or the name or a port is taken.")]
pub struct Args {
    #[command(flatten)]
    lab: VisitArgs,
    /// The name by which --lab finds it [default: the scenario's]
    #[arg(long)]
    name: Option<String>,
    /// Make a host's TCP port available on 127.0.0.1. The first port may be 0 for any free one
    #[arg(long, value_name = "[PORT:]HOST:PORT", value_parser = publication)]
    publish: Vec<Publication>,
    /// Start published connections in this host, so that they cross the links
    #[arg(long, value_name = "HOST", requires = "publish")]
    from: Option<String>,
    /// For the Python package: print JSON, and end once the standard input is closed
    #[arg(long, hide = true)]
    attached: bool,
}

fn publication(text: &str) -> Result<Publication, String> {
    let number = |it: &str| it.parse().map_err(|_| format!("{it:?} is not a port"));
    let (outer_port, host, port) = match Vec::from_iter(text.split(':'))[..] {
        [outer, host, port] => (number(outer)?, host, number(port)?),
        [host, port] => (number(port)?, host, number(port)?),
        _ => return Err("write it as 8080:server:8000, or as server:8000".into()),
    };
    Ok(Publication {
        outer_port,
        host: host.into(),
        port,
        origin: None,
    })
}

pub fn run(registry: &Registry, mut args: Args) -> Result<Status> {
    let (visit, scenario) = args.lab.plan(registry)?;
    let name = args.name.unwrap_or_else(|| up::name_from(&scenario));
    (args.publish.iter_mut()).for_each(|it| it.origin.clone_from(&args.from));
    let input = std::io::stdin();
    let options = Options {
        name: &name,
        publications: &args.publish,
        lifeline: args.attached.then(|| input.as_fd()),
    };
    let (status, report) = up::run(&visit, &options, |ready| match args.attached {
        true => print(format!("{}\n", json!({ "control": ready.control }))),
        false => print(directions(&name, &ready)?),
    })?;
    if args.attached {
        print(format!("{report}\n"))?;
    }
    Ok(status)
}

fn directions(name: &str, Ready { shaper, ports, .. }: &Ready) -> Result<String> {
    let mut text = format!("The lab {name} is up. Links are shaped by {shaper}.\n");
    for (address, publication) in ports {
        let way = match &publication.origin {
            Some(origin) => format!("from {origin}"),
            None => "over no link".into(),
        };
        let Publication { host, port, .. } = publication;
        writeln!(text, "  {address} leads to port {port} of {host}, {way}")?;
    }
    write!(
        text,
        "\nIn another terminal:
  skewlab status --lab {name}
  skewlab on HOST --lab {name} -- COMMAND
  skewlab do FAULT --lab {name}

Ctrl-C or `skewlab down --lab {name}` ends it.\n"
    )?;
    Ok(text)
}
