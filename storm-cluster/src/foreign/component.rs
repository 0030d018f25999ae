//! What the builder is given for a foreign component, and what a Rust task makes of it.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::task::{Context, Poll};

use storm_core::__private::{Defaults, MakePort, Port, VisitPort};
use storm_core::internal::{AnyTuple, ExternalBolt};
use storm_core::{
    Component, Failure, Prototype, Result, RichCollector, Spout, SpoutCollector, Stream,
    TaskContext, TaskId, Ticket, ValueError,
};

use super::Foreign;
use crate::multilang::host::{BoltHost, MessageId, Ports, ShellCommand, SpoutHost};

macro_rules! foreign_component {
    ($(#[$doc:meta])* $name:ident, $host:ty) => {
        $(#[$doc])*
        pub struct $name<D> {
            foreign: Arc<Foreign>,
            /// Set once the task has started.
            host: Option<$host>,
            declaration: PhantomData<fn() -> D>,
        }

        impl<D> $name<D> {
            pub(super) fn new(foreign: Foreign, _declaration: D) -> Self {
                Self::of(Arc::new(foreign))
            }

            fn of(foreign: Arc<Foreign>) -> Self {
                Self { foreign, host: None, declaration: PhantomData }
            }

            fn host(&mut self) -> &mut $host {
                self.host.as_mut().expect("the executor starts a component first")
            }
        }

        impl<D: Component> Component for $name<D> {
            type Streams<P: Port> = D::Streams<P>;

            fn make_streams<P: Port>(maker: &mut impl MakePort<P>) -> D::Streams<P> {
                D::make_streams(maker)
            }

            fn visit_streams<P: Port>(streams: &mut D::Streams<P>, visitor: &mut impl VisitPort<P>) {
                D::visit_streams(streams, visitor);
            }

            fn configure(defaults: &mut Defaults) {
                D::configure(defaults);
            }
        }

        impl<D: Component> Prototype for $name<D> {
            fn duplicate(&self) -> Self {
                Self::of(self.foreign.clone())
            }

            fn save(&self, _: &mut Vec<u8>) -> Result<(), ValueError> {
                Ok(())
            }

            fn restore(&mut self, _: &mut &[u8]) -> Result<(), ValueError> {
                Ok(())
            }

            fn foreign(&self) -> Option<Arc<dyn Any + Send + Sync>> {
                Some(self.foreign.clone())
            }
        }

        impl<D> fmt::Debug for $name<D> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($name)).field(&self.foreign).finish()
            }
        }
    };
}

foreign_component! {
    /// A bolt in another language, with the streams that `D` declares. It can subscribe to any
    /// stream. Made by [`Shell::bolt`](super::Shell::bolt) and
    /// [`JavaClass::bolt`](super::JavaClass::bolt).
    ForeignBolt, BoltHost
}

foreign_component! {
    /// A spout in another language, with the streams that `D` declares. Made by
    /// [`Shell::spout`](super::Shell::spout) and [`JavaClass::spout`](super::JavaClass::spout).
    ForeignSpout, SpoutHost
}

impl Foreign {
    fn command(&self) -> Result<&ShellCommand> {
        match self {
            Self::Shell(shell) => Ok(&shell.command),
            Self::Java(class) => {
                let name = &class.name;
                Err(format!("it is the Java class `{name}`, which runs only on Storm").into())
            }
        }
    }
}

impl<D: Component> ExternalBolt for ForeignBolt<D> {
    async fn prepare(&mut self, cx: &TaskContext) -> Result<()> {
        self.host = Some(BoltHost::start(self.foreign.command()?, cx).await?);
        Ok(())
    }

    fn has_room(&self) -> bool {
        self.host.as_ref().is_some_and(BoltHost::has_room)
    }

    fn accept(&mut self, input: usize, sender: TaskId, tuple: AnyTuple, ticket: Ticket) {
        self.host().accept(input, sender, tuple, ticket);
    }

    fn tick(&mut self) {
        self.host().tick();
    }

    fn poll_due(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.host().poll_due(cx)
    }

    async fn run_due_work(&mut self, out: &mut RichCollector<Self>) -> Result<()> {
        self.host().run_due_work(&mut Ports::<D, _>(out)).await
    }

    fn is_working(&self) -> bool {
        self.host.as_ref().is_some_and(BoltHost::is_working)
    }

    async fn cleanup(&mut self, out: &mut RichCollector<Self>) -> Result<()> {
        self.host().stop(&mut Ports::<D, _>(out)).await;
        Ok(())
    }
}

impl<D: Component> Spout for ForeignSpout<D> {
    type Item = ();
    type Id = MessageId;

    async fn open(&mut self, cx: &TaskContext) -> Result<impl Stream<Item = ()> + 'static> {
        let host = SpoutHost::start(self.foreign.command()?, cx).await?;
        Ok(self.host.insert(host).next_calls())
    }

    async fn next(&mut self, (): (), out: &mut SpoutCollector<Self>) -> Result<()> {
        self.host().next(&mut Ports::<D, _>(out)).await
    }

    async fn ack(&mut self, id: MessageId, out: &mut SpoutCollector<Self>) -> Result<()> {
        self.host().settle("ack", id, &mut Ports::<D, _>(out)).await
    }

    async fn fail(
        &mut self,
        id: MessageId,
        _: Failure,
        out: &mut SpoutCollector<Self>,
    ) -> Result<()> {
        self.host()
            .settle("fail", id, &mut Ports::<D, _>(out))
            .await
    }

    async fn activate(&mut self, out: &mut SpoutCollector<Self>) -> Result<()> {
        self.host().tell("activate", &mut Ports::<D, _>(out)).await
    }

    async fn deactivate(&mut self, out: &mut SpoutCollector<Self>) -> Result<()> {
        self.host()
            .tell("deactivate", &mut Ports::<D, _>(out))
            .await
    }

    async fn close(&mut self) -> Result<()> {
        self.host().stop().await;
        Ok(())
    }
}
