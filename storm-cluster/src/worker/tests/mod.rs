//! Whole tasks behind a fake bridge, and the components that these tests share.

mod bolts;
mod fake_bridge;
mod lifecycle;
mod results;
mod spouts;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use storm_core::prelude::*;
use tokio::sync::{Notify, Semaphore};

use self::fake_bridge::{Emitted, Frame};
use super::wire::notice::Notice;
use super::wire::origins::{OriginSet, OriginSetBuilder, Origins};
use super::wire::pack::{PackHeader, PackSharing};

/// A flood is far more than all buffers and pipes hold.
const FLOOD_RECORDS: usize = 4_000;
const FLOOD_RECORD_BYTES: usize = 1_000;

#[derive(Clone, Debug, PartialEq, Tuple)]
struct Word {
    text: String,
}

fn word(text: impl Into<String>) -> Word {
    Word { text: text.into() }
}

fn words(texts: &str) -> Vec<Word> {
    texts.split(' ').map(word).collect()
}

fn words_in(packs: &[Emitted<Vec<u8>>]) -> Vec<Word> {
    packs.iter().flat_map(Emitted::records).collect()
}

/// The packs among `frames` that hold records.
fn packs_in(frames: &[Frame]) -> Vec<Emitted<Vec<u8>>> {
    let packs = frames.iter().filter_map(|frame| match frame {
        Frame::Pack(pack) if !pack.records::<Word>().is_empty() => Some(pack.clone()),
        _ => None,
    });
    packs.collect()
}

fn notices_in(frames: &[Frame]) -> Vec<Notice> {
    let notices = frames.iter().flat_map(|frame| match frame {
        Frame::Notices(notices) => notices.body.clone(),
        _ => Vec::new(),
    });
    notices.collect()
}

fn set_of<'a>(origins: impl IntoIterator<Item = &'a Origins>) -> OriginSet {
    let mut set = OriginSetBuilder::default();
    assert!(origins.into_iter().all(|origins| set.add(origins)));
    set.finish()
}

/// What a test sees and controls of a [`Scripted`] bolt.
struct Controls {
    /// Each "wait" takes one permit.
    permits: Semaphore,
    /// Told when a "block" begins.
    blocks: Notify,
    flooded: AtomicUsize,
    cleanups: AtomicUsize,
}

impl Controls {
    fn cleanups(&self) -> usize {
        self.cleanups.load(Ordering::SeqCst)
    }

    /// How many records of a flood have been emitted, once no more follow.
    async fn flooded_at_rest(&self) -> usize {
        loop {
            let before = self.flooded.load(Ordering::SeqCst);
            tokio::time::sleep(Duration::from_millis(200)).await;
            if before > 0 && before == self.flooded.load(Ordering::SeqCst) {
                return before;
            }
        }
    }
}

/// Does what a word says, and passes on any other word.
#[bolt(output = Word)]
struct Scripted {
    #[shared]
    controls: Arc<Controls>,
}

impl BasicBolt for Scripted {
    type Input = Word;

    async fn execute(&mut self, input: Word, out: &mut Collector<Self>) -> Result<()> {
        match &*input.text {
            "drop" => {}
            "error" => return Err("told to fail".into()),
            "fatal" => return Err(Error::from("told to stop").fatal()),
            "panic" => panic!("told to panic"),
            "wait" => self.controls.permits.acquire().await?.forget(),
            "block" => {
                self.controls.blocks.notify_one();
                while self.controls.permits.try_acquire().is_err() {
                    std::thread::sleep(Duration::from_millis(10));
                }
            }
            "flood" => {
                for number in 0..FLOOD_RECORDS {
                    out.emit(word(format!("{number:FLOOD_RECORD_BYTES$}")))
                        .await;
                    self.controls.flooded.fetch_add(1, Ordering::SeqCst);
                }
            }
            _ => out.emit(input).await,
        }
        Ok(())
    }

    async fn cleanup(&mut self, out: &mut Collector<Self>) -> Result<()> {
        self.controls.cleanups.fetch_add(1, Ordering::SeqCst);
        out.emit(word("cleaned")).await;
        Ok(())
    }
}

#[bolt]
struct Discard;

impl BasicBolt for Discard {
    type Input = Word;

    async fn execute(&mut self, _: Word, _: &mut Collector<Self>) -> Result<()> {
        Ok(())
    }
}

/// The chain of "source", a [`Scripted`] "bolt" and "sink".
fn chain(configure: impl FnOnce(&mut Config)) -> (Topology, Arc<Controls>) {
    let controls = Arc::new(Controls {
        permits: Semaphore::new(0),
        blocks: Notify::new(),
        flooded: AtomicUsize::new(0),
        cleanups: AtomicUsize::new(0),
    });
    let mut t = TopologyBuilder::new();
    configure(t.config_mut());
    let source = t.spout_iter("source", Vec::<Word>::new()).output();
    let bolt = Scripted {
        controls: controls.clone(),
    };
    let passed = t.bolt("bolt", bolt).shuffle(&source).output::<Word>();
    t.bolt("sink", Discard).shuffle(&passed);
    (t.build().unwrap(), controls)
}

#[track_caller]
fn assert_error(frames: &[Frame], part: &str) {
    let names_it = |frame: &Frame| matches!(frame, Frame::Error(text) if text.contains(part));
    assert!(
        frames.iter().any(names_it),
        "no error says {part:?}: {frames:?}"
    );
}
