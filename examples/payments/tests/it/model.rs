//! Random payments, and what must come of them, worked out without the library.

use std::collections::{BTreeMap, HashSet};

use fastrand::Rng;
use serde_json::{Value, json};

#[derive(Clone)]
pub(crate) struct Payment {
    id: u64,
    card: u32,
    merchant: u32,
    cents: i64,
    ts: i64,
}

impl Payment {
    pub(crate) fn line(&self) -> String {
        let Self {
            id,
            card,
            merchant,
            cents,
            ts,
        } = self;
        json!({"id": id, "card": format!("c{card}"), "merchant": format!("m'{merchant}"), "cents": cents, "ts": ts}).to_string()
    }

    /// One that closes all windows before its own.
    pub(crate) fn long_after(payments: &[Self]) -> Self {
        let last = &payments[payments.len() - 1];
        Self {
            id: u64::MAX,
            cents: 500,
            ts: last.ts + 3_600_000,
            ..*last
        }
    }
}

/// Up to 10 s out of order, and one in twenty twice.
pub(crate) fn payments(count: u64) -> Vec<Payment> {
    let (mut random, mut ts, mut all) = (Rng::with_seed(count), 1_700_000_000_000, Vec::new());
    for id in 0..count {
        ts += random.i64(0..4) * 500;
        let cents = [1, 99, 100, 2_500, 50_000, 50_001][random.usize(..6)];
        let payment = Payment {
            id,
            card: random.u32(..60),
            merchant: random.u32(..5),
            cents,
            ts,
        };
        for _ in 0..1 + random.u32(..20) / 19 {
            all.push((ts + random.i64(0..=10_000), payment.clone()));
        }
    }
    all.sort_by_key(|(arrival, _)| *arrival);
    all.into_iter().map(|(_, payment)| payment).collect()
}

/// Sorted lines of JSON.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Results {
    pub(crate) totals: Vec<String>,
    pub(crate) alerts: Vec<String>,
}

fn sorted(rows: impl IntoIterator<Item = Value>) -> Vec<String> {
    let mut lines = Vec::from_iter(rows.into_iter().map(|mut row| {
        row.sort_all_objects();
        row.to_string()
    }));
    lines.sort();
    lines
}

impl Results {
    pub(crate) fn parse(totals: &[String], alerts: &[String]) -> Self {
        let [totals, alerts] = [totals, alerts]
            .map(|lines| sorted(lines.iter().map(|line| serde_json::from_str(line).unwrap())));
        Self { totals, alerts }
    }

    pub(crate) fn of(payments: &[Payment]) -> Self {
        let mut ids = HashSet::new();
        let unique = Vec::from_iter(payments.iter().filter(|payment| ids.insert(payment.id)));
        let (mut sums, mut cards) = (
            BTreeMap::<_, (i64, u64)>::new(),
            BTreeMap::<_, Vec<&Payment>>::new(),
        );
        for payment in unique {
            let sum = sums
                .entry((payment.merchant, payment.ts - payment.ts % 60_000))
                .or_default();
            *sum = (sum.0 + payment.cents, sum.1 + 1);
            cards.entry(payment.card).or_default().push(payment);
        }
        let mut alerts = Vec::new();
        for (card, own) in cards {
            for small in own.iter().filter(|it| it.cents < 100) {
                let large = own.iter().filter(|it| {
                    it.cents > 50_000 && it.ts > small.ts && it.ts <= small.ts + 60_000
                });
                alerts.extend(large.map(|large| json!({"card": format!("c{card}"), "small": small.id, "large": large.id})));
            }
        }
        let totals = sums.into_iter().map(|((merchant, minute), (cents, payments))| {
            json!({"merchant": format!("m'{merchant}"), "minute": minute, "cents": cents, "payments": payments})
        });
        Self {
            totals: sorted(totals),
            alerts: sorted(alerts),
        }
    }

    #[track_caller]
    pub(crate) fn assert_equal(&self, expected: &Self) {
        for (found, expected) in [
            (&self.totals, &expected.totals),
            (&self.alerts, &expected.alerts),
        ] {
            let difference = found
                .iter()
                .zip(expected)
                .find(|(found, expected)| found != expected);
            assert!(
                found == expected,
                "{} rows in place of {}, first {difference:?}",
                found.len(),
                expected.len()
            );
        }
    }
}
