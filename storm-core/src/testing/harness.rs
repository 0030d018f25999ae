//! One running task with its recorder: what the tests of spouts and bolts share.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::AbortHandle;

use super::driver::Driver;
use super::recorder::Recorder;
use crate::builder::{StreamRef, TopologyBuilder};
use crate::error::Result;
use crate::graph::{ComponentSpec, Grouping, Layout, Settings};
use crate::runtime::{TaskSetup, Topology};
use crate::stats::ComponentStats;
use crate::task::{Mailbox, Route};

#[derive(Debug)]
pub(super) struct TaskHarness {
    pub(super) topology: Topology,
    pub(super) layout: Layout,
    pub(super) settings: Settings,
    pub(super) component: usize,
    pub(super) mailbox: Mailbox,
    pub(super) recorder: Arc<Recorder>,
    pub(super) driver: Arc<Driver>,
    builder: u64,
    task: AbortHandle,
}

impl TaskHarness {
    /// Starts the first task of one component, and waits for its `open` or `prepare`.
    pub(super) async fn start(
        mut builder: TopologyBuilder,
        (owner, component): (u64, usize),
    ) -> Result<Arc<Self>> {
        if owner != builder.serial {
            return Err("the component under test belongs to another `TopologyBuilder`".into());
        }
        builder.components[component].blocking = false;
        (builder.components[component].windows.iter_mut())
            .for_each(|windows| windows.is_in_test_kit = true);
        super::batches::adopt_stand_ins(&mut builder, component);
        let topology = builder.build()?;
        let layout = Layout::embedded(&topology.graph)?;
        let mut setup = TaskSetup::new("test", &topology, &layout, component, 0)?;
        setup.settings.is_exhaustion_final = true;
        let spec = &topology.components()[component];
        for (stream, routes) in setup.routes.iter_mut().enumerate() {
            // The recorder takes each stream whole, with two exceptions: a direct emit needs its
            // subscribers' tasks, and a route would turn on dead letters that nobody takes.
            let is_unwanted = routes.is_empty() && is_of_dead_letters(spec, stream);
            if !is_unwanted && !routes.iter().any(|route| is_direct(&topology, *route)) {
                *routes = vec![Route::Delegated];
            }
        }
        let recorder = Arc::new(Recorder::new(spec, setup.mailbox().clone()));
        let driver = Arc::<Driver>::default();
        let harness = Self {
            settings: setup.settings.clone(),
            mailbox: setup.mailbox().clone(),
            task: tokio::spawn(driver.clone().drive(setup.launch(recorder.clone()))).abort_handle(),
            topology,
            layout,
            component,
            recorder,
            driver,
            builder: owner,
        };
        let is_ready = || harness.recorder.log().is_ready;
        (harness
            .driver
            .parked_with("the component to start", is_ready))
        .await;
        harness.driver.end().transpose()?;
        Ok(Arc::new(harness))
    }

    pub(super) fn spec(&self) -> &ComponentSpec {
        &self.topology.components()[self.component]
    }

    /// The indexes of a stream's component, and of the stream among that component's.
    pub(super) fn locate<T>(&self, stream: &StreamRef<T>) -> (usize, usize) {
        let address = stream.address;
        assert!(
            address.builder == self.builder,
            "the stream belongs to another `TopologyBuilder`"
        );
        (address.component, address.stream)
    }

    /// Lets the task do all that it can without the clock moving.
    pub(super) async fn catch_up(&self) {
        self.driver.parked_with("the task to pause", || true).await;
    }

    pub(super) async fn advance(&self, span: Duration) {
        // Unlike `time::advance`, a sleep stops a paused clock at every timer on the way.
        tokio::time::sleep(span).await;
        self.catch_up().await;
    }

    pub(super) async fn ended(&self) -> Result<()> {
        self.driver.parked_with("the task to end", || false).await;
        self.driver.end().transpose()?;
        Ok(())
    }

    pub(super) fn errors(&self) -> Vec<String> {
        self.recorder.log().errors.clone()
    }

    pub(super) fn stats(&self) -> ComponentStats {
        Mailbox::stats(&self.topology, self.component, [&self.mailbox])
    }
}

impl Drop for TaskHarness {
    fn drop(&mut self) {
        self.task.abort();
    }
}

fn is_direct(topology: &Topology, route: Route) -> bool {
    matches!(route, Route::Subscriber { component, input }
        if topology.components()[component].inputs[input].grouping == Grouping::Direct)
}

fn is_of_dead_letters(spec: &ComponentSpec, stream: usize) -> bool {
    spec.streams
        .iter()
        .any(|own| own.dead_letters() == Some(stream))
}
