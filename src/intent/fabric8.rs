//! The annotation of fabric8's configmapcontroller.

use super::{Annotations, Intent};
use crate::{settings::Style, source::SourceKind};

const UPDATE_ON_CHANGE: &str = "configmap.fabric8.io/update-on-change";

pub fn read(annotations: &mut Annotations, intent: &mut Intent) {
    let named = annotations.opt_in(UPDATE_ON_CHANGE).names(UPDATE_ON_CHANGE, SourceKind::ConfigMap);
    if !named.is_empty() {
        intent.default_style = Some(Style::Env);
    }
    intent.also.extend(named);
}
