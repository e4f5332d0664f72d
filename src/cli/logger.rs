//! The debug log: a bounded, redacted file beside the store, and with `-v` also standard error.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Mutex;

use log::{LevelFilter, Log, Metadata, Record};

use crate::store::Project;
use crate::store::config::Config;
use crate::{sys, text, transcript};

/// Past this size the file replaces the previous one.
const ROTATE_AT: u64 = 1 << 20;
const LINE_LIMIT: usize = 2000;
/// The root of the project whose file gets the lines, and the last line, which is not repeated.
static TARGET: Mutex<(Option<PathBuf>, String)> = Mutex::new((None, String::new()));

struct Logger {
    is_verbose: bool,
}

pub fn init(is_verbose: bool) {
    if log::set_logger(Box::leak(Box::new(Logger { is_verbose }))).is_ok() {
        log::set_max_level(if is_verbose { LevelFilter::Debug } else { LevelFilter::Info });
    }
}

pub fn attach(project: &Project) {
    TARGET.lock().into_iter().for_each(|mut target| target.0 = Some(project.root().into()));
}

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("scaffold")
    }

    /// Its own errors are ignored, since there is nowhere left to report them.
    fn log(&self, record: &Record) {
        let Some(mut target) = TARGET.lock().ok().filter(|_| self.enabled(record.metadata())) else { return };
        let message =
            format!("{} {}: {}", record.level(), record.target().trim_start_matches("scaffold::"), record.args());
        if std::mem::replace(&mut target.1, message.clone()) == message {
            return;
        }
        // With a connection of its own, since the caller may be inside a transaction.
        let project = target.0.as_deref().map(Project::at);
        drop(target);
        let config = project.as_ref().map(|project| Config::load_or_last_good(project).0).unwrap_or_default();
        let message = text::one_line(&transcript::redact(&config, &message), LINE_LIMIT);
        if self.is_verbose {
            let _ = writeln!(std::io::stderr(), "{message}");
        }
        // Creating the store's folder here would make the store look damaged.
        let Some(folder) = project.as_ref().map(|project| project.store().dir()).filter(|folder| folder.is_dir())
        else {
            return;
        };
        let path = folder.join("debug.log");
        if path.metadata().is_ok_and(|file| file.len() > ROTATE_AT) {
            let _ = std::fs::rename(&path, folder.join("debug.log.1"));
        }
        let line = format!("{} [{}] {message}\n", chrono::Local::now().format("%F %T%.3f"), std::process::id());
        let _ = sys::fs::open_append(&path).map(|mut file| file.write_all(line.as_bytes()));
    }

    fn flush(&self) {}
}
