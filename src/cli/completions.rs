//! `scaffold completions`

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, ValueEnum};
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Bash,
    Elvish,
    Fish,
    Powershell,
    Zsh,
    /// The manual page
    Man,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  scaffold completions bash > ~/.local/share/bash-completion/completions/scaffold
  scaffold completions fish > ~/.config/fish/completions/scaffold.fish
  scaffold completions zsh > \"${fpath[1]}/_scaffold\"
  scaffold completions man > ~/.local/share/man/man1/scaffold.1")]
pub struct Args {
    #[arg(value_name = "SHELL", ignore_case = true)]
    format: Format,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (mut command, mut text) = (super::Cli::command(), Vec::new());
    let mut complete = |shell: Shell| clap_complete::generate(shell, &mut command, "scaffold", &mut text);
    match args.format {
        Format::Bash => complete(Shell::Bash),
        Format::Elvish => complete(Shell::Elvish),
        Format::Fish => complete(Shell::Fish),
        Format::Powershell => complete(Shell::PowerShell),
        Format::Zsh => complete(Shell::Zsh),
        Format::Man => manual(command, &mut text)?,
    }
    // A closed pipe is not an error, but a full disk is.
    match std::io::stdout().write_all(&text) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

/// A single page for all commands, because `cargo install` does not install manual pages.
fn manual(command: clap::Command, page: &mut Vec<u8>) -> Result<()> {
    let mut command = command.disable_help_subcommand(true);
    command.build();
    let top = Man::new(command.clone());
    top.render_title(page)?;
    top.render_name_section(page)?;
    top.render_synopsis_section(page)?;
    top.render_options_section(page)?;
    describe_commands(&command, page)?;
    let statuses = "0 on success, 1 if the command failed or found problems, and 2 for a usage error.";
    Ok(Roff::new().control("SH", ["EXIT STATUS"]).text([roman(statuses)]).to_writer(page)?)
}

fn describe_commands(parent: &clap::Command, page: &mut Vec<u8>) -> Result<()> {
    for command in parent.get_subcommands().filter(|command| !command.is_hide_set()) {
        let name = command.get_bin_name().unwrap_or(command.get_name());
        let about = command.get_long_about().or(command.get_about()).map(ToString::to_string).unwrap_or_default();
        // The top of the page has the options that every command takes.
        let own = command.clone().mut_args(|arg| {
            let is_shared = arg.is_global_set() || arg.get_id() == "help";
            if is_shared { arg.hide(true) } else { arg }
        });
        let (man, mut sections) = (Man::new(own), Vec::new());
        man.render_synopsis_section(&mut sections)?;
        man.render_options_section(&mut sections)?;
        Roff::new().control("SH", [name.to_uppercase().as_str()]).text([roman(about)]).to_writer(page)?;
        for line in String::from_utf8(sections)?.lines() {
            writeln!(page, "{}", if line.starts_with(".SH") { ".PP" } else { line })?;
        }
        describe_commands(command, page)?;
    }
    Ok(())
}
