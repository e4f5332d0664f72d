//! Alerts, and the outbox of notifications. A notification leaves the outbox only once it has been sent.

use chrono::TimeDelta;

use super::protocol::Effect;
use super::state::{Alert, Pending};
use super::transition::Transition;
use crate::model::journal::Event;
use crate::model::{AlertKind, Notification, Topic};
use crate::text;

/// Beyond this many, needs are only counted, and one notification gives their number.
const OUTBOX_LIMIT: usize = 9;
const FIRST_RETRY: TimeDelta = TimeDelta::seconds(5);
const MAX_RETRY_INTERVAL: TimeDelta = TimeDelta::hours(1);
const GIVE_UP_AFTER: TimeDelta = TimeDelta::days(3);
const HOOKS_NOTICE: &str = "this repository has commit hooks. Session log commits bypass them, \
    because a hook could change files that you are editing. Pushes still run pre-push.";

impl Transition<'_> {
    pub fn raise(&mut self, kind: AlertKind, text: &str) {
        self.raise_for_cause(kind, text, "");
    }

    pub fn raise_for_cause(&mut self, kind: AlertKind, text: &str, cause: &str) {
        match self.state.alerts.get_mut(&kind).filter(|alert| alert.cause == cause) {
            Some(alert) if alert.text == text => {}
            Some(alert) => (alert.text, alert.shown) = (text.into(), false),
            None => {
                let alert = Alert {
                    text: text.into(),
                    cause: cause.into(),
                    since: self.context.now,
                    shown: false,
                    notified: false,
                };
                self.state.alerts.insert(kind, alert);
                self.record(Event::Alert { kind, text: text.into() });
            }
        }
    }

    pub fn clear(&mut self, kind: AlertKind) {
        self.state.alerts.remove(&kind);
    }

    pub fn show_alerts(&mut self) {
        for (kind, alert) in self.state.alerts.iter_mut().filter(|(_, alert)| !alert.shown) {
            alert.shown = true;
            self.effects.push(Effect::Show(Some(*kind), alert.text.clone()));
        }
        if let Some(shown @ false) = &mut self.state.has_shown_hooks_notice {
            *shown = true;
            self.effects.push(Effect::Show(None, HOOKS_NOTICE.into()));
        }
    }

    /// Runs after every input, so an alert that was raised before `notify.command` was set is sent too.
    pub fn notify_alerts(&mut self) {
        if self.context.config.notify.command.is_none() {
            return self.clear(AlertKind::Notify);
        }
        let mut due = Vec::new();
        for (kind, alert) in self.state.alerts.iter_mut().filter(|(_, alert)| !alert.notified) {
            alert.notified = true;
            due.push((*kind, alert.text.clone()));
        }
        for (kind, text) in due {
            match kind {
                AlertKind::Notify => {}
                AlertKind::Budget => self.notify(Topic::BudgetSpent, text),
                AlertKind::Loop => self.notify(Topic::LoopFailed, text),
                _ => self.notify(Topic::NeedsYou, text),
            }
        }
    }

    pub fn notify_needs(&mut self, needs: Vec<String>) {
        let known = std::mem::replace(&mut self.state.notified_needs, needs.iter().map(text::digest).collect());
        for need in needs.into_iter().filter(|need| !known.contains(&text::digest(need))) {
            self.notify_unless_flooded(Topic::NeedsYou, need);
        }
    }

    pub fn notify_unless_flooded(&mut self, topic: Topic, message: String) {
        if self.state.outbox.len() < OUTBOX_LIMIT { self.notify(topic, message) } else { self.state.omitted_count += 1 }
    }

    pub fn notify(&mut self, topic: Topic, message: String) {
        if self.context.config.notify.command.is_none() {
            return;
        }
        let now = self.context.now;
        if self.state.outbox.iter().all(|pending| pending.notification.message != message) {
            self.state.outbox.push(Pending {
                notification: Notification { topic, message, at: now },
                attempts: 0,
                due: now,
            });
        }
        self.effects.push(Effect::SendNotifications);
    }

    pub fn finish_notification(&mut self, notification: &Notification, error: Option<String>) {
        let Some(index) = self.state.outbox.iter().position(|pending| pending.notification == *notification) else {
            return;
        };
        let (now, pending) = (self.context.now, &mut self.state.outbox[index]);
        pending.due = now + (FIRST_RETRY * (1 << pending.attempts.min(16))).min(MAX_RETRY_INTERVAL);
        pending.attempts += 1;
        if error.is_none() || now - notification.at > GIVE_UP_AFTER {
            self.state.outbox.remove(index);
        }
        match error {
            Some(cause) => {
                self.raise(AlertKind::Notify, &format!("notify.command failed, and will be retried: {cause}"))
            }
            None => self.clear(AlertKind::Notify),
        }
        if self.state.omitted_count > 0 && self.state.outbox.len() < OUTBOX_LIMIT {
            let count = std::mem::take(&mut self.state.omitted_count);
            self.notify(Topic::NeedsYou, format!("{count} more things need you; see `scaffold status`."));
        }
    }
}
