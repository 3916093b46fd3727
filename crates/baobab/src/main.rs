//! The command line: parse, call the core, show what it reports.

mod args;
mod completion;
mod manual;
mod request;
mod signals;
mod ui;

use std::process::ExitCode;

use baobab_core::{Command, Interrupt, Options};
use clap::Parser;
use clap::error::ErrorKind;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use args::Cli;
use request::Request;
use ui::{Screen, Stream, Ui};

fn main() -> ExitCode {
    completion::answer_shell();
    let interrupt = Interrupt::default();
    let screen = Screen::new(interrupt.clone());
    let code = match Cli::try_parse() {
        Ok(cli) => run(cli, &screen, interrupt).unwrap_or_else(|error| {
            screen.say(Stream::Err, &ui::error(&error.to_string()));
            1
        }),
        Err(error) => explain_usage(&error, &screen),
    };
    match screen.lost_output() {
        Some(error) => {
            screen.say(Stream::Err, &ui::error(&format!("can't write to standard output: {error}")));
            code.max(1).into()
        }
        None => code.into(),
    }
}

fn run(cli: Cli, screen: &Screen, interrupt: Interrupt) -> std::io::Result<u8> {
    start_debug_log(cli.debug);
    let view = cli.view();
    match cli.into_request() {
        Request::Core(command, options) => {
            return execute(&command, &options, &Ui::new(screen.clone(), view, &command, &options), interrupt);
        }
        Request::Completions(shell) => screen.say(Stream::Out, &completion::script(&shell)?),
        Request::ManPages(dir) => manual::write_man_pages(&dir)?,
        Request::Reference => screen.say(Stream::Out, &manual::reference()),
    }
    Ok(0)
}

/// The core's future stays on this thread; the one worker hears signals even while this one is busy.
fn execute(command: &Command, options: &Options, ui: &Ui, interrupt: Interrupt) -> std::io::Result<u8> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    signals::watch(&runtime, interrupt.clone(), ui.on_interrupt())?;
    let summary = runtime.block_on(baobab_core::execute(command, options, ui, interrupt));
    // An abandoned request to a dead server must not hold up the exit.
    runtime.shutdown_background();
    Ok(summary.exit_code)
}

/// clap would exit with 2, which here means that changes are pending.
fn explain_usage(error: &clap::Error, screen: &Screen) -> u8 {
    let rendered = error.render();
    if !error.use_stderr() {
        screen.say(Stream::Out, &rendered.ansi().to_string());
        return 0;
    }
    let is_help = error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand;
    let text = rendered.to_string();
    let text = if is_help { "a command is missing" } else { text.trim_start_matches("error: ") };
    if std::env::args_os().take_while(|word| word != "--").any(|word| word == "--json") {
        screen.say(Stream::Out, &ui::usage_error_events(text));
    } else if is_help {
        screen.say(Stream::Err, &rendered.ansi().to_string());
    } else {
        screen.say(Stream::Err, &ui::error(text));
    }
    1
}

/// `--debug` shows all of baobab's own; RUST_LOG, or BAOBAB_LOG, chooses by module and level.
fn start_debug_log(debug: bool) {
    let asked =
        ["BAOBAB_LOG", "RUST_LOG"].iter().find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()));
    let asked = if debug { Some("baobab=debug".into()) } else { asked };
    if let Some(targets) = asked.and_then(|asked| asked.parse::<Targets>().ok()) {
        let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).log_internal_errors(false);
        tracing_subscriber::registry().with(lines).with(targets).init();
    }
}
