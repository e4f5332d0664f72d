//! Sends notifications through `notify.command`, and retries those that fail.

use std::time::Duration;

use anyhow::Result;
use chrono::TimeDelta;
use serde_json::json;

use super::background::Job;
use super::dispatcher::Dispatcher;
use super::needs;
use crate::engine::Input;
use crate::error::{self, OrLog};
use crate::model::{Notification, Topic};
use crate::sys::{self, process};
use crate::{store, text, transcript};

const TIMEOUT: Duration = Duration::from_secs(10);
/// A background process waits for a retry that is due this soon. Later ones go with a tick.
const LONGEST_WAIT_FOR_RETRY: TimeDelta = TimeDelta::minutes(15);
/// Two, so that a passing error does not silence later damage.
const STORE_ERROR_MARKERS: [&str; 2] = ["store-error-notified", "store-damage-notified"];
const DAMAGE_RETRY_SECONDS: [u64; 8] = [0, 5, 10, 20, 40, 80, 160, 320];

impl Dispatcher<'_> {
    /// Sends what is due, and leaves any retries to a background job.
    pub fn notify(&self) -> Result<()> {
        self.list_needs()?;
        if self.send_due()?.is_some() { Job::Notify.spawn(&self.project) } else { Ok(()) }
    }

    /// Queues what the project's files newly ask of the user.
    fn list_needs(&self) -> Result<()> {
        // Another branch's files say nothing about the project.
        if self.config.notify.command.is_some() && self.project.has_shim() {
            let needs = needs::from_files(&self.facts()).into_iter().filter_map(|need| need.notification);
            self.apply(Input::NeedsListed(needs.collect()))?;
        }
        Ok(())
    }

    /// Sends what is due, and then waits for the retries, unless another process is doing so.
    pub fn notify_and_retry(&self) -> Result<()> {
        self.list_needs()?;
        let mut next = self.send_due()?;
        let waiter = self.project.store().open_lock("notify-retry")?;
        if next.is_none() || waiter.try_lock().is_err() {
            return Ok(());
        }
        while next.is_some() {
            std::thread::sleep(Duration::from_secs(1));
            next = Self::new(&self.project, self.clock).send_due()?;
        }
        Ok(())
    }

    /// Returns the time until the next retry, if one is due soon.
    fn send_due(&self) -> Result<Option<TimeDelta>> {
        let Some(command) = &self.config.notify.command else { return Ok(None) };
        // Read first, so that no lock file is created in a project that was deleted.
        self.state()?;
        let (lock, started) = (self.project.store().open_lock("notify")?, self.clock.now());
        lock.lock()?;
        while let Some((notification, due)) = self.state()?.next_notification() {
            // A slow command must not keep us here with its own retries.
            if due > self.clock.now() || (due > started && due > notification.at) {
                return Ok(Some(due - self.clock.now()).filter(|wait| *wait < LONGEST_WAIT_FOR_RETRY));
            }
            let error = self.run_notify_command(command, notification).err();
            self.apply(Input::NotifyFinished { notification: notification.clone(), error })?;
        }
        Ok(None)
    }

    /// For a loop that nobody is watching. The error is notified once, until a launch succeeds.
    pub fn notify_launch_error(&self, error: &anyhow::Error) -> Result<()> {
        if self.config.notify.command.is_none() {
            return Ok(());
        }
        self.apply(Input::LaunchFailed(self.redact(&error::describe(error))))?;
        self.notify()
    }

    /// For a store that cannot hold the notification. It is sent once, until [`Self::forget_store_error`].
    pub fn notify_store_error(&self, error: &anyhow::Error) {
        // After any other error the loop keeps polling, which retries it.
        if self.send_store_error(error).or_log("send a notification").is_none() && store::is_damage(error) {
            Job::Notify.spawn(&self.project).or_log("retry a notification");
        }
    }

    /// For a background job that failed. If the store is damaged, the notification is retried until it is sent.
    pub fn notify_if_damaged(&self) {
        let store = self.project.store();
        for seconds in DAMAGE_RETRY_SECONDS {
            std::thread::sleep(Duration::from_secs(seconds));
            let damage =
                store.verify().and(self.state()).err().filter(|it| store::is_damage(it) && store.dir().exists());
            if damage.is_none_or(|error| self.send_store_error(&error).or_log("send a notification").is_some()) {
                return;
            }
        }
    }

    fn send_store_error(&self, error: &anyhow::Error) -> Result<()> {
        let Some(command) = &self.config.notify.command else { return Ok(()) };
        let path = self.project.local(STORE_ERROR_MARKERS[usize::from(store::is_damage(error))]);
        let may_mark = self.project.has_shim() || path.exists();
        let marker = may_mark.then(|| sys::fs::open_append(&path).or_log("record a notification")).flatten();
        // A marker that is not empty means "sent". Setting its length needs no free disk space.
        if let Some(marker) = &marker
            && marker.lock().and_then(|()| marker.metadata())?.len() > 0
        {
            return Ok(());
        }
        let message = self.redact(&format!("the loop cannot run: {}", error::describe(error)));
        let notification = Notification { topic: Topic::LoopFailed, message, at: self.clock.now() };
        self.run_notify_command(command, &notification).map_err(anyhow::Error::msg)?;
        Ok(marker.map_or(Ok(()), |marker| marker.set_len(1))?)
    }

    pub fn forget_store_error(&self) {
        for name in STORE_ERROR_MARKERS {
            sys::fs::remove(&self.project.local(name)).or_log("forget an old error");
        }
    }

    fn run_notify_command(&self, line: &str, Notification { topic, message, at }: &Notification) -> Result<(), String> {
        let (name, root, message) = (self.project.name(), self.project.root(), self.redact(message));
        let event =
            json!({"event": topic, "project": name, "path": root.to_string_lossy(), "at": at, "message": message});
        let mut command = process::shell(line);
        command.current_dir(if root.is_dir() { root } else { "/".as_ref() });
        command.env("SCAFFOLD_MESSAGE", format!("{name}: {}", text::plain(&message)));
        match process::run_limited(&mut command, format!("{event}\n").as_bytes(), TIMEOUT) {
            Ok(finished) if finished.succeeded() => Ok(()),
            Ok(finished) if finished.timed_out => Err(format!("it timed out after {} seconds", TIMEOUT.as_secs())),
            Ok(finished) => Err(format!(
                "status {}. {}",
                finished.code.unwrap_or(-1),
                transcript::excerpt(&self.config, &finished.stderr, 200)
            )),
            Err(error) => Err(error.to_string()),
        }
    }
}
