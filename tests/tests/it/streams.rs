//! Stream operators between processes: combining, replays, tables, windows and joins.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use storm_core::prelude::*;
use storm_tests::{Case, Journal, Run};

pub(crate) fn cases() -> Vec<Case> {
    vec![Case::both("streams", topology, check)]
}

const SALES: u64 = 3_000;
const BAD_SALE: u64 = 2_500;
const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Serialize, Deserialize)]
struct Sale {
    id: u64,
    shop: u64,
}

fn sales() -> impl Iterator<Item = Sale> + Clone {
    (0..SALES).map(|id| Sale {
        id,
        shop: id % 7 % 4,
    })
}

fn noting<T: Serialize>(journal: &Journal, topic: &'static str) -> impl Fn(T) + use<T> {
    let journal = journal.clone();
    move |note| journal.note(topic, note)
}

fn topology(journal: &Journal) -> Result<Topology> {
    let mut t = TopologyBuilder::new();
    t.config_mut()
        .set_workers(2)
        .set_message_timeout(120 * SECOND);

    // The table is slow, and never ends.
    let table = t.spout("shops", shops()).stream().rate_limit(4.0);
    let names = table
        .map(|shop| (shop.id, Some(format!("shop {}", shop.id))))
        .keyed();
    let timed = t.stream("sales", sales()).event_time(|sale| sale.id as i64);
    let named = timed
        .key_by(|sale| sale.shop)
        .join_table(names)
        .parallelism(2);
    let counts = named
        .key_by(|(_, name)| name.clone())
        .tumbling(SECOND)
        .count();
    counts
        .top(1)
        .map(|best| (best.start, best.value))
        .for_each(noting(journal, "best"));

    let again = t.stream("again", sales());
    let letters = again.retry_with_dead_letters(&mut t, Retry::times(0));
    letters
        .map(|letter| letter.tuple.id)
        .for_each(noting(journal, "letters"));
    let note = noting(journal, "highest");
    (again.key_by(|sale| (sale.id != BAD_SALE).then_some(sale.shop)))
        .max(|sale| sale.id)
        .parallelism(2)
        .try_for_each(move |(shop, id)| {
            shop.map(|shop| note((shop, id))).ok_or("a bad sale".into())
        });
    Ok(t.build()?)
}

#[derive(Clone, Tuple, Serialize, Deserialize)]
struct Shop {
    id: u64,
}

#[spout]
async fn shops(out: &mut SpoutOutput<Shop>) {
    for id in 0..4 {
        out.emit_tracked(Shop { id }, ()).await;
    }
    out.caught_up();
    std::future::pending().await
}

fn check(run: &Run) {
    type Best = (i64, Vec<(Option<String>, usize)>);
    let best_from = |start: i64| {
        let count = |shop| {
            sales()
                .skip(start as usize)
                .take(1_000)
                .filter(|it| it.shop == shop)
                .count()
        };
        let shop = (0..4).rev().max_by_key(|shop| count(*shop)).unwrap();
        (start, vec![(Some(format!("shop {shop}")), count(shop))])
    };
    run.until("two windows have their best shop", || {
        run.count("best") >= 2
    });
    let mut best = run.notes::<Best>("best");
    best.sort();
    assert_eq!(best[..2], [best_from(0), best_from(1_000)]);

    let highest = BTreeMap::from_iter(sales().map(|sale| (sale.shop, sale.id)));
    run.until("the bad sale is given up and the others count", || {
        run.count("letters") > 0
            && BTreeMap::from_iter(run.notes::<(u64, u64)>("highest")) == highest
    });
    assert_eq!(run.notes::<u64>("letters"), [BAD_SALE]);
}
