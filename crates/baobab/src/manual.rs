//! The man pages and the command reference, both made from the help.

use std::collections::BTreeMap;
use std::path::Path;

use clap::{Arg, ArgAction, Command, CommandFactory};

use crate::args::Cli;

fn root() -> Command {
    Cli::command().disable_help_subcommand(true)
}

pub fn write_man_pages(dir: &Path) -> std::io::Result<()> {
    let written = std::fs::create_dir_all(dir).and_then(|()| refuse_strangers(dir));
    let written = written.and_then(|()| clap_mangen::generate_to(root(), dir));
    written.map_err(|error| std::io::Error::other(format!("can't write man pages to {}: {error}", dir.display())))
}

/// GNOME's disk tool has a baobab.1 too.
fn refuse_strangers(dir: &Path) -> std::io::Result<()> {
    for entry in std::fs::read_dir(dir)? {
        let (name, path) = entry.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()))?;
        let is_ours = || std::fs::read_to_string(&path).is_ok_and(|text| text.contains("Examples:\n  "));
        if name.starts_with("baobab") && name.ends_with(".1") && !is_ours() {
            return Err(std::io::Error::other(format!("{name} is there, and baobab did not write it")));
        }
    }
    Ok(())
}

pub fn reference() -> String {
    let mut root = root();
    root.build();
    let commands = leaves(&root);
    let mut page =
        String::from("# Commands\n\n<!-- Written by `baobab manual --markdown`; edit the help instead. -->\n\n");
    page += "| command | does |\n|---|---|\n";
    for command in &commands {
        let name = name_of(command);
        page += &format!("| [`{name}`](#{}) | {} |\n", name.replace(' ', "-"), command.get_about().unwrap_or_default());
    }
    page += "\nEvery command takes these options. Exit codes and JSON events are in [automation](automation.md).\n";
    page += &arguments(root.get_arguments().filter(|arg| arg.is_global_set()));
    let shared = shared(&commands);
    page += "\nThese mean the same wherever a command lists them.\n";
    page += &arguments(shared.iter().copied());
    commands.into_iter().fold(page, |page, command| page + &section(command, &shared))
}

fn own_arguments(command: &Command) -> impl Iterator<Item = &Arg> {
    command.get_arguments().filter(|arg| !arg.is_global_set() && arg.get_id() != "help")
}

/// The arguments that several commands have, each with the same help in all.
fn shared<'a>(commands: &[&'a Command]) -> Vec<&'a Arg> {
    let mut by_name: BTreeMap<String, Vec<&Arg>> = BTreeMap::new();
    for arg in commands.iter().flat_map(|command| own_arguments(command)) {
        by_name.entry(arg.to_string()).or_default().push(arg);
    }
    let is_shared = |uses: &Vec<&Arg>| uses.len() > 1 && uses.iter().all(|arg| row(arg) == row(uses[0]));
    by_name.into_values().filter(is_shared).map(|uses| uses[0]).collect()
}

fn leaves(command: &Command) -> Vec<&Command> {
    let shown = command.get_subcommands().filter(|command| !command.is_hide_set());
    shown.flat_map(|command| if command.has_subcommands() { leaves(command) } else { vec![command] }).collect()
}

fn name_of(command: &Command) -> &str {
    command.get_bin_name().unwrap_or_default().trim_start_matches("baobab ")
}

fn section(command: &Command, shared: &[&Arg]) -> String {
    let about = command.get_long_about().or(command.get_about()).unwrap_or_default().to_string();
    let about = about.split("\n\n").map(|part| format!("{}.", part.trim_end_matches('.'))).collect::<Vec<_>>();
    let usage = command.clone().render_usage().to_string().replace("Usage: ", "");
    let is_shared = |arg: &&Arg| shared.iter().any(|other| row(other) == row(arg));
    let (common, own): (Vec<&Arg>, Vec<&Arg>) = own_arguments(command).partition(is_shared);
    let flags: Vec<String> = common.iter().filter_map(|arg| Some(format!("`--{}`", arg.get_long()?))).collect();
    let flags = if flags.is_empty() { String::new() } else { format!(" Takes {}.", flags.join(", ")) };
    let examples = command.get_after_help().unwrap_or_default().to_string();
    let examples: String = examples.lines().skip(1).map(|line| format!("{}\n", &line[2..])).collect();
    let (name, about, table) = (name_of(command), about.join(" "), arguments(own.into_iter()));
    format!("\n## {name}\n\n`{usage}`\n\n{about}{flags}\n{table}\n```sh\n{examples}```\n")
}

fn arguments<'a>(args: impl Iterator<Item = &'a Arg>) -> String {
    let rows: String = args.map(row).collect();
    if rows.is_empty() { rows } else { format!("\n| argument | meaning |\n|---|---|\n{rows}") }
}

fn row(arg: &Arg) -> String {
    let short = arg.get_short().filter(|_| arg.get_long().is_some()).map(|short| format!("-{short}, "));
    let mut help = arg.get_help().unwrap_or_default().to_string();
    let values: Vec<String> = arg.get_possible_values().iter().map(|value| format!("`{}`", value.get_name())).collect();
    if !values.is_empty() && !matches!(arg.get_action(), ArgAction::SetTrue) {
        help += &format!(" ({})", values.join(", "));
    }
    format!("| `{}{arg}` | {help} |\n", short.unwrap_or_default())
}
