//! Making the copies of pinned sources.

use restamp_policy::{copy::copy_of, pins::Pins, source::SourceId};

use super::task::Task;
use crate::{
    cluster::error::RequestError,
    controller::{context::Context, copies::placed},
    workload::{
        copies::{self, CopyError},
        touch::Touch,
    },
};

/// Finds out by a dry run which copies the touch will name, and makes them. A failure holds up no rollout.
pub async fn prepare(task: &Task<'_>, touch: &Touch<'_>) -> Option<()> {
    let is_pinned = task.update(|watched| watched.workload.is_to_be_pinned())?;
    if !is_pinned || touch.dry_run || task.context.options.copy_kinds.is_empty() {
        return None;
    }
    let mut dry_run = Touch::new(&task.context.client, &task.key, touch.instruction.clone());
    (dry_run.dry_run, dry_run.seen) = (true, touch.seen);
    let pins = Pins::parse(&dry_run.send().await.ok()?.object?.pins?);
    for (source, version) in placed(&pins, &task.key.namespace) {
        make(task.context, &source, &version).await.ok();
    }
    Some(())
}

pub async fn make(context: &Context, source: &SourceId, version: &str) -> Result<(), CopyError> {
    if copy_of(source, version).is_none_or(|copy| context.copies.borrow().exists(&copy)) {
        return Ok(());
    }
    let result = match context.options.copy_kinds.contains(&source.origin()) {
        true => copies::make(&context.client, source, version, &context.options.inherit_labels).await,
        false => Err(RequestError::Other("--copy-kinds does not name its kind".to_owned()).into()),
    };
    context.copies.borrow_mut().finish_making(source, version, &result);
    result
}
