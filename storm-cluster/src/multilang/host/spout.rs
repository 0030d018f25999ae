//! A child as a spout.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use serde_json::{Value as Json, json};
use storm_core::__private::Tracking;
use storm_core::{Component, Result, Stream, TaskContext};

use super::Ports;
use super::ShellCommand;
use super::child::{Child, EXIT_GRACE};
use crate::multilang::frames;

/// The protocol has no way to wait for input, so a child that has none is asked less and less often.
const LONGEST_PAUSE_MILLIS: u64 = 20;

/// The id of a child's tracked emit.
#[derive(Clone, Debug)]
pub struct MessageId {
    id: Json,
    /// The serial of the child that emitted it, since a restarted child must not get outcomes for
    /// its predecessor's ids.
    child: u64,
}

type Out<'a, D> = Ports<'a, D, Tracking<MessageId>>;

pub(crate) struct SpoutHost {
    child: Child,
    serial: u64,
    /// How many calls of `next` in a row have brought nothing.
    idle: Arc<AtomicU64>,
    /// Emits that could not be sent, and that the child has yet to hear of.
    refused: VecDeque<Json>,
}

impl SpoutHost {
    pub(crate) async fn start(command: &ShellCommand, cx: &TaskContext) -> Result<Self> {
        static CHILDREN: AtomicU64 = AtomicU64::new(0);
        Ok(Self {
            child: Child::start(command, cx).await?,
            serial: CHILDREN.fetch_add(1, Ordering::Relaxed),
            idle: Arc::default(),
            refused: VecDeque::new(),
        })
    }

    /// An item whenever it is time for [`next`](Self::next).
    pub(crate) fn next_calls(&self) -> impl Stream<Item = ()> + use<> {
        futures_util::stream::unfold(self.idle.clone(), |idle| async {
            let millis = idle.load(Ordering::Relaxed).min(LONGEST_PAUSE_MILLIS);
            if millis > 0 {
                tokio::time::sleep(Duration::from_millis(millis)).await;
            }
            Some(((), idle))
        })
    }

    pub(crate) async fn next<D: Component>(&mut self, out: &mut Out<'_, D>) -> Result<()> {
        self.idle.fetch_add(1, Ordering::Relaxed);
        for id in std::mem::take(&mut self.refused) {
            self.ask("fail", id, out).await?;
        }
        self.tell("next", out).await
    }

    pub(crate) async fn settle<D: Component>(
        &mut self,
        command: &str,
        id: MessageId,
        out: &mut Out<'_, D>,
    ) -> Result<()> {
        match id.child == self.serial {
            true => self.ask(command, id.id, out).await,
            false => Ok(()),
        }
    }

    pub(crate) async fn tell<D: Component>(
        &mut self,
        command: &str,
        out: &mut Out<'_, D>,
    ) -> Result<()> {
        self.ask(command, "".into(), out).await
    }

    /// Sends a command, and carries out the answers up to `sync`.
    async fn ask<D: Component>(
        &mut self,
        command: &str,
        id: Json,
        out: &mut Out<'_, D>,
    ) -> Result<()> {
        frames::put(
            &mut self.child.unwritten,
            &json!({"command": command, "id": id}),
        );
        loop {
            self.child.reset_deadline();
            self.child.readable().await;
            while let Some(mut message) = self.child.next_message().await? {
                match &*message.command {
                    "sync" => return Ok(()),
                    "emit" => {}
                    other => return Err(self.child.crash(format!("sent the command `{other}`"))),
                }
                let child = self.serial;
                let id = message.id.take().map(|id| MessageId { id, child });
                match out.emit(&mut self.child, &message, id.as_ref()).await {
                    Ok(()) => self.idle.store(0, Ordering::Relaxed),
                    Err(problem) => {
                        self.refused.extend(id.map(|it| it.id));
                        self.child.cx.report_error(problem);
                    }
                }
            }
        }
    }

    /// Gives the child a moment to end by itself.
    pub(crate) async fn stop(&mut self) {
        self.child.close_stdin();
        let to_the_end = async {
            while self.child.next_message().await.is_ok() {
                self.child.readable().await;
                tokio::task::coop::consume_budget().await;
            }
        };
        let _ = tokio::time::timeout(EXIT_GRACE, to_the_end).await;
    }
}
