//! What is done with the payments.

use std::num::NonZeroU32;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use storm_core::prelude::*;
use tokio::time::Instant;

/// An id that comes again within this span is a repeat.
pub(crate) const REPEAT_SPAN: Duration = Duration::from_secs(600);
/// A large payment within this span after a small one shows that the card was being tested.
pub(crate) const TEST_SPAN: Duration = Duration::from_secs(60);

/// An id, a card or a merchant, as the input has it.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected text or a whole number")]
pub(crate) enum Name {
    Text(Text),
    Number(u64),
    Negative(i64),
}

#[derive(Clone, Tuple, Serialize, Deserialize)]
pub(crate) struct Payment {
    pub(crate) id: Name,
    pub(crate) card: Name,
    pub(crate) merchant: Name,
    cents: i64,
    pub(crate) ts: i64,
}

#[derive(Clone, Tuple, Serialize)]
pub(crate) struct Total {
    merchant: Name,
    minute: i64,
    cents: i128,
    payments: u64,
}

#[derive(Clone, Tuple, Serialize)]
pub(crate) struct Alert {
    card: Name,
    small: Name,
    large: Name,
}

/// Passes payments on at a limited rate, and leaves out Kafka's tombstones.
#[bolt(output = Payment)]
pub(crate) struct Pace {
    gap: Option<Duration>,
    #[transient]
    next: Option<Instant>,
}

impl Pace {
    /// Timers are coarse, so it may catch up on this much.
    const SLACK: Duration = Duration::from_millis(10);

    pub(crate) fn new(rate: Option<NonZeroU32>) -> Self {
        Self {
            gap: rate.map(|rate| Duration::from_secs(1) / rate.get()),
            next: None,
        }
    }
}

impl BasicBolt for Pace {
    type Input = Option<Payment>;

    async fn execute(&mut self, payment: Option<Payment>, out: &mut Collector<Self>) -> Result<()> {
        if let Some(gap) = self.gap {
            let now = Instant::now();
            let due = self
                .next
                .filter(|next| now < *next + Self::SLACK)
                .unwrap_or(now);
            self.next = Some(due + gap);
            if due > now {
                tokio::time::sleep_until(due).await;
            }
        }
        if let Some(payment) = payment {
            out.emit(payment).await;
        }
        Ok(())
    }
}

#[bolt(output = Payment)]
pub(crate) struct Deduplicate;

impl StatefulBolt for Deduplicate {
    type Input = Payment;
    type Key = Name;
    /// The time of the payment that has counted.
    type Value = i64;

    async fn execute(
        &mut self,
        payment: Payment,
        counted: &mut Entry<'_, Name, i64>,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        if counted
            .get()
            .is_none_or(|ts| u128::from(ts.abs_diff(payment.ts)) > REPEAT_SPAN.as_millis())
        {
            counted.insert(payment.ts);
            out.emit(payment).await;
        }
        Ok(())
    }
}

#[bolt(output = Total)]
pub(crate) struct SumMinute;

impl FoldBolt for SumMinute {
    type Input = Payment;
    type Key = Name;
    /// The cents and the number of payments.
    type Accumulator = (i128, u64);

    fn fold(&mut self, sum: &mut (i128, u64), payment: &Payment) -> Result<()> {
        self.merge(sum, &(payment.cents.into(), 1));
        Ok(())
    }

    fn merge(&mut self, sum: &mut (i128, u64), later: &(i128, u64)) {
        *sum = (sum.0 + later.0, sum.1 + later.1);
    }

    async fn finish(
        &mut self,
        merchant: &Name,
        bounds: Bounds,
        (cents, payments): (i128, u64),
        out: &mut Collector<Self>,
    ) -> Result<()> {
        out.emit(Total {
            merchant: merchant.clone(),
            minute: bounds.start(),
            cents,
            payments,
        })
        .await;
        Ok(())
    }
}

/// A small or a large payment that may yet be one of a pair.
#[derive(Serialize, Deserialize)]
pub(crate) struct Candidate {
    id: Name,
    ts: i64,
    is_large: bool,
}

#[bolt(output = Alert)]
pub(crate) struct FindTests;

impl StatefulBolt for FindTests {
    type Input = Payment;
    type Key = Name;
    type Value = Vec<Candidate>;

    /// Either payment of a pair may come first, so the second finds the other.
    async fn execute(
        &mut self,
        payment: Payment,
        recent: &mut Entry<'_, Name, Vec<Candidate>>,
        out: &mut Collector<Self>,
    ) -> Result<()> {
        if (100..=50_000).contains(&payment.cents) {
            return Ok(());
        }
        let (span, recent) = (TEST_SPAN.as_millis() as i64, recent.or_default());
        let new = Candidate {
            id: payment.id,
            ts: payment.ts,
            is_large: payment.cents > 50_000,
        };
        recent.retain(|old| Some(old.ts + span) >= out.watermark());
        for old in recent.iter().filter(|old| old.is_large != new.is_large) {
            let (small, large) = if new.is_large {
                (old, &new)
            } else {
                (&new, old)
            };
            if (1..=span).contains(&(large.ts - small.ts)) {
                out.emit(Alert {
                    card: payment.card.clone(),
                    small: small.id.clone(),
                    large: large.id.clone(),
                })
                .await;
            }
        }
        recent.push(new);
        Ok(())
    }
}
