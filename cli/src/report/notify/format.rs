//! A message in the form that each service takes. Nothing in it can become markup or a mention.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::message::{Message, Notification};
use crate::{
    report::event::{Topic, one_line, some_of},
    workload::failed_write::FailedWrite,
};

/// With these a message stays under the smallest limit of the three services, Teams' 28 KB, and each
/// line under Slack's 3,000 characters for a block.
const MAX_WORKLOADS: usize = 15;
const MAX_LINE_CHARACTERS: usize = 300;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(super) enum Format {
    Json,
    Slack,
    Teams,
    GoogleChat,
}

pub(super) struct Style {
    pub format: Format,
    pub title: String,
    pub is_dry_run: bool,
}

impl Style {
    pub fn body(&self, message: &Message) -> Value {
        let headline = short_line(&self.headline(message));
        let lines = lines(&message.notifications);
        match self.format {
            Format::Json => json!({
                "event": message.topic,
                "title": self.title,
                "dryRun": self.is_dry_run,
                "summary": headline,
                "workloads": message.notifications,
            }),
            Format::Slack => slack(&headline, &lines),
            Format::Teams => teams(&headline, &lines),
            Format::GoogleChat => google_chat(&headline, &lines),
        }
    }

    fn headline(&self, Message { topic, notifications }: &Message) -> String {
        let workloads: BTreeSet<_> =
            notifications.iter().map(|notification| (&notification.namespace, &notification.workload)).collect();
        let subject = match Vec::from_iter(workloads)[..] {
            [(namespace, workload)] => format!("{namespace}/{workload}"),
            ref many => format!("{} workloads", many.len()),
        };
        let verb = match topic {
            Topic::Rollout if self.is_dry_run => "would roll",
            Topic::Rollout => "rolling",
            Topic::Halt => "halted at",
            Topic::Recovery => "no longer halted at",
            Topic::Rollback => "rolled back",
            Topic::Arrival => "finished rolling",
        };
        format!("{}: {verb} {subject}{}", self.title, cause(notifications))
    }
}

/// Such as ` for configmap/app, secret/db`.
fn cause(notifications: &[Notification]) -> String {
    let sources = BTreeSet::from_iter(notifications.iter().flat_map(|notification| notification.sources.clone()));
    if sources.is_empty() { String::new() } else { format!(" for {}", some_of(&Vec::from_iter(sources))) }
}

fn lines(notifications: &[Notification]) -> Vec<String> {
    let line = |notification: &Notification| {
        let detail = notification.detail.as_ref().map(|detail| format!(": {detail}")).unwrap_or_default();
        short_line(&format!(
            "{}/{}{}{detail}",
            notification.namespace,
            notification.workload,
            cause(std::slice::from_ref(notification))
        ))
    };
    let rest =
        (notifications.len() > MAX_WORKLOADS).then(|| format!("and {} more", notifications.len() - MAX_WORKLOADS));
    // What helps with a halt takes the lines that the workloads leave.
    let help = notifications.iter().flat_map(|notification| {
        let next = notification.next.iter().map(|command| format!("next: {command}"));
        notification.writes.iter().filter_map(write_line).chain(next)
    });
    let lines = notifications.iter().map(line).chain(help.map(|text| short_line(&text)));
    lines.take(MAX_WORKLOADS).chain(rest).collect()
}

fn write_line(FailedWrite { source, writer, changed_keys }: &FailedWrite) -> Option<String> {
    let keys = changed_keys.join(", ");
    match (writer, keys.is_empty()) {
        (Some(writer), false) => Some(format!("{source} was last written by {writer}; changed keys: {keys}")),
        (Some(writer), true) => Some(format!("{source} was last written by {writer}")),
        (None, false) => Some(format!("{source} has changed keys: {keys}")),
        (None, true) => None,
    }
}

fn short_line(text: &str) -> String {
    let text = one_line(text);
    let mut characters = text.chars();
    let mut line: String = characters.by_ref().take(MAX_LINE_CHARACTERS).collect();
    line.extend(characters.next().map(|_| '…'));
    line
}

/// Slack parses nothing in `plain_text`. `text` is for the push notification.
fn slack(headline: &str, lines: &[String]) -> Value {
    let plain = |text: &str| json!({"type": "plain_text", "text": text, "emoji": false});
    let mut blocks = vec![json!({"type": "section", "text": plain(headline)})];
    blocks.extend(lines.iter().map(|line| json!({"type": "context", "elements": [plain(line)]})));
    let text = headline.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    json!({"text": text, "mrkdwn": false, "blocks": blocks})
}

/// A `TextRun`, unlike a `TextBlock`, has no Markdown. A mention would need an entity beside it.
fn teams(headline: &str, lines: &[String]) -> Value {
    let block = |text: &str, weight: &str| {
        let run = json!({"type": "TextRun", "text": text, "weight": weight});
        json!({"type": "RichTextBlock", "spacing": "small", "inlines": [run]})
    };
    let mut body = vec![block(headline, "bolder")];
    body.extend(lines.iter().map(|line| block(line, "default")));
    let schema = "http://adaptivecards.io/schemas/adaptive-card.json";
    let card = json!({"$schema": schema, "type": "AdaptiveCard", "version": "1.2", "body": body});
    json!({
        "type": "message",
        "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": null, "content": card}],
    })
}

/// Chat has no escapes. A monospace block turns styles off, and look-alikes stand in for the
/// characters that would end the block or make a mention.
fn google_chat(headline: &str, lines: &[String]) -> Value {
    let text = format!("{headline}\n\n{}", lines.join("\n")).replace('<', "‹").replace('>', "›").replace('`', "'");
    json!({"text": format!("```\n{text}\n```")})
}
