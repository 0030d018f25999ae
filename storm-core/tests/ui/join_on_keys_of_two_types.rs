use storm_core::prelude::*;

#[derive(Clone, Tuple)]
struct Order {
    id: u64,
}

#[derive(Clone, Tuple)]
struct Payment {
    order: String,
}

fn join(t: &mut TopologyBuilder, orders: &StreamRef<Order>, payments: &StreamRef<Payment>) {
    let _ = t.join("paid", orders, Order::ID).inner(payments, Payment::ORDER);
}

fn main() {}
