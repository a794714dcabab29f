//! The real commands, run against the model's API server while the watchers go on.

use std::sync::Arc;

use tracing::info;

use super::World;
use crate::{
    cluster::{
        connection::{CONNECTION, Connection},
        discovery::KindChoice,
    },
    cmd,
    controller::tests::api::network,
};

/// No command of a test takes as long.
const LIMIT: u32 = 900;

impl World {
    /// Runs `restamp` in all namespaces, and gives its exit code and all that it prints.
    pub async fn restamp(&mut self, arguments: &str) -> (u8, String) {
        let line = format!("restamp {arguments}");
        info!("{line}");
        self.cluster().oracle.steered(arguments);
        let client = network::client(self.cluster.clone(), false, Arc::default());
        let connection = Connection { client, namespaces: Vec::new(), extra_kinds: KindChoice::default() };
        let answer = tokio::select! {
            biased;
            answer = CONNECTION.scope(connection, Box::pin(cmd::answer(&line))) => answer.unwrap(),
            () = self.run(LIMIT) => panic!("{line} does not end"),
        };
        let remarks = answer.remarks.notes.iter().chain(&answer.remarks.errors);
        let output = remarks.fold(answer.text.clone(), |text, remark| text + remark + "\n");
        info!("it exits with {}:\n{output}", answer.exit_code());
        (answer.exit_code(), output)
    }
}
